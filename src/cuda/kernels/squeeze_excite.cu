// Squeeze-and-excite in two launches of one shape. A block has a slice of the channels at a range of pixels.
//
// The hidden layer is linear in the pixels' sums, so each block of the first launch multiplies its own sums by its own
// columns of the weights. A block of the second adds up those shares, and needs only its own channels' gates.
#include "cuda/kernels/fusions.hpp"
#include "cuda/kernels/lanes.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"
#include "cuda/runtime/activation.cuh"
#include "cuda/runtime/card.hpp"

namespace convlite::cuda {
namespace {

constexpr int kSlice = 64;
constexpr int kInFlight = 4;
constexpr int kWarps = kBlockSize / kWarpSize;
static_assert(SqueezeExcite::kMostHidden <= kBlockSize);

struct Excitation {
  const void* input;
  void* output;
  const float* squeeze_weight;
  const float* squeeze_bias;
  const float* excite_weight;
  const float* excite_bias;
  float* shares;  ///< [block, hidden]
  int64_t input_pitch;
  int64_t output_pitch;
  int64_t pixels;
  int64_t part_pixels;
  float inverse_pixels;
  int channels;
  int hidden;
  Divisor slices;
  Divisor parts;
  SqueezeExcite op;
};

/// A thread's vector of channels, at every `kStep`th pixel of its block's range.
template <class T>
struct Strip {
  static constexpr int kVectors = kSlice / kVectorLanes<T>;
  static constexpr int kStep = kBlockSize / kVectors;

  __device__ explicit Strip(const Excitation& p)
      : image(int(blockIdx.x)), lane_channel(int(threadIdx.x % kVectors) * kVectorLanes<T>) {
    first_channel = p.slices.peel(image) * kSlice;
    const int64_t begin = p.parts.peel(image) * p.part_pixels;
    const int row = int(threadIdx.x / kVectors);
    const int64_t pixel = image * p.pixels + begin + row;
    left = first_channel + lane_channel < p.channels ? std::min(p.part_pixels, p.pixels - begin) - row : 0;
    from = static_cast<const T*>(p.input) + pixel * p.input_pitch + first_channel + lane_channel;
    to = static_cast<T*>(p.output) + pixel * p.output_pitch + first_channel + lane_channel;
  }

  __device__ void load(const Excitation& p) {
#pragma unroll
    for (int i = 0; i < kInFlight; ++i, from += kStep * p.input_pitch)
      batch[i] = i * kStep < left ? Lanes<T>::load(from) : Lanes<T>{};
  }
  /// False when no pixels are left.
  __device__ bool advance() { return (left -= kInFlight * kStep) > 0; }

  int image;
  int lane_channel;
  int first_channel;
  int64_t left;
  const T* from;
  T* to;
  Lanes<T> batch[kInFlight];
};

/// A patch of `kSlice` by `kSlice` weights. Four neighbouring threads share each row.
class Patch {
 public:
  __device__ static int row() { return int(threadIdx.x / kRowThreads); }
  __device__ static bool leads_row() { return threadIdx.x % kRowThreads == 0; }

  __device__ Patch(const float* matrix, int rows, int columns, int first_row, int first_column) {
    const float* line = matrix + int64_t(first_row + row()) * columns + first_column;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      pieces_[i] = first_row + row() < rows && first_column + column(i) < columns ? Lanes<float>::load(line + column(i))
                                                                                  : Lanes<float>{};
    }
  }

  /// The row's product with `kSlice` floats, which are zeros past the matrix's last column.
  __device__ float times(const float* vector) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      const auto values = Lanes<float>::load(vector + column(i));
#pragma unroll
      for (int k = 0; k < 4; ++k) sum += pieces_[i][k] * values[k];
    }
    sum += __shfl_xor_sync(~0U, sum, 1);
    return sum + __shfl_xor_sync(~0U, sum, 2);
  }

 private:
  static constexpr int kRowThreads = kBlockSize / kSlice;
  static constexpr int kPieces = kSlice / kRowThreads / 4;
  __device__ static int column(int piece) { return (piece * kRowThreads + int(threadIdx.x % kRowThreads)) * 4; }

  Lanes<float> pieces_[kPieces];
};

