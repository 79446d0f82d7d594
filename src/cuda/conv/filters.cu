#include "cuda/conv/filters.hpp"
#include "cuda/conv/fused_ops.hpp"
#include "cuda/conv/signed_split.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/runtime/launch.hpp"
#include "cuda/runtime/numbers.cuh"

namespace convlite::cuda {
namespace {

constexpr int kBandVectors = kBandChannels * kRowBytes / 16;

struct Source {
  StridedFloats weight;
  StridedFloats scale;
  int channels;
  Divisor taps;
  Divisor window_width;

  /// Channels from `channel` on, in runs of `kRun` that start a vector apart. All the loads are issued before the first
  /// is used.
  template <int kCount, int kRun = kCount>
  __device__ void read(int filter, int channel, int tap, float (&v)[kCount]) const {
    const int count = filter >= 0 && tap < taps.value ? channels - channel : 0;
    const auto own = [](int i) { return i / kRun * kCount + i % kRun; };
    const int column = window_width.peel(tap);
    const int64_t first = weight.offset(filter, channel, tap, column);
    const auto load = [&]<class T>(T zero) {
      T values[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        values[i] = own(i) < count ? static_cast<const T*>(weight.data)[first + own(i) * weight.strides[1]] : zero;
#pragma unroll
      for (int i = 0; i < kCount; ++i) v[i] = float(values[i]);
    };
    if (weight.dtype == DType::F16) {
      load(f16{});
    } else if (weight.dtype == DType::BF16) {
      load(bf16{});
    } else if (weight.dtype == DType::F32) {
      load(float{});
    } else {
      for (int i = 0; i < kCount; ++i) v[i] = own(i) < count ? weight.at(filter, channel + own(i), tap, column) : 0;
    }
    if (scale.data == nullptr || count <= 0) return;
    const float factor = scale.at(filter);
    for (int i = 0; i < kCount; ++i) v[i] = own(i) < count ? v[i] * factor : 0;
  }

  __device__ float at(int filter, int channel, int tap) const {
    float v[1];
    read(filter, channel, tap, v);
    return v[0];
  }
};

struct Packing {
  FilterOrder order;
  Source main;
  Source side;
  StridedFloats bias;
  int groups;
  int filters;         // Of one group.
  Divisor group_rows;  // The same, padded.
  Divisor bands;       // Of all groups.
  int main_depth;
  int stem_steps;
  int stem_channels;
  int64_t vectors;
  uint4* target;

  /// The filter with this padded index, or -1.
  __device__ int filter_at(int row) const {
    const int filter = group_rows.peel(row);
    return row < groups && filter < filters ? row * filters + filter : -1;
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
  const int line = int(index % kBandVectors) / 8;
  const int piece = int(index % 8) ^ (line % 8);
  int depth = int(index / kBandVectors);
  const int row = p.bands.peel(depth) * kBandChannels + line;
  const int plane = depth % kPlanes;
  depth /= kPlanes;
  const Source& source = depth < p.main_depth ? p.main : p.side;
  int chunk = depth < p.main_depth ? depth : depth - p.main_depth;
  const int tap = source.taps.peel(chunk);
  float v[kLanes];
  source.read(p.filter_in_column(row), (chunk * 8 + piece) * kLanes, tap, v);
  for (int i = 0; i < kLanes; ++i) {
    if (kPlanes == 2)
      v[i] = plane == 0 ? ptx::round_to_tf32(v[i]) : ptx::round_to_tf32(v[i] - ptx::round_to_tf32(v[i]));
  }
  return pack_weights<T>(v);
}

/// `index` counts the vectors of one plane, and this stores them all.
template <class T>
__device__ void store_fragments(const Packing& p, int64_t index) {
  constexpr int kLanes = kVectorLanes<T>;
  constexpr int kWordLanes = kLanes / 4;
  const int line = int(index % kBandVectors) / 8;
  const int piece = int(index % 8) ^ (line % 8);
  int depth = int(index / kBandVectors);
  const int row = p.bands.peel(depth) * kBandChannels + line;
  if (depth >= p.main_depth) return;
  int chunk = depth;
  const int tap = p.main.taps.peel(chunk);
  float v[kLanes];
  p.main.read<kLanes, kWordLanes>(p.filter_in_column(row),
                                  (chunk * 8 + piece / 4 * 4) * kLanes + piece % 4 * kWordLanes, tap, v);
  if constexpr (sizeof(T) == 4) {
    const int64_t plane_vectors = int64_t(p.bands.value) * kBandVectors;
    index += depth * plane_vectors;
    float trailing[kLanes];
    for (int i = 0; i < kLanes; ++i) trailing[i] = ptx::round_to_tf32(trailing_part(v[i]));
    p.target[index + plane_vectors] = pack<T>(trailing);
  }
  p.target[index] = pack_weights<T>(v);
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
    v[i] = p.main.at(p.filter_at(int((4 * index + i) % p.group_rows.value)), 0, int(4 * index / p.group_rows.value));
  return pack<float>(v);
}

template <class T>
__global__ void pack_filters(const __grid_constant__ Packing p) {
  ptx::join_chain();
  // Where filters lie side by side, as a transposed convolution's do, a warp takes two vectors of each of sixteen.
  const unsigned thread = threadIdx.x;
  const bool runs_across = p.order == FilterOrder::Rows && p.main.weight.strides[0] < p.main.weight.strides[1];
  const unsigned line = thread / 2 % kBandChannels;
  const unsigned piece = thread / (2 * kBandChannels) * 2 + thread % 2;
  const int64_t index = int64_t(blockIdx.x) * kBandVectors + (runs_across ? line * 8 + (piece ^ line % 8) : thread);
  if (index < p.groups * p.group_rows.value + kWidestTile) {
    const int filter = p.filter_at(int(index));
    reinterpret_cast<float*>(p.target + p.vectors)[index] =
        filter >= 0 && p.bias.data != nullptr ? p.bias.at(filter) : 0;
  }
  if (p.order == FilterOrder::Fragments) return store_fragments<T>(p, index);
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
  if (order == FilterOrder::Rows || order == FilterOrder::Fragments)
    return int64_t(shape.depth()) * shape.planes() * kRowBytes;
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
      .main = {floats(ops::kWeight), floats(ops::kScale), shape_.channels, Divisor(shape_.taps()),
               Divisor(shape_.conv.window.x.size)},
      .side = {floats(ProjectedConv::kSideWeight), floats(ProjectedConv::kSideScale), shape_.side_channels, {}, {}},
      .bias = floats(ops::kBias),
      .groups = groups,
      .filters = shape_.filters * shape_.groups / groups,
      .group_rows = Divisor(rows_ / groups),
      .bands = Divisor(ceil_div(rows_, kBandChannels)),
      .main_depth = shape_.chunks() * shape_.taps(),
      .stem_steps = stem_steps(shape_),
      .stem_channels = stem_channels(shape_),
      .vectors = weight_bytes_ / 16,
      .target = static_cast<uint4*>(target)};
  const int64_t threads = packing.vectors / (order_ == FilterOrder::Fragments ? shape_.planes() : 1);
  const auto blocks = unsigned(ceil_div(std::max<int64_t>(threads, rows_ + kWidestTile), kBandVectors));
  visit_operand(shape_.dtype,
                [&](auto zero) { launch(stream, pack_filters<decltype(zero)>, {blocks, kBandVectors}, packing); });
}

}  // namespace convlite::cuda
