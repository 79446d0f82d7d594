#include "cuda/conv/filters.hpp"
#include "cuda/conv/fused_ops.hpp"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/runtime/launch.hpp"
#include "cuda/runtime/numbers.cuh"

namespace convlite::cuda {
namespace {

struct Source {
  StridedFloats weight;
  StridedFloats scale;
  int channels;
  int taps;
  int window_width;

  __device__ float at(int filter, int channel, int tap) const {
    if (filter < 0 || channel >= channels || tap >= taps) return 0;
    return weight.at(filter, channel, tap / window_width, tap % window_width) *
           (scale.data != nullptr ? scale.at(filter) : 1);
  }
};

struct Packing {
  FilterOrder order;
  Source main;
  Source side;
  StridedFloats bias;
  int groups;
  int filters;     // Of one group.
  int group_rows;  // The same, padded.
  int main_depth;
  int stem_steps;
  int stem_channels;
  int64_t vectors;
  uint4* target;

  /// The filter with this padded index, or -1.
  __device__ int filter_at(int row) const {
    return row / group_rows < groups && row % group_rows < filters ? row / group_rows * filters + row % group_rows : -1;
  }
  __device__ int filter_in_column(int column) const { return filter_at(cuda::filter_in_column(column)); }
};

/// Filters for unsigned bytes are signed.
template <class T>
__device__ uint4 pack_weights(const float* v) {
  if constexpr (sizeof(T) == 1) {
    uint32_t words[4] = {};
    for (int i = 0; i < 16; ++i) words[i / 4] |= uint32_t(uint8_t(int(v[i]))) << i % 4 * 8;
    return {words[0], words[1], words[2], words[3]};
  } else {
    return pack<T>(v);
  }
}

template <class T>
__device__ uint4 row_vector(const Packing& p, int64_t index) {
  constexpr int kLanes = kVectorLanes<T>;
  constexpr int kPlanes = sizeof(T) == 4 ? 2 : 1;
  const int rows = p.groups * p.group_rows;
  const int row = int(index / 8 % rows);
  const int piece = int(index % 8) ^ (row % 8);
  const int plane = int(index / 8 / rows % kPlanes);
  const int depth = int(index / 8 / rows / kPlanes);
  const bool is_main = depth < p.main_depth;
  const Source& source = is_main ? p.main : p.side;
  const int own_depth = is_main ? depth : depth - p.main_depth;
  float v[kLanes];
  for (int i = 0; i < kLanes; ++i) {
    v[i] =
        source.at(p.filter_in_column(row), (own_depth / source.taps * 8 + piece) * kLanes + i, own_depth % source.taps);
    if (kPlanes == 2)
      v[i] = plane == 0 ? ptx::round_to_tf32(v[i]) : ptx::round_to_tf32(v[i] - ptx::round_to_tf32(v[i]));
  }
  return pack_weights<T>(v);
}

template <class T>
__device__ uint4 stem_vector(const Packing& p, int64_t index) {
  constexpr int kWordLanes = kVectorLanes<T> / 4;
  const int steps = p.stem_steps;
  const int lane = int(index % 32);
  const int first_column = int(index / 64 / steps * 32 + index / 32 % 2 * 16) + lane / 4;
  float v[kVectorLanes<T>];
  for (int i = 0; i < kVectorLanes<T>; ++i) {
    const int word = i / kWordLanes;
    const int position = (int(index / 64 % steps) * 8 + word % 2 * 4 + lane % 4) * kWordLanes + i % kWordLanes;
    v[i] = p.main.at(p.filter_in_column(first_column + word / 2 * 8), position % p.stem_channels,
                     position / p.stem_channels);
  }
  return pack_weights<T>(v);
}

__device__ uint4 depthwise_vector(const Packing& p, int64_t index) {
  float v[4];
  for (int i = 0; i < 4; ++i)
    v[i] = p.main.at(p.filter_at(int((4 * index + i) % p.group_rows)), 0, int(4 * index / p.group_rows));
  return pack<float>(v);
}

template <class T>
__global__ void pack_filters(const __grid_constant__ Packing p) {
  ptx::join_chain();
  const int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < p.groups * p.group_rows + kWidestTile) {
    const int filter = p.filter_at(int(index));
    reinterpret_cast<float*>(p.target + p.vectors)[index] =
        filter >= 0 && p.bias.data != nullptr ? p.bias.at(filter) : 0;
  }
  if (index >= p.vectors) return;
  p.target[index] = p.order == FilterOrder::Rows   ? row_vector<T>(p, index)
                    : p.order == FilterOrder::Stem ? stem_vector<T>(p, index)
                                                   : depthwise_vector(p, index);
}

int padded_rows(const ConvShape& shape, FilterOrder order) {
  return order == FilterOrder::Depthwise ? round_up(shape.groups, 8)
                                         : shape.groups * round_up(shape.filters, kBandChannels);
}

int64_t bytes_per_filter(const ConvShape& shape, FilterOrder order) {
  if (order == FilterOrder::Rows) return int64_t(shape.depth()) * shape.planes() * kRowBytes;
  return order == FilterOrder::Stem ? stem_steps(shape) * kStepBytes : shape.taps() * sizeof(float);
}

}  // namespace

