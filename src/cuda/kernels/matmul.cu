// Plans `MatMul` and `Contract` in the float types.
#include "ops/matmul.hpp"

#include "cuda/kernels/matmul_warpgroups.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/runtime/probe.hpp"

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

  void extend(const Raggedness& raggedness) {
    depth.shape = {raggedness.depth.shape[0], raggedness.depth.shape[1], depth.shape[0]};
    for (const int factor : {0, 1}) {
      const Shape& outer = raggedness.depth.strides[factor == 0 ? left_input() : right_input()];
      depth.strides[factor] = {outer[0], outer[1], depth.strides[factor][0]};
    }
    if (batches.shape.count() == 1) batches = {};
    for (int axis = 0; axis < raggedness.grid.shape.rank(); ++axis) {
      batches.shape.push_back(raggedness.grid.shape[axis]);
      for (int role = 0; role < kRoles; ++role)
        batches.strides[role].push_back(role == kResult ? raggedness.grid.strides[0][axis] : 0);
    }
  }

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
    p.is_bare = !problem_.input(ops::kScale) && !problem_.input(ops::kBias) && !problem_.input(ops::kResidual) &&
                p.epilogue.activation.is_identity() && p.epilogue.after_residual.is_identity() &&
                problem_.output().dtype == problem_.input(0).dtype && p.result_vectors && p.right.count % lanes_ == 0;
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
  return p.batches.count * ceil_div(p.left.count, tiling.rows) * ceil_div(p.right.count, tiling.columns);
}

/// One way to run a product.
struct Schedule {
  Tiling tiling;
  void (*kernel)(Parameters);
  int part_depth;
  int parts;
  LaunchShape size;
  double cycles;
};

/// Roughly, on an H100. `fullness` is the mean depth of a ragged product's sums, as a share of the longest.
template <class Block>
double estimate_cycles(const Parameters& p, double fullness, const Schedule& s, int multiprocessors) {
  using T = typename Block::Element;
  constexpr double kLoadedBytes = 26;  // In a multiprocessor's cycle.
  constexpr double kStage = sizeof(T) == 4 ? 420 : 250;
  constexpr double kBlock = 800;
  constexpr double kFewestTurns = 2.5;   // Fewer blocks than this on a multiprocessor do not hide each other's waits.
  constexpr double kScalarStage = 1200;  // Loads of single elements are waited for.
  constexpr double kJoin = 5000;
  constexpr double kJoinedBytes = 800;  // In the card's cycle.
  const int lines = std::min(Block::kRows, p.left.count) + std::min(Block::kColumns, p.right.count);
  const double stage = std::max(lines * Block::kDepth * sizeof(T) / kLoadedBytes,
                                kStage + double(Block::kRows * Block::kColumns * Block::kDepth) / Block::kMultiplies);
  const double stages = double(s.part_depth) / Block::kDepth;
  const auto turns = double(ceil_div(tile_count(p, s.tiling) * s.parts, multiprocessors));
  const double waits = (int(!p.left.vectors) + int(!p.right.vectors)) * kScalarStage * stages;
  const double sums = double(p.batches.count) * p.left.count * p.right.count * s.parts * sizeof(float);
  return std::max(turns * (sizeof(T) == 4 ? fullness : 1), kFewestTurns) * (kBlock + stages * stage) +
         std::ceil(turns / Block::kResidentBlocks) * waits + (s.parts > 1 ? kJoin + sums / kJoinedBytes : 0);
}

/// Where a multiprocessor has room for more than its share of the blocks, those that start beside the kernel before
/// crowd onto a few. So they ask for enough shared memory to keep the others out.
int spreading_bytes(int64_t blocks, const Card& card) {
  const int64_t share = ceil_div(blocks, card.multiprocessors);
  return share > 1 ? int(card.shared_bytes_per_multiprocessor / (share + 1)) : 0;
}

class Schedules {
 public:
  Schedules(const Parameters& p, double fullness, Place place) : p_(p), fullness_(fullness), place_(place) {}

