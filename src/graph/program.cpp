#include "graph/program.hpp"

#include <algorithm>
#include <chrono>

#include "core/interrupt.hpp"

namespace convlite {
namespace {

constexpr size_t kReadableInputs = 16;

class StepwiseExecutor final : public Executor {
 public:
  explicit StepwiseExecutor(const Program& program) : bindings_(program), step_count_(int(program.steps.size())) {}

  void run(Stream& stream, void* arena, std::span<void* const> externals) override {
    bindings_.bind(arena, externals);
    for (int step = 0; step < step_count_; ++step) bindings_.run_step(step, stream);
  }

  std::vector<double> profile(Stream& stream, void* arena, std::span<void* const> externals) override {
    constexpr int kRuns = 9;
    bindings_.bind(arena, externals);
    std::vector<std::array<double, kRuns>> samples(step_count_);
    for (int run = 0; run < kRuns; ++run) {
      for (int step = 0; step < step_count_; ++step) {
        const auto start = std::chrono::steady_clock::now();
        bindings_.run_step(step, stream);
        stream.synchronize();
        samples[step][run] =
            std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
      }
    }
    std::vector<double> medians;
    for (std::array<double, kRuns>& times : samples) {
      std::ranges::sort(times);
      medians.push_back(times[kRuns / 2]);
    }
    return medians;
  }

 private:
  Bindings bindings_;
  int step_count_;
};

}  // namespace

Bindings::Bindings(const Program& program) : program_(program) {
  const auto is_external = [&](const Operand& operand) {
    return operand.buffer >= 0 && program.buffers[operand.buffer].kind == Buffer::Kind::External;
  };
  size_t count = 0;
  for (const Step& step : program.steps) {
    const Problem& problem = step.problem;
    if (std::ranges::any_of(problem.inputs, is_external) || std::ranges::any_of(problem.outputs, is_external)) {
      external_steps_.push_back(int(first_address_.size()));
    }
    first_address_.push_back(count);
    count += problem.outputs.size() + std::max(problem.inputs.size(), kReadableInputs);
  }
  addresses_.resize(count);
  changed_.reserve(program.steps.size());
}

const std::vector<int>& Bindings::bind(void* arena, std::span<void* const> externals) {
  const bool moved = arena != arena_;
  arena_ = static_cast<char*>(arena);
  const auto address_of = [&](const Operand& operand) -> void* {
    if (operand.buffer < 0) return nullptr;
    const Buffer& buffer = program_.buffers[operand.buffer];
    void* base = buffer.kind == Buffer::Kind::Arena      ? arena_ + buffer.position
                 : buffer.kind == Buffer::Kind::External ? externals[buffer.position]
                                                         : buffer.constant.data;
    return static_cast<char*>(base) + operand.offset;
  };
  const auto update = [&](int index) {
    const Problem& problem = program_.steps[index].problem;
    void** slot = &addresses_[first_address_[index]];
    bool changed = moved;
    for (const std::vector<Operand>* operands : {&problem.outputs, &problem.inputs}) {
      for (const Operand& operand : *operands) {
        void* address = address_of(operand);
        changed = changed || *slot != address;
        *slot++ = address;
      }
    }
    if (changed) changed_.push_back(index);
  };
  changed_.clear();
  if (moved) {
    for (int index = 0; index < int(program_.steps.size()); ++index) update(index);
  } else {
    for (const int index : external_steps_) update(index);
  }
  return changed_;
}

void Bindings::run_step(int index, Stream& stream) const {
  poll_interrupt();
  const Step& step = program_.steps[index];
  void* const* outputs = &addresses_[first_address_[index]];
  step.launch.run({outputs + step.problem.outputs.size(), outputs, arena_ + step.scratch_offset, stream});
}

std::unique_ptr<Executor> make_stepwise_executor(const Program& program) {
  return std::make_unique<StepwiseExecutor>(program);
}

}  // namespace convlite
