// Plans `MatMul` and `Contract` in the float types.
#include "ops/matmul.hpp"

#include "cuda/kernels/matmul_kernel.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/runtime/card.hpp"

namespace convlite::cuda {
namespace {

using namespace matmul;

/// The axes of one index, in the two operands that have it.
using Axes = Nest<2>;

Axes axes_of(const Operand& first, int first_axis, const Operand& second, int second_axis, int count) {
  return Axes{first.shape.sub(first_axis, first_axis + count),
              {first.strides.sub(first_axis, first_axis + count), second.strides.sub(second_axis, second_axis + count)}}
      .simplified();
}

Axes swapped(const Axes& axes) { return {axes.shape, {axes.strides[1], axes.strides[0]}}; }

Index index_of(const Axes& axes, int operand) {
  constexpr int64_t kLongest = std::numeric_limits<int>::max() - 1024;
  if (axes.shape.count() > kLongest)
    fail(ErrorCode::Unsupported, "a matrix's side of ", axes.shape.count(), " exceeds ", kLongest);
  Index index;
  const int rank = axes.shape.rank();
  for (int i = 0; i < rank; ++i) {
    index.strides[i] = axes.strides[operand][rank - 1 - i];
    if (i + 1 < ops::Contract::kMostAxes) index.sizes[i] = Divisor(std::max<int64_t>(axes.shape[rank - 1 - i], 1));
  }
  return index;
}

/// The distance between neighbours in an operand, where there are any.
int64_t spacing(const Axes& axes, int operand) {
  return axes.shape.count() > 1 ? std::abs(axes.strides[operand].back()) : std::numeric_limits<int64_t>::max();
}

template <int kOperands>
bool keeps_alignment(const Nest<kOperands>& nest, int operand, int lanes) {
  return nest.shape.count() == 1 ||
         std::ranges::all_of(nest.strides[operand], [&](int64_t each) { return each % lanes == 0; });
}

/// A product in which the result is denser along its columns than along its rows, where the epilogue allows.
class Product {
 public:
  explicit Product(const Problem& problem)
      : problem_(problem), lanes_(int(kVectorAlignment / byte_size(problem.output().dtype))) {
    const Operand& result = problem.output();
    const Operand& a = problem.input(ops::kInput);
    const Operand& b = problem.input(ops::kWeight);
    const Operand& residual = problem.input(ops::kResidual);
    const auto* contract = problem.op.as<ops::Contract>();
    const auto [batch_axes, depth_axes] = contract != nullptr ? *contract : ops::Contract{a.shape.rank() - 2, 1};
    const int first_column = a.shape.rank() - depth_axes;
    rows_ = axes_of(a, batch_axes, result, batch_axes, first_column - batch_axes);
    columns_ = axes_of(b, batch_axes + depth_axes, result, first_column, result.shape.rank() - first_column);
    depth_ = axes_of(a, first_column, b, batch_axes, depth_axes);
    if (spacing(depth_, 0) != 1) depth_ = swapped(swapped(depth_).simplified());
    transposed_ = spacing(rows_, 1) < spacing(columns_, 1) && !problem.input(ops::kBias) && !problem.input(ops::kScale);
    if (transposed_) {
      std::swap(rows_, columns_);
      depth_ = swapped(depth_);
    }
    const auto batch_strides = [&](const Operand& operand) {
      return (operand ? operand : result).strides.sub(0, batch_axes);
    };
    batches_ = Nest<kBatchOperands>{result.shape.sub(0, batch_axes),
                                    {batch_strides(result), batch_strides(problem.input(left_input())),
                                     batch_strides(problem.input(right_input())), batch_strides(residual)}}
                   .simplified();
  }

  int left_input() const { return transposed_ ? ops::kWeight : ops::kInput; }
  int right_input() const { return transposed_ ? ops::kInput : ops::kWeight; }

  /// Without addresses or a schedule.
  Parameters parameters() const {
    Parameters p{};
    p.left = factor(problem_.input(left_input()), kLeft, rows_, 0);
    p.right = factor(problem_.input(right_input()), kRight, columns_, 1);
    p.depth = int(depth_.shape.count());
    p.result_row = index_of(rows_, 1);
    p.result_column = index_of(columns_, 1);
    p.result_vectors = has_vectors(problem_.output(), kResult, columns_, 1, rows_, 1);
    const auto per_column = [&](int index) {
      return PerColumn{nullptr, problem_.input(index).dtype, problem_.input(index).strides[0]};
    };
    p.scale = per_column(ops::kScale);
    p.bias = per_column(ops::kBias);
    if (const Operand& residual = problem_.input(ops::kResidual)) {
      const int last = residual.shape.rank() - 1;
      p.residual_row_stride = residual.strides[transposed_ ? last : last - 1];
      const int64_t stride = residual.strides[transposed_ ? last - 1 : last];
      p.residual_columns = {stride, stride == 1 && p.residual_row_stride % lanes_ == 0 &&
                                        is_aligned_for(residual, lanes_) && keeps_alignment(batches_, kAddend, lanes_)};
    }
    if (const auto* op = problem_.op.as<ops::MatMul>()) p.epilogue = op->epilogue;
    p.batches = Loop(batches_);
    return p;
  }

 private:
  bool has_vectors(const Operand& operand, BatchOperand role, const Axes& along, int along_operand, const Axes& across,
                   int across_operand) const {
    return is_aligned_for(operand, lanes_) && along.has_vectors(along_operand, lanes_) &&
           (along.shape.rank() == 1 || along.shape.back() % lanes_ == 0) &&
           keeps_alignment(across, across_operand, lanes_) && keeps_alignment(batches_, role, lanes_);
  }