  template <class T, Tiling kTiling>
  void add_warps() {
    using Block = WarpTile<T, kTiling>;
    const auto* kernel = reinterpret_cast<const void*>(product_kernel<Block>);
    const auto residents = [&] {
      allow_shared_memory(kernel, place_);
      return resident_blocks(kernel, Block::kThreads, Block::Shared::bytes(steps<Block>()), place_);
    };
    add<Block>(product_kernel<Block>, residents, [](int64_t works, int part_steps) {
      return LaunchShape{unsigned(works), Block::kThreads, Block::Shared::bytes(part_steps)};
    });
  }

  template <int kRows, int kColumns>
  void add_warpgroups() {
    using Block = WarpgroupTile<kRows, kColumns>;
    // Longer sums hide a block's start, and gain more from the card's own dealing out of the blocks.
    constexpr int kMostStepsInTurn = 4;
    const int slots = Block::kResidentBlocks * card(place_.index).multiprocessors;
    add<Block>(
        warpgroups_kernel<Block>, [] { return Block::kResidentBlocks; },
        [&](int64_t works, int part_steps) {
          const int64_t blocks = part_steps <= kMostStepsInTurn ? std::min<int64_t>(works, slots) : works;
          return LaunchShape{unsigned(blocks), 2 * Block::kThreads, int(sizeof(typename Block::Shared))};
        });
  }

  std::vector<Schedule> fastest_first() {
    std::ranges::stable_sort(all_, {}, &Schedule::cycles);
    return all_;
  }

 private:
  template <class Block>
  int steps() const {
    return std::max(ceil_div(p_.depth, Block::kDepth), 1);
  }

  /// With the whole depth in one part, and with parts enough for each number of blocks that a multiprocessor holds.
  template <class Block, class Residents, class Size>
  void add(void (*kernel)(Parameters), Residents residents, Size size_for) {
    const Card& own = card(place_.index);
    const int whole = steps<Block>();
    const int64_t tiles = tile_count(p_, Block::kTiling);
    const int most_blocks = whole > 2 && tiles < 2 * own.multiprocessors ? own.multiprocessors * residents() : 0;
    int previous = 0;
    for (int blocks = 0; blocks <= most_blocks; blocks += own.multiprocessors) {
      const int part_steps = ceil_div(whole, int(std::clamp<int64_t>(blocks / tiles, 1, whole)));
      if (std::exchange(previous, part_steps) == part_steps) continue;
      const int parts = ceil_div(whole, part_steps);
      Schedule s{Block::kTiling, kernel, part_steps * Block::kDepth, parts, size_for(tiles * parts, part_steps), 0};
      s.size.shared_bytes = std::max(s.size.shared_bytes, spreading_bytes(tiles * parts, own));
      s.cycles = estimate_cycles<Block>(p_, fullness_, s, own.multiprocessors);
      all_.push_back(s);
    }
  }

  const Parameters& p_;
  double fullness_;
  Place place_;
  std::vector<Schedule> all_;
};

template <class T>
std::vector<Schedule> schedules_for(const Parameters& p, double fullness, Place place) {
  Schedules schedules(p, fullness, place);
  schedules.add_warps<T, Tiling{64, 64, 2}>();
  schedules.add_warps<T, Tiling{32, 64, 2}>();
  schedules.add_warps<T, Tiling{16, 128, 4}>();
  schedules.add_warps<T, Tiling{128, 16, 1}>();
  if constexpr (sizeof(T) == 2) {
    schedules.add_warps<T, Tiling{128, 32, 1}>();
    schedules.add_warps<T, Tiling{128, 128, 4, 256, 64}>();
  } else if (usable_capability(card(place.index)) == kHopper) {
    schedules.add_warpgroups<64, 64>();
    schedules.add_warpgroups<32, 64>();
    schedules.add_warpgroups<64, 32>();
  }
  return schedules.fastest_first();
}

