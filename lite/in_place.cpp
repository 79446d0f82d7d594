#include "lite/in_place.hpp"

#include <numeric>

namespace convlite {
namespace {

template <class Visit>
void for_each_placed_operand(Program& program, Visit visit) {
  for (Step& step : program.steps) {
    for (std::vector<Operand>* operands : {&step.problem.inputs, &step.problem.outputs}) {
      for (Operand& operand : *operands) {
        if (operand.buffer >= 0) visit(step, operand);
      }
    }
  }
}

bool can_share(const Program& program, const Operand& a, const Operand& b) {
  const auto is_temporary = [&](const Operand& operand) {
    return operand.buffer >= 0 && program.buffers[operand.buffer].kind == Buffer::Kind::Arena;
  };
  return is_temporary(a) && is_temporary(b) && Layout(a) == Layout(b) && a.offset == b.offset &&
         program.buffers[a.buffer].bytes == program.buffers[b.buffer].bytes;
}

}  // namespace

void write_in_place(Program& program, const Overwritable& overwritable) {
  std::vector<const Step*> first_user(program.buffers.size());
  std::vector<const Step*> last_user(program.buffers.size());
  for_each_placed_operand(program, [&](const Step& step, const Operand& operand) {
    if (first_user[operand.buffer] == nullptr) first_user[operand.buffer] = &step;
    last_user[operand.buffer] = &step;
  });

  std::vector<int> joined(program.buffers.size());
  std::iota(joined.begin(), joined.end(), 0);
  for (const Step& step : program.steps) {
    const std::optional<int> index = overwritable(step);
    if (!index) continue;
    const Operand& input = step.problem.input(*index);
    const Operand& output = step.problem.output();
    if (can_share(program, input, output) && last_user[input.buffer] == &step && first_user[output.buffer] == &step &&
        std::ranges::count(step.problem.inputs, input.buffer, &Operand::buffer) == 1) {
      joined[output.buffer] = joined[input.buffer];
    }
  }
  for_each_placed_operand(program, [&](const Step&, Operand& operand) { operand.buffer = joined[operand.buffer]; });
}

}  // namespace convlite
