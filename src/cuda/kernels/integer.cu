// Between floats and 8-bit integers, and functions and means of those.
#include "ops/integer.hpp"

#include "cuda/kernels/any_type.cuh"
#include "cuda/kernels/byte_mean.hpp"
#include "cuda/kernels/map.cuh"
#include "cuda/kernels/table.hpp"

namespace convlite::cuda {
namespace {

struct Quantiser {
  explicit Quantiser(const ops::Quantisation& grid)
      : scale(grid.scale),
        zero_point(grid.zero_point),
        lowest(grid.lowest() - zero_point),
        highest(grid.highest() - zero_point) {}

  template <class T, int kCount>
  __device__ Lanes<uint8_t, kCount> operator()(const Lanes<T, kCount>& input) const {
    const auto x = input.template as<float>();
    return Lanes<uint8_t, kCount>::of([&](int i) { return nearest(x[i]); });
  }
  __device__ int nearest(float x) const { return min(max(__float2int_rn(x / scale), lowest), highest) + zero_point; }

  float scale;
  int zero_point;
  int lowest;  ///< Both less the zero point.
  int highest;
};

template <class T>
struct Dequantiser {
  explicit Dequantiser(const ops::Quantisation& grid)
      : scale(grid.scale), zero_point(grid.in(DType::U8).zero_point), sign(-grid.lowest()) {}

  template <int kCount>
  __device__ Lanes<T, kCount> operator()(const Lanes<uint8_t, kCount>& x) const {
    return Lanes<float, kCount>::of([&](int i) { return float((x[i] ^ sign) - zero_point) * scale; }).template as<T>();
  }

  float scale;
  int zero_point;
  int sign;  ///< Flipping this bit counts a signed byte from zero.
};

struct LookUp {
  void bind(const Call& call) { table = call.input<uint8_t>(ops::Lookup::kTable); }

  __device__ Lanes<uint8_t> operator()(const Lanes<uint8_t>& x) const {
    return x.of([&](int i) { return table[x[i]]; });
  }

  const uint8_t* table = nullptr;
};

struct Averaging {
  const uint8_t* input;
  AnyArray output;
  int64_t pitch;
  int64_t image_stride;  ///< Of the output, as is the next.
  int64_t channel_stride;
  int64_t channels;
  int pixels;
  WideDivisor image_blocks;
  float scale;
  int zero_point;
  Quantiser quantiser;
};

constexpr int kAveragedChannels = kWarpSize * kVectorLanes<uint8_t>;

/// A block has some channels of one picture, whose pixels its warps take in turn.
__global__ void __launch_bounds__(kBlockSize) byte_mean_kernel(const __grid_constant__ Averaging p) {
  constexpr int kWarps = kBlockSize / kWarpSize;
  static_assert(ByteMean::kMostPixels / kWarps * 255 < 1 << 16, "two sums share a word");
  __shared__ uint4 sums[2][kWarps][kWarpSize];  // Of the even channels, and of the odd ones.
  int64_t image = blockIdx.x;
  const int64_t first_channel = p.image_blocks.peel(image) * kAveragedChannels;
  const int warp = int(threadIdx.x / kWarpSize);
  const int lane = int(threadIdx.x % kWarpSize);
  const int64_t own_channel = first_channel + lane * kVectorLanes<uint8_t>;
  const uint8_t* const pixels = p.input + image * p.pixels * p.pitch + own_channel;
  ptx::join_chain();

  Lanes<uint32_t> pairs[2] = {};
  const int end = own_channel < p.channels ? p.pixels : 0;
#pragma unroll 8
  for (int pixel = warp; pixel < end; pixel += kWarps) {
    const auto bytes = Lanes<uint8_t>::load(pixels + pixel * p.pitch);
#pragma unroll
    for (int i = 0; i < 8; ++i) pairs[i / 4].values[i % 4] += bytes.values[i % 4] >> i / 4 * 8 & 0x00FF00FFU;
  }
  for (const int odd : {0, 1}) sums[odd][warp][lane] = bits_of<uint4>(pairs[odd]);
  __syncthreads();

#pragma unroll
  for (int i = int(threadIdx.x); i < kAveragedChannels; i += kBlockSize) {
    int sum = -p.zero_point * p.pixels;
#pragma unroll
    for (int each = 0; each < kWarps; ++each) sum += reinterpret_cast<const uint16_t*>(sums[i % 2][each])[i / 2];
    if (first_channel + i >= p.channels) return;
    const float mean = float(sum) * p.scale / float(p.pixels);
    const int64_t offset = image * p.image_stride + (first_channel + i) * p.channel_stride;
    is_float(p.output.dtype) ? p.output.set_float(offset, mean)
                             : p.output.set_integer(offset, p.quantiser.nearest(mean));
  }
}

Launch prepare_byte_mean(const Problem& problem, Workshop& /*workshop*/) {
  const ByteMean& op = *problem.op.as<ByteMean>();
  const Operand& x = problem.input(0);
  const Operand& y = problem.output();
  const Averaging prepared{nullptr,
                           {nullptr, y.dtype},
                           x.pixel_pitch(),
                           y.strides[0],
                           y.strides[1],
                           x.shape[1],
                           int(x.shape[2] * x.shape[3]),
                           WideDivisor(ceil_div(x.shape[1], kAveragedChannels)),
                           op.from.scale,
                           op.from.zero_point,
                           Quantiser(op.to.value_or(op.from))};
  return {[=, blocks = unsigned(x.shape[0] * prepared.image_blocks.value)](const Call& call) {
    Averaging parameters = prepared;
    parameters.input = call.input<uint8_t>(0);
    parameters.output.data = call.output();
    launch(call.stream, byte_mean_kernel, {blocks, kBlockSize}, parameters);
  }};
}

}  // namespace

const Kernel kByteMeanKernel{
    .name = "byte_mean",
    .accepts = is_op<ByteMean>,
    .format = [](const Problem&,
                 int index) { return Format{Format::ChannelsLast, kVectorAlignment, index != Kernel::kOutput}; },
    .prepare = prepare_byte_mean,
};

const Kernel kQuantiseKernel{
    .name = "quantise",
    .accepts =
        [](const Problem& problem) { return is_op<ops::Quantise>(problem) && is_kernel_float(problem.input(0).dtype); },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          const Quantiser quantiser(problem.op.as<ops::Quantise>()->to);
          return visit_float(problem.input(0).dtype,
                             [&]<class T>(T) { return prepare_map<uint8_t, T>(problem, quantiser); });
        },
};

const Kernel kDequantiseKernel{
    .name = "dequantise",
    .accepts = is_float_kind_of<ops::Dequantise>,
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          const ops::Quantisation& grid = problem.op.as<ops::Dequantise>()->from;
          return visit_float(problem.output().dtype,
                             [&]<class T>(T) { return prepare_map<T, uint8_t>(problem, Dequantiser<T>(grid)); });
        },
};

const Kernel kLookupKernel{
    .name = "lookup",
    .accepts = is_op<ops::Lookup>,
    .format = [](const Problem&,
                 int index) { return Format{index == ops::Lookup::kTable ? Format::RowMajor : Format::Any}; },
    .prepare = [](const Problem& problem, Workshop&) { return prepare_map<uint8_t, uint8_t>(problem, LookUp{}); },
};

}  // namespace convlite::cuda
