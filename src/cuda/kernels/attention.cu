// Attention without the matrix of scores: a warp takes sixteen queries through the keys, a tile at a time, and rescales
// its sums whenever a row's largest score grows.
#include "cuda/kernels/fusions.hpp"
#include "cuda/kernels/lanes.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/shared.cuh"
#include "cuda/runtime/activation.cuh"
#include "cuda/runtime/card.hpp"

namespace convlite::cuda {
namespace {

constexpr int kTile = 64;
constexpr int kFragment = 16;
constexpr int kWarps = kTile / kFragment;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kLanes = 8;
/// Two such blocks fit a multiprocessor.
constexpr int kMostSpreadBytes = 112 << 10;

/// One matrix of each batch, with a row for each query or key.
struct Rows {
  void* data;
  int64_t stride;
  Access columns;
  int count;
  int width;
};

/// The first four are `Attention::Input`.
enum Role : int { kResult = Attention::kMask + 1, kRoles };

struct Attending {
  Rows matrices[kRoles];
  float scale;
  Divisor query_tiles;
  Loop<kRoles> batches;
};

template <class T, int kWidth>
struct Shared {
  static constexpr int kStages = kWidth <= 64 ? 3 : 2;
  using Tile = T[kTile][kWidth + kLanes];
  Tile queries;
  Tile keys[kStages];
  Tile values[kStages];
};

/// One warp's result over its share of the keys.
template <int kWidth>
struct Partial {
  float sums[kFragment][kWidth + 8];
  float2 moments[kFragment];  ///< The largest score, and the sum of the weights.
};

template <class T, int kWidth>
struct SpreadShared {
  using Tile = typename Shared<T, kWidth>::Tile;
  Tile queries;
  Tile keys[kWarps];
  Tile values[kWarps];
  Partial<kWidth> partials[kWarps];
};

/// Rows and columns that do not exist become zeros. With `kWhole` the rows are whole, aligned vectors.
template <bool kWhole, class T, int kPitch>
__device__ void load_tile(T (&tile)[kTile][kPitch], const Rows& rows, int64_t offset, int first) {
  constexpr int kVectors = kPitch / kLanes - 1;
  constexpr int kStep = kThreads / kVectors;
  const int column = int(threadIdx.x % kVectors) * kLanes;
  const int first_row = int(threadIdx.x / kVectors);
  const T* const matrix = static_cast<const T*>(rows.data) + offset;
  const T* from = matrix + (first + first_row) * rows.stride + column * rows.columns.stride;
#pragma unroll(kWhole ? kTile / kStep : 1)
  for (int i = 0; i < kTile; i += kStep, from += kStep * rows.stride) {
    const int count = first + first_row + i < rows.count ? rows.width - column : 0;
    T* to = &tile[first_row + i][column];
    if constexpr (kWhole) {
      ptx::copy_async(ptx::shared_address(to), count > 0 ? from : matrix, count > 0 ? kVectorAlignment : 0);
    } else {
      rows.columns.load<kLanes>(from, count).store(to);
    }
  }
}

/// A thread holds two rows of each fragment, eight apart, and shares them with three neighbours.
template <class T, int kWidth>
class Warp {
 public:
  using Tile = typename Shared<T, kWidth>::Tile;

  /// Its queries start at this row of the block's tile.
  __device__ explicit Warp(int first_row) : first_row_(first_row) {}

  /// Base-two scores of the first `keys` keys of a tile. The others are minus infinity.
  __device__ void score(const Tile& queries, const Tile& tile, int keys, float scale) {
#pragma unroll
    for (auto& fragment : scores_) fragment[0] = fragment[1] = fragment[2] = fragment[3] = 0;
#pragma unroll
    for (int depth = 0; depth < kWidth; depth += kFragment) {
      uint32_t a[4];
      ptx::load_matrices(a, ptx::shared_address(&queries[first_row() + lane() % 16][depth + lane() / 16 * 8]));
#pragma unroll
      for (int j = 0; j < kTile / kFragment; ++j) {
        uint32_t b[4];
        ptx::load_matrices(
            b, ptx::shared_address(&tile[j * kFragment + lane() / 16 * 8 + lane() % 8][depth + (lane() & 8)]));
        ptx::mma<T>(scores_[2 * j], a, b[0], b[1]);
        ptx::mma<T>(scores_[2 * j + 1], a, b[2], b[3]);
      }
    }
    for_each_score([&](float& each, int, int) { each *= scale; });
    if (keys < kTile) for_each_score([&](float& each, int, int key) { each = key < keys ? each : -INFINITY; });
  }