/// `boxes` is on the device, and absent unless the product is ragged.
template <class T>
Launch prepare_product(const Product& product, const Tensor& boxes, double fullness, Workshop& workshop) {
  Parameters prepared = product.parameters();
  if (boxes) prepared.box_count = Divisor(boxes.shape[0]);
  const std::vector<Schedule> schedules = schedules_for<T>(prepared, fullness, workshop.place);
  const Schedule chosen = schedules[workshop.choose(schedules.size())];
  const Tiling& tiling = chosen.tiling;
  allow_shared_memory(reinterpret_cast<const void*>(chosen.kernel), workshop.place);

  const int64_t tiles = tile_count(prepared, tiling);
  prepared.part_depth = chosen.part_depth;
  prepared.parts = chosen.parts;
  prepared.partial_pitch = round_up(prepared.right.count, kVectorLanes<T>);
  prepared.column_tiles = Divisor(ceil_div(prepared.right.count, tiling.columns));
  prepared.row_tiles = Divisor(ceil_div(prepared.left.count, tiling.rows));
  prepared.tiles = Divisor(tiles);
  prepared.works = int(tiles * chosen.parts);
  const int64_t part_elements = prepared.batches.count * prepared.left.count * prepared.partial_pitch;

  const auto run = [=, left = product.left_input(), right = product.right_input()](const Call& call) {
    Parameters p = prepared;
    p.left.data = call.input(left);
    p.right.data = call.input(right);
    p.scale.data = call.input(ops::kScale);
    p.bias.data = call.input(ops::kBias);
    p.boxes = boxes.as<Raggedness::Box>();
    p.residual = call.input(ops::kResidual);
    p.result = call.output();
    p.partial = static_cast<float*>(call.scratch);
    launch(call.stream, chosen.kernel, chosen.size, p);
    if (p.parts == 1) return;
    p.column_tiles = Divisor(p.partial_pitch / kVectorLanes<T>);
    p.row_tiles = Divisor(p.left.count);
    launch(call.stream, join_parts_kernel<T>, thread_for_each(part_elements / kVectorLanes<T>), p);
  };
  const auto loads = [](const Factor& factor) {
    return text(factor.vectors ? "vectors" : "scalars", factor.along_depth ? " in depth" : " across");
  };
  return {run, prepared.parts == 1 ? 0 : prepared.parts * part_elements * sizeof(float),
          text(tiling.rows, "x", tiling.columns, ", ", tiling.stages, " stages, ", prepared.parts, " parts, ",
               chosen.size.grid.x, " blocks, ", loads(prepared.left), " by ", loads(prepared.right))};
}

}  // namespace

Launch prepare_ragged_product(const Problem& contraction, const Raggedness& raggedness, Workshop& workshop) {
  Product product(contraction);
  product.extend(raggedness);
  const Tensor boxes = Tensor::empty({DType::U8, {std::ssize(raggedness.boxes), int64_t(sizeof(Raggedness::Box))}});
  std::ranges::transform(raggedness.boxes, boxes.as<Raggedness::Box>(), [&](Raggedness::Box box) {
    if (product.transposed) std::swap(box.offsets[0], box.offsets[1]);
    return box;
  });
  double fullness = 0;
  for (const Raggedness::Box& box : raggedness.boxes) fullness += box.depth;
  fullness /= std::max(double(product.depth.shape.count()) * double(raggedness.boxes.size()), 1.0);
  return visit_float(contraction.input(0).dtype, [&]<class T>(T) {
    return prepare_product<T>(product, workshop.upload(boxes), fullness, workshop);
  });
}

const Kernel kMatMulKernel{
    .name = "matmul",
    .accepts =
        [](const Problem& problem) {
          return is_float_kind_of<ops::MatMul>(problem) || is_float_kind_of<ops::Contract>(problem);
        },
    .format =
        [](const Problem& problem, int index) {
          return index == Kernel::kOutput && is_op<ops::Contract>(problem) ? Format{Format::RowMajor, 1, false}
                                                                           : Format{};
        },
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          return visit_float(problem.input(0).dtype,
                             [&]<class T>(T) { return prepare_product<T>(Product(problem), {}, 1, workshop); });
        },
};

}  // namespace convlite::cuda
