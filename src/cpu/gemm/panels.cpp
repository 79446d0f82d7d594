#include "cpu/gemm/panels.hpp"

#include "graph/exact_copies.hpp"
#include "ops/epilogue.hpp"

namespace convlite::cpu {
namespace {

Block block_of(const Operand& operand) {
  return operand ? Block{operand.dtype, operand.constant.data, 0, operand.strides[0]} : Block{};
}

/// Where plain panels hold the weights. Neighbours of one size make one part.
ExactCopy weights_in(const Tensor& packed, const Panels& panels, const Tensor& weight) {
  const Shape& sizes = weight.shape;
  const Shape& steps = weight.strides;
  const int64_t rows = 1 + sizes.sub(1, 4).count();
  ExactCopy parts;
  for (int64_t index = 0, count = 0; index < panels.count(); index += count) {
    const Panel& first = panels[index];
    for (count = 1; index + count < panels.count() && panels[index + count].columns == first.columns;) ++count;
    const TensorType type{DType::F32, {count, first.columns, sizes[1], sizes[2], sizes[3]}};
    const int64_t tap = sizes[1] * first.width;
    parts.push_back({{type, {first.columns * steps[0], steps[0], steps[1], steps[2], steps[3]}},
                     weight.as<float>() + first.first * steps[0],
                     weight.owner});
    parts.push_back({{type, {rows * first.width, 1, first.width, sizes[3] * tap, tap}},
                     packed.as<float>() + first.start * rows + first.width,
                     packed.owner});
  }
  return parts;
}

}  // namespace

Panels::Panels(const Routines& simd, int64_t groups, int64_t group_columns, int most_vectors) {
  const int64_t vectors = ceil_div(group_columns, simd.lanes);
  const int64_t count = ceil_div(vectors, most_vectors);
  int64_t start = 0;
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t index = 0, column = 0; index < count; ++index) {
      const int64_t width = (ceil_div(vectors * (index + 1), count) - ceil_div(vectors * index, count)) * simd.lanes;
      panels_.push_back({group, group * group_columns + column, std::min(width, group_columns - column), width, start});
      column += width;
      start += width;
    }
  }
}

Filters::Filters(const Problem& problem) {
  take_bias_and_scale(problem);
  const Operand& operand = problem.input(ops::kWeight);
  const int rank = operand.shape.rank();
  shape = operand.shape.sub(rank - 4, rank);
  strides = operand.strides.sub(rank - 4, rank);
  weight = block_of(operand);
}

Filters Filters::matrix(int64_t depth, int64_t columns, int64_t pitch, int64_t step) {
  Filters result;
  result.shape = {columns, depth, 1, 1};
  result.strides = {step, pitch, 0, 0};
  return result;
}

void Filters::take_bias_and_scale(const Problem& problem) {
  bias = block_of(problem.input(ops::kBias));
  scale = block_of(problem.input(ops::kScale));
}

Filters Filters::bound(const Call& call) const {
  Filters result = *this;
  for (const auto& [block, index] :
       {std::pair(&result.weight, ops::kWeight), {&result.bias, ops::kBias}, {&result.scale, ops::kScale}}) {
    if (block->data == nullptr) block->data = call.input(index);
  }
  return result;
}

void Filters::pack(const Routines& simd, const Panel& panel, float* to) const {
  const int64_t channels = shape[1];
  const int64_t width = panel.width;
  const Sink rows{to + width, width};
  std::fill_n(to, panel.columns < width ? (1 + depth()) * width : width, 0.0F);
  if (bias.data != nullptr) gather(simd, bias.moved(panel.first * bias.step), {to}, {1, panel.columns});

  // The rows of each block go along the axis in which the weights are contiguous.
  const Block first = weight.moved(panel.first * strides[0]);
  const auto block = [&](int64_t offset, int64_t pitch) {
    return Block{first.dtype, first.data, pitch, strides[0]}.moved(offset);
  };
  const int64_t taps = shape[2] * shape[3];
  if (taps > 1 && strides[3] == 1 && strides[2] == shape[3]) {
    for (int64_t c = 0; c < channels; ++c) {
      gather(simd, block(c * strides[1], 1), {rows.from(c).data, channels * width}, {taps, panel.columns});
    }
  } else {
    for (int64_t tap = 0; tap < taps; ++tap) {
      gather(simd, block(tap / shape[3] * strides[2] + tap % shape[3] * strides[3], strides[1]),
             rows.from(tap * channels), {channels, panel.columns});
    }
  }

  if (scale.data == nullptr) return;
  std::array<float, kWidestPanel> factors{};
  gather(simd, scale.moved(panel.first * scale.step), {factors.data()}, {1, panel.columns});
  simd.binary(ops::Binary::Kind::Mul, rows, {factors.data()}, rows, {depth(), width});
}

PackedFilters::PackedFilters(const Problem& problem, Workshop& workshop, Panels panels, Form form,
                             size_t& scratch_bytes)
    : machine_(machine_of(workshop)), filters_(problem), panels_(std::move(panels)), form_(std::move(form)) {
  const int64_t floats = panels_.total_width() * form_.rows;
  const int64_t plain_total = plain_floats() * machine_.team.size();
  std::vector<Tensor> sources;
  for (const int index : {ops::kWeight, ops::kBias, ops::kScale}) {
    const Operand& operand = problem.input(index);
    if (operand && !operand.constant) {
      variable_ = {scratch_bytes, floats};
      plain_ = {scratch_bytes, plain_total};
      return;
    }
    sources.push_back(operand.constant);
  }
  const std::string recipe =
      text(form_.name, " ", machine_.simd.lanes, " ", panels_.count(), " ", panels_[panels_.count() - 1].group);
  constant_ = workshop.constants.derive(recipe, sources, [&]() -> std::vector<Tensor> {
    const Tensor packed = allocate_tensor(workshop.allocator, {DType::F32, {floats}}, workshop.place);
    const Tensor plain = allocate_tensor(*host_allocator(), {DType::F32, {plain_total}}, workshop.place);
    pack(filters_, plain.as<float>(), packed.as<float>());
    return {packed};
  })[0];
  if (const Tensor& weight = sources[0]; !form_.transform && !sources[2] && weight.dtype == DType::F32)
    note_exact_copy(workshop.constants, weight, [&] { return weights_in(constant_, panels_, weight); });
}

const float* PackedFilters::all(const Call& call) const {
  if (constant_) return constant_.as<float>();
  pack(filters_.bound(call), plain_.in(call), variable_.in(call));
  return variable_.in(call);
}

const float* PackedFilters::plain_panel(const Call& call, const float* all, int64_t index, float* room) const {
  if (!form_.transform) return panel(all, index);
  (constant_ ? filters_ : filters_.bound(call)).pack(machine_.simd, panels_[index], room);
  return room;
}

void PackedFilters::pack(const Filters& filters, float* plain, float* to) const {
  machine_.team.for_ranges(panels_.count(), panels_.widest() * form_.rows, [&](int64_t begin, int64_t end, int seat) {
    for (int64_t index = begin; index < end; ++index) {
      const Panel& panel = panels_[index];
      float* packed = to + panel.start * form_.rows;
      float* own = plain + seat * plain_floats();
      form_.pack ? form_.pack(filters, panel, packed)
                 : filters.pack(machine_.simd, panel, form_.transform ? own : packed);
      if (form_.transform) form_.transform(panel, own, packed);
    }
  });
}

}  // namespace convlite::cpu
