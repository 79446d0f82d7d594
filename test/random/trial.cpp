#include "trial.hpp"

#include "core/device.hpp"
#include "graph/layout.hpp"

namespace convlite::test {

std::string to_string(const Trial& trial) {
  const Setting& setting = trial.setting;
  std::string lines = text("on ", setting.target.name, ", precision ", setting.precision, ", threads ", setting.threads,
                           ", cache ", setting.level2_bytes, ", tuning ", setting.tuning_seed, "\n");
  const auto list = [&](std::string_view role, const Values& values, const std::vector<Tensor>& tensors) {
    for (size_t i = 0; i < values.size(); ++i) {
      const External external = External::of(tensors[i]);
      lines += text(role, " %", values[i].id, ":", TensorType(external));
      if (!external.is_row_major()) lines += text(" with strides ", external.strides);
      if (external.alignment < kVectorAlignment) lines += text(" aligned to ", external.alignment);
      lines += '\n';
    }
  };
  list("input", trial.graph.inputs(), trial.inputs);
  lines += to_string(trial.graph);
  list("output", trial.graph.outputs(), trial.outputs);
  return lines;
}

Placement Placement::channels_last(int rank) { return rank == 4 ? Placement{Shape{0, 2, 3, 1}} : Placement{}; }

Placement Placement::any(int rank, Dice& dice) {
  Placement placement = dice.one_in(3) ? channels_last(rank) : Placement{};
  if (rank == 0 || !dice.one_in(3)) return placement;
  if (dice.one_in(3)) placement.order = dice.order(rank);
  if (dice.one_in(2)) placement.gap_axis = dice.below(rank);
  placement.gap = dice.pick({1, 3, 8, 16});
  if (dice.one_in(5)) placement.reversed_axis = dice.below(rank);
  placement.lead = dice.pick({0, 0, 1, 2, 4});
  return placement;
}

Tensor unwritten(const TensorType& type, const Placement& placement) {
  Layout layout{type, type.shape};
  int64_t stride = 1;
  for (int position = type.shape.rank() - 1; position >= 0; --position) {
    const int64_t axis = placement.order ? (*placement.order)[position] : position;
    if (axis == placement.gap_axis) stride += placement.gap;
    layout.strides[axis] = axis == placement.reversed_axis ? -stride : stride;
    stride *= std::max<int64_t>(type.shape[axis], 1);
  }
  const int64_t before = byte_size(type.dtype, placement.lead) - layout.extent().begin;
  const std::shared_ptr<void> block = host_allocator()->allocate(before + layout.extent().end);
  std::fill_n(static_cast<char*>(block.get()), before + layout.extent().end, kUnwritten);
  return {layout, static_cast<char*>(block.get()) + before, block};
}

Tensor placed(const Tensor& values, const Placement& placement) {
  Tensor tensor = unwritten(values, placement);
  copy_elements(values, tensor);
  return tensor;
}

}  // namespace convlite::test