  Factor factor(const Operand& operand, BatchOperand role, const Axes& side, int depth_operand) const {
    const bool along_depth = spacing(depth_, depth_operand) <= spacing(side, 0);
    return {nullptr,
            index_of(side, 0),
            index_of(depth_, depth_operand),
            int(side.shape.count()),
            along_depth,
            along_depth ? has_vectors(operand, role, depth_, depth_operand, side, 0)
                        : has_vectors(operand, role, side, 0, depth_, depth_operand)};
  }

  const Problem& problem_;
  int lanes_;
  bool transposed_ = false;
  Axes rows_;     // In the left factor and the result.
  Axes columns_;  // In the right factor and the result.
  Axes depth_;    // In the two factors.
  Nest<kBatchOperands> batches_;
};

int64_t tile_count(const Parameters& p, const Tiling& tiling) {
  return p.batches.count * ceil_div(p.left.count, tiling.rows()) * ceil_div(p.right.count, tiling.columns());
}

/// The largest tiling that is mostly used, and still gives every multiprocessor a block.
size_t best_tiling(const Parameters& p, int64_t most_parts, int multiprocessors) {
  for (size_t number = kTilings.size() - 1; number > 0; --number) {
    const Tiling& tiling = kTilings[number];
    const auto fills = [](int count, int tile) {
      return 4 * round_up<int64_t>(count, tile) <= 5 * round_up<int64_t>(count, 64);
    };
    if (fills(p.left.count, tiling.rows()) && fills(p.right.count, tiling.columns()) &&
        tile_count(p, tiling) * most_parts >= multiprocessors) {
      return number;
    }
  }
  return 0;
}

struct Variant {
  void (*kernel)(Parameters);
  int shared_bytes;
};

template <class T, int kTilingNumber>
Variant variant() {
  return {product_kernel<T, kTilingNumber>, sizeof(typename Tile<T, kTilingNumber>::Shared)};
}

template <class T>
Launch prepare_product(const Problem& problem, Workshop& workshop) {
  // Joining parts costs a launch, which is as long as this many stages.
  constexpr int kFewestStagesToSplit = 24;
  constexpr int kFewestStagesInPart = 6;
  constexpr int kStageDepth = kStageDepthBytes / sizeof(T);
  const int multiprocessors = card(workshop.place.index).multiprocessors;
  const Product product(problem);
  Parameters prepared = product.parameters();
  const int stages = std::max(ceil_div(prepared.depth, kStageDepth), 1);
  const int64_t most_parts = stages < kFewestStagesToSplit ? 1 : stages / kFewestStagesInPart;
  const size_t number =
      (best_tiling(prepared, most_parts, multiprocessors) + workshop.choose(kTilings.size())) % kTilings.size();
  const Tiling& tiling = kTilings[number];
  const Variant chosen = std::array{variant<T, 0>(), variant<T, 1>(), variant<T, 2>()}[number];
  allow_shared_memory(reinterpret_cast<const void*>(chosen.kernel), workshop.place);

  int resident = 1;
  const CardScope scope(workshop.place.index);
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, chosen.kernel, tiling.threads(), chosen.shared_bytes),
        "size a launch");
  const int64_t tiles = tile_count(prepared, tiling);
  const auto parts = int(std::clamp<int64_t>(int64_t(resident) * multiprocessors / tiles, 1, most_parts));
  prepared.part_depth = ceil_div(stages, parts) * kStageDepth;
  prepared.parts = ceil_div(stages, prepared.part_depth / kStageDepth);
  prepared.partial_pitch = round_up(prepared.right.count, kVectorLanes<T>);
  prepared.column_tiles = Divisor(ceil_div(prepared.right.count, tiling.columns()));
  prepared.row_tiles = Divisor(ceil_div(prepared.left.count, tiling.rows()));
  const LaunchShape shape{{unsigned(tiles), unsigned(prepared.parts)}, unsigned(tiling.threads()), chosen.shared_bytes};
  const int64_t part_elements = prepared.batches.count * prepared.left.count * prepared.partial_pitch;

  const auto run = [=, left = product.left_input(), right = product.right_input()](const Call& call) {
    Parameters p = prepared;
    p.left.data = call.input(left);
    p.right.data = call.input(right);
    p.scale.data = call.input(ops::kScale);
    p.bias.data = call.input(ops::kBias);
    p.residual = call.input(ops::kResidual);
    p.result = call.output();
    p.partial = static_cast<float*>(call.scratch);
    launch(call.stream, chosen.kernel, shape, p);
    if (p.parts == 1) return;
    p.column_tiles = Divisor(p.partial_pitch / kVectorLanes<T>);
    p.row_tiles = Divisor(p.left.count);
    launch(call.stream, join_parts_kernel<T>, thread_for_each(part_elements / kVectorLanes<T>), p);
  };
  const auto loads = [](const Factor& factor) {
    return text(factor.vectors ? "vectors" : "scalars", factor.along_depth ? " in depth" : " across");
  };
  return {run, prepared.parts == 1 ? 0 : prepared.parts * part_elements * sizeof(float),
          text(tiling.rows(), "x", tiling.columns(), ", ", prepared.parts, " parts, ", loads(prepared.left), " by ",
               loads(prepared.right))};
}

}  // namespace

const Kernel kMatMulKernel{
    .name = "matmul",
    .accepts =
        [](const Problem& problem) {
          return is_float_kind_of<ops::MatMul>(problem) || is_float_kind_of<ops::Contract>(problem);
        },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          return visit_float(problem.output().dtype, [&]<class T>(T) { return prepare_product<T>(problem, workshop); });
        },
};

}  // namespace convlite::cuda