  /// `corner` is the mask's element for the block's first query and the tile's first key.
  __device__ void add_mask(const Rows& mask, const T* corner, int queries, int keys) {
    for_each_score([&](float& each, int half, int key) {
      const int query = first_row() + half * 8 + lane() / 4;
      each += activation::kLog2E *
              float(corner[min(query, queries - 1) * mask.stride + min(key, keys - 1) * mask.columns.stride]);
    });
  }

  __device__ void accumulate(const Tile& values) {
    float largest[2] = {largest_[0], largest_[1]};
    for_each_score([&](float each, int half, int) { largest[half] = fmaxf(largest[half], each); });
    float base[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      largest[half] = fmaxf(largest[half], __shfl_xor_sync(~0U, largest[half], 1));
      largest[half] = fmaxf(largest[half], __shfl_xor_sync(~0U, largest[half], 2));
      base[half] = largest[half] == -INFINITY ? 0 : largest[half];  // All of a row's keys so far may be masked.
      const float shrink = ptx::fast_exp2(largest_[half] - base[half]);
      largest_[half] = largest[half];
      totals_[half] *= shrink;
#pragma unroll
      for (auto& fragment : sums_) {
        fragment[2 * half] *= shrink;
        fragment[2 * half + 1] *= shrink;
      }
    }
    for_each_score([&](float& each, int half, int) { totals_[half] += each = ptx::fast_exp2(each - base[half]); });
#pragma unroll
    for (int j = 0; j < kTile / kFragment; ++j) {
      uint32_t a[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        a[i] = pack_pair<T>(scores_[2 * j + i / 2][i % 2 * 2], scores_[2 * j + i / 2][i % 2 * 2 + 1]);
#pragma unroll
      for (int k = 0; k < kWidth / kFragment; ++k) {
        uint32_t b[4];
        ptx::load_transposed_matrices(
            b, ptx::shared_address(&values[j * kFragment + lane() % 16][k * kFragment + lane() / 16 * 8]));
        ptx::mma<T>(sums_[2 * k], a, b[0], b[1]);
        ptx::mma<T>(sums_[2 * k + 1], a, b[2], b[3]);
      }
    }
  }

  /// Writes the result over the warp's own rows of `tile`.
  __device__ void finish(Tile& tile) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float total = totals_[half] + __shfl_xor_sync(~0U, totals_[half], 1);
      total += __shfl_xor_sync(~0U, total, 2);
      const float share = ptx::fast_reciprocal(total);
#pragma unroll
      for (int j = 0; j < kWidth / 8; ++j) {
        T* pair = &tile[first_row() + half * 8 + lane() / 4][j * 8 + lane() % 4 * 2];
        *reinterpret_cast<uint32_t*>(pair) = pack_pair<T>(sums_[j][2 * half] * share, sums_[j][2 * half + 1] * share);
      }
    }
  }

  /// Hands over what it has of its rows, unscaled.
  __device__ void share(Partial<kWidth>& partial) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = half * 8 + lane() / 4;
      float total = totals_[half] + __shfl_xor_sync(~0U, totals_[half], 1);
      total += __shfl_xor_sync(~0U, total, 2);
      if (lane() % 4 == 0) partial.moments[row] = {largest_[half], total};
#pragma unroll
      for (int j = 0; j < kWidth / 8; ++j) {
        *reinterpret_cast<float2*>(&partial.sums[row][j * 8 + lane() % 4 * 2]) = {sums_[j][2 * half],
                                                                                  sums_[j][2 * half + 1]};
      }
    }
  }

  __device__ static int lane() { return int(threadIdx.x % kWarpSize); }
  __device__ int first_row() const { return first_row_; }

 private:
  template <class Visit>
  __device__ void for_each_score(Visit visit) {
#pragma unroll
    for (int j = 0; j < kTile / 8; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) visit(scores_[j][i], i / 2, j * 8 + lane() % 4 * 2 + i % 2);
    }
  }

  int first_row_;
  float scores_[kTile / 8][4];
  float sums_[kWidth / 8][4] = {};
  float largest_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};
};