template <class T>
__global__ void __launch_bounds__(kBlockSize, 2) squeeze_kernel(const __grid_constant__ Excitation p) {
  __shared__ __align__(16) float warp_sums[kWarps][kSlice];
  __shared__ __align__(16) float means[kSlice];
  ptx::release_next_kernel();
  Strip<T> strip(p);
  Patch weights(p.squeeze_weight, p.hidden, p.channels, 0, strip.first_channel);
  ptx::await_previous_kernel();

  Lanes<float, kVectorLanes<T>> sums{};
#pragma unroll 1
  do {
    strip.load(p);
#pragma unroll
    for (const Lanes<T>& each : strip.batch) sums.add(each.template as<float>());
  } while (strip.advance());
#pragma unroll
  for (int mask = Strip<T>::kVectors; mask < kWarpSize; mask *= 2) {
    sums.add(sums.of([&](int i) { return __shfl_xor_sync(~0U, sums[i], mask); }));
  }
  if (threadIdx.x % kWarpSize < Strip<T>::kVectors) sums.store(&warp_sums[threadIdx.x / kWarpSize][strip.lane_channel]);
  __syncthreads();
  if (threadIdx.x < kSlice) {
    float sum = 0;
#pragma unroll
    for (const auto& warp : warp_sums) sum += warp[threadIdx.x];
    means[threadIdx.x] = sum * p.inverse_pixels;
  }
  __syncthreads();
#pragma unroll 1
  for (int first = 0; first < p.hidden; first += kSlice) {
    const Patch next(p.squeeze_weight, p.hidden, p.channels, first + kSlice, strip.first_channel);
    const float share = weights.times(means);
    if (Patch::leads_row() && Patch::row() < p.hidden)
      p.shares[int64_t(blockIdx.x) * p.hidden + first + Patch::row()] = share;
    weights = next;
  }
}

template <class T>
__global__ void __launch_bounds__(kBlockSize, 2) excite_kernel(const __grid_constant__ Excitation p) {
  __shared__ float partial[kBlockSize];
  __shared__ __align__(16) float hidden[kBlockSize];
  __shared__ __align__(16) float gates[kSlice];
  ptx::release_next_kernel();
  const int thread = int(threadIdx.x);
  Strip<T> strip(p);
  Patch weights(p.excite_weight, p.channels, p.hidden, strip.first_channel, 0);
  float unit[1] = {thread < p.hidden ? p.squeeze_bias[thread] : 0};
  float gate[1] = {p.excite_bias[min(strip.first_channel + Patch::row(), p.channels - 1)]};
  const int share_count = p.slices.value * p.parts.value * p.hidden;
  const float* shares = p.shares + int64_t(strip.image) * share_count;
  ptx::await_previous_kernel();

  strip.load(p);
  float sum = 0;
#pragma unroll 1
  for (int first = thread; first < share_count; first += 2 * kInFlight * kBlockSize) {
    const auto some = Lanes<float, 2 * kInFlight>::of(
        [&](int i) { return first + i * kBlockSize < share_count ? shares[first + i * kBlockSize] : 0; });
#pragma unroll
    for (const float each : some.values) sum += each;
  }
  for (int mask = p.hidden; mask < kWarpSize; mask *= 2) sum += __shfl_xor_sync(~0U, sum, mask);
  partial[thread] = sum;
  __syncthreads();
  if (thread < p.hidden) {
#pragma unroll
    for (int i = 0; i < kWarps; ++i) {
      const int other = thread + i * max(p.hidden, kWarpSize);
      if (other < kBlockSize) unit[0] += partial[other];
    }
    activate(p.op.activation, unit);
  }
  hidden[thread] = unit[0];
  __syncthreads();
#pragma unroll 1
  for (int first = 0; first < p.hidden; first += kSlice) {
    const Patch next(p.excite_weight, p.channels, p.hidden, strip.first_channel, first + kSlice);
    gate[0] += weights.times(hidden + first);
    weights = next;
  }
  activate(p.op.gate, gate);
  if (Patch::leads_row()) gates[Patch::row()] = gate[0];
  __syncthreads();

  const auto factors = Lanes<float, kVectorLanes<T>>::load(gates + strip.lane_channel);
#pragma unroll 1
  while (true) {
#pragma unroll
    for (int i = 0; i < kInFlight; ++i, strip.to += Strip<T>::kStep * p.output_pitch) {
      const auto x = strip.batch[i].template as<float>();
      if (i * Strip<T>::kStep < strip.left)
        x.of([&](int k) { return x[k] * factors[k]; }).template as<T>().store(strip.to);
    }
    if (!strip.advance()) return;
    strip.load(p);
  }
}