Filters::Filters(const Problem& problem, FilterOrder order, Workshop& workshop)
    : shape_(*ConvShape::of(problem)),
      order_(order),
      rows_(padded_rows(shape_, order)),
      weight_bytes_(rows_ * bytes_per_filter(shape_, order)),
      bytes_(round_up(weight_bytes_ + (rows_ + kWidestTile) * int64_t(sizeof(float)), kAllocationAlignment)),
      operands_(ProjectedConv::kSideScale + 1) {
  std::vector<int> indices{ops::kWeight};
  if (!shape_.integer || order == FilterOrder::Depthwise) indices.insert(indices.end(), {ops::kBias, ops::kScale});
  if (shape_.side_channels > 0) indices.insert(indices.end(), {ProjectedConv::kSideWeight, ProjectedConv::kSideScale});
  std::vector<Tensor> sources(operands_.size());
  bool all_constant = true;
  for (const int index : indices) {
    operands_[index] = problem.input(index);
    sources[index] = operands_[index].constant;
    all_constant = all_constant && (!operands_[index] || sources[index]);
  }
  if (!all_constant) {
    for (Operand& operand : operands_) {
      if (operand.constant) operand.constant = workshop.upload(operand.constant);
    }
    return;
  }
  packed_ = workshop.constants.derive(
      text("filters", order, shape_.dtype, shape_.groups), sources, [&]() -> std::vector<Tensor> {
        const Tensor packed = allocate_tensor(workshop.allocator, {DType::U8, {bytes_}}, workshop.place);
        std::vector<void*> staged = workshop.stage(sources);
        pack(staged.data(), packed.data, workshop.stream);
        return {packed};
      })[0];
}

Filters::Addresses Filters::provide(const Call& call) const {
  if (!packed_) {
    void* inputs[ProjectedConv::kSideScale + 1];
    for (size_t i = 0; i < operands_.size(); ++i)
      inputs[i] = operands_[i].constant ? operands_[i].constant.data : call.inputs[i];
    pack(inputs, call.scratch, call.stream);
  }
  const char* weights = static_cast<const char*>(packed_ ? packed_.data : call.scratch);
  return {weights, reinterpret_cast<const float*>(weights + weight_bytes_)};
}

void Filters::pack(void* const* inputs, void* target, Stream& stream) const {
  const auto floats = [&](int index) {
    StridedFloats result(operands_[index]);
    result.data = operands_[index] ? inputs[index] : nullptr;
    return result;
  };
  const int groups = order_ == FilterOrder::Depthwise ? 1 : shape_.groups;
  const Packing packing{
      .order = order_,
      .main = {floats(ops::kWeight), floats(ops::kScale), shape_.channels, shape_.taps(),
               int(shape_.conv.window.x.size)},
      .side = {floats(ProjectedConv::kSideWeight), floats(ProjectedConv::kSideScale), shape_.side_channels, 1, 1},
      .bias = floats(ops::kBias),
      .groups = groups,
      .filters = shape_.filters * shape_.groups / groups,
      .group_rows = rows_ / groups,
      .main_depth = shape_.chunks() * shape_.taps(),
      .stem_steps = stem_steps(shape_),
      .stem_channels = stem_channels(shape_),
      .vectors = weight_bytes_ / 16,
      .target = static_cast<uint4*>(target)};
  constexpr int kThreads = 256;
  const auto blocks = unsigned(ceil_div(std::max<int64_t>(packing.vectors, rows_ + kWidestTile), kThreads));
  visit_operand(shape_.dtype,
                [&](auto zero) { launch(stream, pack_filters<decltype(zero)>, {blocks, kThreads}, packing); });
}

}  // namespace convlite::cuda
