#include "lite/custom_kernel.hpp"

#include "ops/custom.hpp"

namespace convlite {
namespace {

std::vector<Tensor> tensors_at(const std::vector<Operand>& operands, void* const* addresses, Place place) {
  std::vector<Tensor> tensors(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i]) tensors[i] = {Layout::row_major(operands[i]), addresses[i], nullptr, place};
  }
  return tensors;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ops::Custom& op = *problem.op.as<ops::Custom>();
  const auto run = [problem, &op, &function = op.function_for(workshop.place),
                    place = workshop.place](const Call& call) {
    try {
      function(tensors_at(problem.inputs, call.inputs, place), tensors_at(problem.outputs, call.outputs, place),
               call.stream.native());
    } catch (const Error& error) {
      throw error.within(op.name);
    }
  };
  return {run, 0, op.name};
}

}  // namespace

const Kernel kCustomKernel{
    .name = "custom",
    .accepts = [](const Problem& problem) { return problem.op.as<ops::Custom>() != nullptr; },
    .format = [](const Problem&, int) { return Format{Format::RowMajor}; },
    .prepare = prepare,
};

bool has_custom_step(const Program& program) {
  return std::ranges::any_of(program.steps, [](const Step& step) { return step.kernel == &kCustomKernel; });
}

}  // namespace convlite