/// `kPlain` is for operands of whole vectors, with no mask.
template <class T, int kWidth, bool kPlain>
__global__ void __launch_bounds__(kThreads) attention_kernel(const __grid_constant__ Attending p) {
  constexpr int kStages = Shared<T, kWidth>::kStages;
  extern __shared__ uint4 memory[];
  auto& shared = *reinterpret_cast<Shared<T, kWidth>*>(memory);
  ptx::release_next_kernel();
  int number = int(blockIdx.x);
  const int first_query = p.query_tiles.peel(number) * kTile;
  const auto batch = p.batches.at(number);
  const int queries = p.matrices[Attention::kQueries].count - first_query;
  const int key_count = p.matrices[Attention::kKeys].count;
  const auto load = [&](auto& tile, int role, int first) {
    load_tile<kPlain>(tile, p.matrices[role], batch.offsets[role], first);
  };
  Warp<T, kWidth> warp(int(threadIdx.x / kWarpSize) * kFragment);
  ptx::await_previous_kernel();

  load(shared.queries, Attention::kQueries, first_query);
#pragma unroll 1
  for (int step = 1 - kStages; step * kTile < key_count; ++step) {
    ptx::await_copies<kStages - 2>();
    __syncthreads();
    if (const int ahead = step + kStages - 1; ahead * kTile < key_count) {
      load(shared.keys[ahead % kStages], Attention::kKeys, ahead * kTile);
      load(shared.values[ahead % kStages], Attention::kValues, ahead * kTile);
    }
    ptx::commit_copies();
    if (step < 0 || warp.first_row() >= queries) continue;
    const int keys = key_count - step * kTile;
    warp.score(shared.queries, shared.keys[step % kStages], keys, p.scale * activation::kLog2E);
    if (const Rows& mask = p.matrices[Attention::kMask]; !kPlain && mask.data != nullptr) {
      const int64_t corner =
          batch.offsets[Attention::kMask] + first_query * mask.stride + step * kTile * mask.columns.stride;
      warp.add_mask(mask, static_cast<const T*>(mask.data) + corner, queries, keys);
    }
    warp.accumulate(shared.values[step % kStages]);
  }
  __syncwarp();
  warp.finish(shared.queries);
  __syncwarp();

  constexpr int kVectors = kWidth / kLanes;
  const Rows& result = p.matrices[kResult];
  const int column = warp.lane() % kVectors * kLanes;
  T* const corner = static_cast<T*>(result.data) + batch.offsets[kResult] + first_query * result.stride +
                    column * result.columns.stride;
#pragma unroll 1
  for (int row = warp.first_row() + warp.lane() / kVectors; row < min(warp.first_row() + kFragment, queries);
       row += kWarpSize / kVectors) {
    result.columns.store<kPlain>(corner + row * result.stride, result.width - column,
                                 Lanes<T>::load(&shared.queries[row][column]));
  }
}

/// For too few queries to fill the card: a block has sixteen, and its warps share out the keys. Plain operands only.
template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads, 2) spread_attention_kernel(const __grid_constant__ Attending p) {
  extern __shared__ uint4 memory[];
  auto& shared = *reinterpret_cast<SpreadShared<T, kWidth>*>(memory);
  ptx::release_next_kernel();
  int number = int(blockIdx.x);
  const int first_query = p.query_tiles.peel(number) * kFragment;
  const auto batch = p.batches.at(number);
  const int key_count = p.matrices[Attention::kKeys].count;
  const int own = int(threadIdx.x / kWarpSize);
  Rows queries = p.matrices[Attention::kQueries];
  queries.count = min(queries.count, first_query + kFragment);
  Warp<T, kWidth> warp(0);
  ptx::await_previous_kernel();

  load_tile<true>(shared.queries, queries, batch.offsets[Attention::kQueries], first_query);
#pragma unroll 1
  for (int first = 0; first < key_count; first += kWarps * kTile) {
    const auto load = [&](auto& tiles, int role) {
#pragma unroll
      for (int i = 0; i < kWarps; ++i)
        load_tile<true>(tiles[i], p.matrices[role], batch.offsets[role], first + i * kTile);
      ptx::commit_copies();
    };
    if (first > 0) __syncthreads();
    load(shared.keys, Attention::kKeys);
    load(shared.values, Attention::kValues);
    ptx::await_copies<1>();
    __syncthreads();
    warp.score(shared.queries, shared.keys[own], key_count - first - own * kTile, p.scale * activation::kLog2E);
    ptx::await_copies<0>();
    __syncthreads();
    warp.accumulate(shared.values[own]);
  }
  warp.share(shared.partials[own]);
  __syncthreads();

  const Rows& result = p.matrices[kResult];
  const int row = int(threadIdx.x) / (kWidth / kLanes);
  const int column = int(threadIdx.x) % (kWidth / kLanes) * kLanes;
  if (first_query + row >= queries.count || column >= result.width) return;
  float largest = -INFINITY;
  for (const Partial<kWidth>& partial : shared.partials) largest = fmaxf(largest, partial.moments[row].x);
  float total = 0;
  float sums[kLanes] = {};
#pragma unroll
  for (const Partial<kWidth>& partial : shared.partials) {
    const float weight = ptx::fast_exp2(partial.moments[row].x - largest);
    total += weight * partial.moments[row].y;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) sums[i] += weight * partial.sums[row][column + i];
  }
  for (float& sum : sums) sum *= ptx::fast_reciprocal(total);
  store_vector(static_cast<T*>(result.data) + batch.offsets[kResult] + (first_query + row) * result.stride + column,
               sums, kLanes);
}

