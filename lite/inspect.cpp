#include "lite/inspect.hpp"

#include "lite/tensors.hpp"

namespace convlite {

Context::Launcher profiler(StepVisitor visit, const Backend& backend) {
  return [visit = std::move(visit), &backend](const Program& program, Executor& executor, Stream& stream, void* arena,
                                              std::span<void* const> externals) {
    const std::vector<double> microseconds = executor.profile(stream, arena, externals);
    for (size_t i = 0; i < microseconds.size(); ++i) {
      visit(program.steps[i], {microseconds[i], backend.limits(program.steps[i].problem)}, Tensor{});
    }
  };
}

Context::Launcher dumper(StepVisitor visit, Place place) {
  return [visit = std::move(visit), place](const Program& program, Executor& /*executor*/, Stream& stream, void* arena,
                                           std::span<void* const> externals) {
    Program watched = program;
    for (size_t index = 0; index < program.steps.size(); ++index) {
      watched.steps[index].launch.run = [&, &step = program.steps[index]](const Call& call) {
        step.launch.run(call);
        for (size_t i = 0; i < step.problem.outputs.size(); ++i) {
          visit(step, {}, copy_to_host({step.problem.output(i), call.output(i), nullptr, place}, stream.native()));
        }
      };
    }
    make_stepwise_executor(watched)->run(stream, arena, externals);
  };
}

}  // namespace convlite