template <class T>
Launch prepare_excitation(const Problem& problem, Workshop& workshop) {
  constexpr int kBlocksEach = 4;
  constexpr int64_t kMostShares = 4096;  // Every block of an image reads them all.
  const Operand& x = problem.input(SqueezeExcite::kData);
  const int64_t pixels = x.shape[2] * x.shape[3];
  const int64_t hidden = problem.input(SqueezeExcite::kSqueezeBias).shape[0];
  const int64_t slices = ceil_div(x.shape[1], kSlice);
  const int64_t busy_parts =
      ceil_div<int64_t>(kBlocksEach * card(workshop.place.index).multiprocessors, x.shape[0] * slices);
  const int64_t part_pixels = round_up(ceil_div(pixels, std::min(busy_parts, ceil_div(kMostShares, slices * hidden))),
                                       kInFlight * Strip<T>::kStep);
  const int64_t parts = ceil_div(pixels, part_pixels);
  const int64_t blocks = x.shape[0] * parts * slices;
  const Excitation prepared{.input_pitch = x.pixel_pitch(),
                            .output_pitch = problem.output().pixel_pitch(),
                            .pixels = pixels,
                            .part_pixels = part_pixels,
                            .inverse_pixels = 1 / float(pixels),
                            .channels = int(x.shape[1]),
                            .hidden = int(hidden),
                            .slices = Divisor(slices),
                            .parts = Divisor(parts),
                            .op = *problem.op.as<SqueezeExcite>()};
  const auto run = [=](const Call& call) {
    Excitation p = prepared;
    p.input = call.input(SqueezeExcite::kData);
    p.output = call.output();
    p.squeeze_weight = call.input<float>(SqueezeExcite::kSqueezeWeight);
    p.squeeze_bias = call.input<float>(SqueezeExcite::kSqueezeBias);
    p.excite_weight = call.input<float>(SqueezeExcite::kExciteWeight);
    p.excite_bias = call.input<float>(SqueezeExcite::kExciteBias);
    p.shares = static_cast<float*>(call.scratch);
    launch(call.stream, squeeze_kernel<T>, {unsigned(blocks), kBlockSize}, p);
    launch(call.stream, excite_kernel<T>, {unsigned(blocks), kBlockSize}, p);
  };
  return {run, blocks * hidden * sizeof(float), text(parts, " parts")};
}

}  // namespace

const Kernel kSqueezeExciteKernel{
    .name = "squeeze_excite",
    .accepts = is_op<SqueezeExcite>,
    .format =
        [](const Problem&, int index) {
          return Format{index > SqueezeExcite::kData ? Format::RowMajor : Format::ChannelsLast, kVectorAlignment};
        },
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          return visit_float(problem.output().dtype,
                             [&]<class T>(T) { return prepare_excitation<T>(problem, workshop); });
        },
};

}  // namespace convlite::cuda
