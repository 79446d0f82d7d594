#include "cpu/kernels/blocks.hpp"

#include "core/unaligned.hpp"

namespace convlite::cpu {
namespace {

template <class T, class Convert>
void gather_scalars(const Block& from, Sink to, Extent extent, Convert convert) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* in = from.row<const T>(row);
    float* out = to.from(row).data;
    for (int64_t column = 0; column < extent.columns; ++column)
      out[column] = convert(load_unaligned(in + column * from.step));
  }
}

template <class T>
void gather_numbers(const Block& from, Sink to, Extent extent) {
  gather_scalars<T>(from, to, extent, [](T value) { return float(value); });
}

template <class T, class Convert>
void scatter_scalars(Source from, const Block& to, Extent extent, Convert convert) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* in = from.from(row).data;
    T* out = to.row<T>(row);
    for (int64_t column = 0; column < extent.columns; ++column) out[column * to.step] = convert(in[column]);
  }
}

/// Collects the bits first, so that the conversion is still vectorised.
void gather_halves(const Routines& simd, const Block& from, Sink to, Extent extent) {
  if (from.step == 1) return simd.widen(from.dtype, {from.row<const uint16_t>(0), from.pitch}, to, extent);
  std::array<uint16_t, kWidestPanel> bits{};
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t first = 0; first < extent.columns; first += kWidestPanel) {
      const int64_t count = std::min<int64_t>(kWidestPanel, extent.columns - first);
      for (int64_t i = 0; i < count; ++i)
        bits[i] = load_unaligned(from.row<const uint16_t>(row) + (first + i) * from.step);
      simd.widen(from.dtype, {bits.data(), 0}, to.from(row, first), {1, count});
    }
  }
}

/// Converts along the block's dense side, and then transposes the floats.
void gather_transposed(const Routines& simd, const Block& from, Sink to, Extent extent) {
  Staged staged;
  const int64_t width = std::min<int64_t>(extent.columns, kWidestPanel);
  const int64_t height = Staged::kCapacity / width;
  for (int64_t column = 0; column < extent.columns; column += width) {
    for (int64_t row = 0; row < extent.rows; row += height) {
      const Extent turned{std::min(width, extent.columns - column), std::min(height, extent.rows - row)};
      const Source floats = staged.read(simd, from.moved(row + column * from.step).transposed(), turned);
      simd.copy({floats.data, 1}, floats.pitch, to.from(row, column), {turned.columns, turned.rows});
    }
  }
}

}  // namespace

bool streams_output(const Problem& problem, const Workshop& workshop, int element_bytes) {
  const Operand& out = problem.output();
  if (byte_size(out.dtype) != element_bytes || out.alignment % element_bytes != 0) return false;
  // A smaller result is pushed out by the floats that it is made of.
  const int64_t floats = std::max(out.shape.count(), problem.input(0).shape.count());
  const bool is_large = byte_size(DType::F32, floats) > kMostCachedBytes;
  return is_large == (workshop.choose(2) == 0);
}

void gather(const Routines& simd, const Block& from, Sink to, Extent extent) {
  if (from.dtype != DType::F32 && from.pitch == 0 && from.step == 0 && extent.rows * extent.columns > 1) {
    float value = 0;
    gather(simd, from, {&value}, {1, 1});
    return simd.copy({&value}, 0, to, extent);
  }
  if (is_half(from.dtype) && from.pitch == 1 && from.step != 1 && extent.rows >= simd.lanes && extent.columns > 0)
    return gather_transposed(simd, from, to, extent);
  switch (from.dtype) {
    case DType::F32:
      return simd.copy({from.row<const float>(0), from.pitch}, from.step, to, extent);
    case DType::F16:
    case DType::BF16:
      return gather_halves(simd, from, to, extent);
    case DType::F64:
      return gather_numbers<double>(from, to, extent);
    case DType::Bool:
      if (from.step == 1) return simd.from_bools({from.row<const uint8_t>(0), from.pitch}, to, extent);
      return gather_scalars<uint8_t>(from, to, extent, [](uint8_t value) { return float(value != 0); });
    case DType::U8:
      return gather_numbers<uint8_t>(from, to, extent);
    case DType::I8:
      return gather_numbers<int8_t>(from, to, extent);
    case DType::U16:
      return gather_numbers<uint16_t>(from, to, extent);
    case DType::I16:
      return gather_numbers<int16_t>(from, to, extent);
    case DType::U32:
      return gather_numbers<uint32_t>(from, to, extent);
    case DType::I32:
      return gather_numbers<int32_t>(from, to, extent);
    case DType::U64:
      return gather_numbers<uint64_t>(from, to, extent);
    case DType::I64:
      return gather_numbers<int64_t>(from, to, extent);
    default:
      fail(ErrorCode::Internal, "cannot gather ", from.dtype);
  }
}

