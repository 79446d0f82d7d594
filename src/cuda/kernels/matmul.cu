// Plans `MatMul` and `Contract` in the float types.
#include "ops/matmul.hpp"

#include "cuda/kernels/matmul_kernel.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/runtime/card.hpp"

namespace convlite::cuda {
namespace {

using namespace matmul;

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

template <int kOperands>
bool keeps_alignment(const Nest<kOperands>& nest, int operand, int lanes) {
  return nest.shape.count() == 1 ||
         std::ranges::all_of(nest.strides[operand], [&](int64_t each) { return each % lanes == 0; });
}

class Product : public ProductNest {
 public:
  explicit Product(const Problem& problem)
      : ProductNest(problem), problem_(problem), lanes_(int(kVectorAlignment / byte_size(problem.input(0).dtype))) {}

  /// Without addresses or a schedule.
  Parameters parameters() const {
    Parameters p{};
    p.left = factor(problem_.input(left_input()), kLeft, rows, 0);
    p.right = factor(problem_.input(right_input()), kRight, columns, 1);
    p.depth = int(depth.shape.count());
    p.result_row = index_of(rows, 1);
    p.result_column = index_of(columns, 1);
    p.result_is_float = problem_.output().dtype == DType::F32;
    p.result_vectors = has_vectors(problem_.output(), kResult, columns, 1, rows, 1);
    const auto per_column = [&](int index) {
      return PerColumn{nullptr, problem_.input(index).dtype, problem_.input(index).strides[0]};
    };
    p.scale = per_column(ops::kScale);
    p.bias = per_column(ops::kBias);
    if (const Operand& residual = problem_.input(ops::kResidual)) {
      const int last = residual.shape.rank() - 1;
      p.residual_row_stride = residual.strides[transposed ? last : last - 1];
      const int64_t stride = residual.strides[transposed ? last - 1 : last];
      p.residual_columns = {stride, stride == 1 && p.residual_row_stride % lanes_ == 0 &&
                                        is_aligned_for(residual, lanes_) && keeps_alignment(batches, kAddend, lanes_)};
    }
    if (const auto* op = problem_.op.as<ops::MatMul>()) p.epilogue = op->epilogue;
    const auto* contract = problem_.op.as<ops::Contract>();
    p.factor = contract != nullptr ? contract->scale : 1;
    p.batches = Loop(batches);
    return p;
  }

 private:
  bool has_vectors(const Operand& operand, Role role, const Axes& along, int along_operand, const Axes& across,
                   int across_operand) const {
    return operand.alignment == kVectorAlignment && along.has_vectors(along_operand, lanes_) &&
           (along.shape.rank() == 1 || along.shape.back() % lanes_ == 0) &&
           keeps_alignment(across, across_operand, lanes_) && keeps_alignment(batches, role, lanes_);
  }

  Factor factor(const Operand& operand, Role role, const Axes& side, int depth_operand) const {
    const bool along_depth = spacing(depth, depth_operand) <= spacing(side, 0);
    return {nullptr,
            index_of(side, 0),
            index_of(depth, depth_operand),
            int(side.shape.count()),
            along_depth,
            along_depth ? has_vectors(operand, role, depth, depth_operand, side, 0)
                        : has_vectors(operand, role, side, 0, depth, depth_operand)};
  }

  const Problem& problem_;
  int lanes_;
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

  const int resident = resident_blocks(reinterpret_cast<const void*>(chosen.kernel), tiling.threads(),
                                       chosen.shared_bytes, workshop.place);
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
    .format =
        [](const Problem& problem, int index) {
          return index == Kernel::kOutput && is_a<ops::Contract>(problem) ? Format{Format::RowMajor, 1, false}
                                                                          : Format{};
        },
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          return visit_float(problem.input(0).dtype, [&]<class T>(T) { return prepare_product<T>(problem, workshop); });
        },
};

}  // namespace convlite::cuda