template <class T, int kWidth>
Launch prepare_attention(const Problem& problem, Workshop& workshop) {
  const Operand& result = problem.output();
  const int batch_axes = result.shape.rank() - 2;
  Attending prepared{.scale = problem.op.as<Attention>()->scale,
                     .query_tiles = Divisor(ceil_div(result.shape[batch_axes], kTile))};
  Nest<kRoles> batches{result.shape.sub(0, batch_axes), {}};
  bool plain = !problem.input(Attention::kMask);
  for (int role = 0; role < kRoles; ++role) {
    const Operand& operand = role != kResult && problem.input(role) ? problem.input(role) : result;
    const int rows = role == Attention::kKeys ? batch_axes + 1 : batch_axes;
    const int columns = 2 * batch_axes + 1 - rows;
    bool vectors = is_aligned_for(operand, kLanes) && operand.strides[columns] == 1;
    for (int axis = 0; axis < operand.shape.rank(); ++axis) {
      vectors = vectors && (axis == columns || operand.shape[axis] == 1 || operand.strides[axis] % kLanes == 0);
    }
    prepared.matrices[role] = {nullptr,
                               operand.strides[rows],
                               {operand.strides[columns], vectors},
                               int(operand.shape[rows]),
                               int(operand.shape[columns])};
    batches.strides[role] = operand.strides.sub(0, batch_axes);
    plain = plain && vectors && operand.shape[columns] % kLanes == 0;
  }
  prepared.batches = Loop(batches.simplified());
  auto kernel = plain ? attention_kernel<T, kWidth, true> : attention_kernel<T, kWidth, false>;
  int shared_bytes = sizeof(Shared<T, kWidth>);
  bool spreads = false;
  if constexpr (sizeof(SpreadShared<T, kWidth>) <= kMostSpreadBytes) {
    const Card& gpu = card(workshop.place.index);
    const bool leaves_card_idle = 2 * prepared.batches.count * prepared.query_tiles.value <= gpu.multiprocessors &&
                                  prepared.matrices[Attention::kKeys].count > kTile;
    spreads = plain && kMostSpreadBytes <= gpu.shared_bytes_per_block && leaves_card_idle == (workshop.choose(2) == 0);
    if (spreads) {
      kernel = spread_attention_kernel<T, kWidth>;
      shared_bytes = sizeof(SpreadShared<T, kWidth>);
      prepared.query_tiles = Divisor(ceil_div(result.shape[batch_axes], kFragment));
    }
  }
  allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
  const LaunchShape shape{unsigned(prepared.batches.count * prepared.query_tiles.value), kThreads, shared_bytes};
  const auto run = [=](const Call& call) {
    Attending p = prepared;
    for (int role = 0; role < kRoles; ++role)
      p.matrices[role].data = role == kResult ? call.output() : call.inputs[role];
    launch(call.stream, kernel, shape, p);
  };
  return {run, 0, text("width ", kWidth, spreads ? ", keys spread" : plain ? ", plain" : "")};
}

template <class T>
Launch prepare_attention(const Problem& problem, Workshop& workshop) {
  const int64_t width = std::max(problem.input(Attention::kQueries).shape.back(), problem.output().shape.back());
  const auto prepare = width <= 32   ? prepare_attention<T, 32>
                       : width <= 64 ? prepare_attention<T, 64>
                                     : prepare_attention<T, Attention::kWidest>;
  return prepare(problem, workshop);
}

}  // namespace

const Kernel kAttentionKernel{
    .name = "attention",
    .accepts = is_op<Attention>,
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          return problem.output().dtype == DType::F16 ? prepare_attention<f16>(problem, workshop)
                                                      : prepare_attention<bf16>(problem, workshop);
        },
};

}  // namespace convlite::cuda