void scatter(const Routines& simd, Source from, const Block& to, Extent extent) {
  if (to.dtype == DType::F32) {
    if (to.step == 1) return simd.copy(from, 1, {to.row<float>(0), to.pitch}, extent);
    if (to.pitch == 1)
      return simd.copy({from.data, 1}, from.pitch, {to.row<float>(0), to.step}, {extent.columns, extent.rows});
    return scatter_scalars<float>(from, to, extent, [](float value) { return value; });
  }
  if (to.dtype == DType::Bool) {
    if (to.step == 1) return simd.to_bools(from, {to.row<uint8_t>(0), to.pitch}, extent);
    return scatter_scalars<uint8_t>(from, to, extent, [](float value) { return value != 0; });
  }
  if (to.step == 1) return simd.narrow(to.dtype, from, {to.row<uint16_t>(0), to.pitch}, extent, false);
  scatter_scalars<uint16_t>(from, to, extent, to.dtype == DType::F16 ? float_to_f16 : float_to_bf16);
}

Source Staged::read(const Routines& simd, const Block& block, Extent extent) {
  if (is_usable(block)) return {block.row<const float>(0), block.pitch};
  const bool repeats = block.pitch == 0;
  gather(simd, block, {buffer_, extent.columns}, {repeats ? 1 : extent.rows, extent.columns});
  return {buffer_, repeats ? 0 : extent.columns};
}

BlockLoop::BlockLoop(const Problem& problem, const Workshop& workshop, int64_t cycles, int64_t most_transposed)
    : operands_(1 + int(problem.inputs.size())), shape_(problem.output().shape) {
  for (int i = 0; i < operands_; ++i) {
    const Operand& operand = i == 0 ? problem.output() : problem.input(i - 1);
    dtypes_.push_back(operand.dtype);
    strides_[i] = operand.strides;
  }
  simplify_loop(shape_, std::span(strides_).first(operands_));
  if (shape_.rank() == 1) {
    shape_ = {1, shape_[0]};
    for (int i = 0; i < operands_; ++i) strides_[i] = {strides_[i][0] * shape_[1], strides_[i][0]};
  }

  // Rows go along the axis in which an input is contiguous, if the columns do not: a transposition. Otherwise they
  // take the next axis that is long enough to pay for a block.
  constexpr int64_t kShort = 8;
  const int last = shape_.rank() - 1;
  row_axis_ = last - 1;
  for (int axis = last - 2;
       axis >= 0 && shape_[row_axis_] < kShort && shape_[row_axis_] * shape_[last] < kShort * kShort; --axis) {
    if (shape_[axis] > shape_[row_axis_]) row_axis_ = axis;
  }
  bool transposes = false;
  for (int i = 1; i < operands_; ++i) {
    for (int axis = 0; axis < last && std::abs(strides_[i][last]) > 2; ++axis) {
      if (strides_[i][axis] != 1 || shape_[axis] == 1) continue;
      row_axis_ = axis;
      transposes = true;
    }
  }

  constexpr int64_t kSquare = 64;
  const int64_t least_rows = transposes ? std::min(kSquare, shape_[row_axis_]) : 1;
  const int64_t capacity = transposes ? most_transposed : Staged::kCapacity;
  block_ = Shape::filled(shape_.rank(), 1);
  block_[last] = std::min(shape_[last], capacity / least_rows / kSquare * kSquare);
  block_[row_axis_] = std::min(shape_[row_axis_], capacity / block_[last]);
  grid_ = shape_;
  for (int axis = 0; axis <= last; ++axis) grid_[axis] = ceil_div(shape_[axis], block_[axis]);
  constexpr int64_t kBlockOverhead = 100;
  constexpr int64_t kSlowCycles = 10;
  block_cycles_ = kBlockOverhead + block_[row_axis_] * ceil_div(block_[last], 16) * (transposes ? cycles + 8 : cycles);
  // Slower loops fetch their output while they compute, and a second pass would only add to them.
  streams_ = strides_[0][last] == 1 && !transposes && cycles < kSlowCycles && streams_output(problem, workshop);
}

Extent BlockLoop::locate(const Call& call, int64_t index, Blocks& blocks) const {
  const int last = shape_.rank() - 1;
  Shape start = index_at(grid_, index);
  start[row_axis_] *= block_[row_axis_];
  start[last] *= block_[last];
  for (int i = 0; i < operands_; ++i) {
    const Block whole{dtypes_[i], i == 0 ? call.output() : call.input(i - 1), strides_[i][row_axis_],
                      strides_[i][last]};
    blocks[i] = whole.moved(offset_of(start, strides_[i]));
  }
  return {std::min(block_[row_axis_], shape_[row_axis_] - start[row_axis_]),
          std::min(block_[last], shape_[last] - start[last])};
}

}  // namespace convlite::cpu
