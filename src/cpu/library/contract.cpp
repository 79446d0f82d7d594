// Products whose indices span several axes. A factor is packed a slice at a time, unless it can be read where it lies
// and is read too few times to pay for that.
#include "cpu/gemm/tiling.hpp"
#include "cpu/kernels.hpp"
#include "graph/nest.hpp"
#include "ops/contraction.hpp"

namespace convlite::cpu {
namespace {

/// One index in one operand.
struct Index {
  /// Axes that the other operand keeps apart may still make one run in this.
  Index(const Axes& axes, int operand) : shape(axes.shape), strides(axes.strides[operand]) {
    for (int last = shape.rank() - 1; last > 0 && strides[last - 1] == strides[last] * shape[last]; --last) {
      shape = shape.sub(0, last).with(last - 1, shape[last - 1] * shape[last]);
      strides = strides.sub(0, last).with(last - 1, strides[last]);
    }
  }

  /// Calls `visit(position in the range, count, offset)` for each evenly spaced run.
  template <class Visit>
  void for_each_run(Range range, const Visit& visit) const {
    const int last = shape.rank() - 1;
    Shape at = index_at(shape, range.begin);
    for (int64_t first = range.begin; first < range.end;) {
      const int64_t count = std::min(range.end - first, shape[last] - at[last]);
      visit(first - range.begin, count, offset_of(at, strides));
      first += count;
      at[last] = 0;
      for (int axis = last - 1; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
    }
  }

  /// Calls `visit(offset)` for each position.
  template <class Visit>
  void for_each_offset(Range range, const Visit& visit) const {
    for_each_run(range, [&, step = strides.back()](int64_t, int64_t count, int64_t offset) {
      for (int64_t i = 0; i < count; ++i) visit(offset + i * step);
    });
  }

  bool is_even() const { return shape.rank() == 1; }
  bool has_spacing(int64_t step) const { return is_even() && strides[0] == step; }

  Shape shape;
  Shape strides;
};

struct Matrix {
  Index rows;
  Index columns;

  /// Calls `visit(block, dense rows, extent)` until the part of the matrix at `data` is covered.
  template <class Visit>
  void for_each_block(const float* data, Range row_range, Range column_range, Sink dense, const Visit& visit) const {
    rows.for_each_run(row_range, [&](int64_t row, int64_t height, int64_t row_offset) {
      columns.for_each_run(column_range, [&](int64_t column, int64_t width, int64_t offset) {
        visit(Block{DType::F32, data + row_offset + offset, rows.strides.back(), columns.strides.back()},
              dense.from(row, column), Extent{height, width});
      });
    });
  }
};

/// A factor that is dense along its side needs no transposing as the right one, so the larger of two such goes there.
/// So does one that is just a panel wide, which needs no packing at all.
ProductNest nest_of(const Problem& problem, const Routines& simd) {
  ProductNest nest(problem);
  const int64_t columns = nest.columns.shape.count();
  const int64_t rows = nest.rows.shape.count();
  const bool is_better = rows > columns || rows == int64_t{simd.panel_vectors} * simd.lanes;
  if (spacing(nest.rows, 0) == 1 && nest.depth.shape.count() > columns && is_better) nest.transpose();
  return nest;
}

class Contraction {
 public:
  Contraction(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        scale_(problem.op.as<ops::Contract>()->scale),
        nest_(nest_of(problem, machine_.simd)),
        left_{{nest_.rows, 0}, {nest_.depth, 0}},
        right_{{nest_.depth, 1}, {nest_.columns, 0}},
        result_{{nest_.rows, 1}, {nest_.columns, 1}},
        rows_(nest_.rows.shape.count()),
        depth_(nest_.depth.shape.count()),
        panels_(machine_.simd, 1, nest_.columns.shape.count()),
        row_blocks_(std::max(ceil_div(rows_, kBlockRows), blocks_for_idle_threads())),
        column_blocks_(
            std::min(panels_.count(),
                     round_up(ceil_div(panels_.count(), kBlockPanels),
                              ceil_div<int64_t>(machine_.team.size(), nest_.batches.shape.count() * row_blocks_)))),
        packs_left_((panels_.count() > 2 * column_blocks_) == (workshop.choose(2) == 0)),
        is_right_dense_(right_.columns.has_spacing(1) && right_.rows.has_spacing(right_.columns.shape[0])),
        packs_right_(!is_right_dense_ || right_.columns.shape[0] != panels_.widest()),
        stages_sums_(!result_.columns.has_spacing(1) || !result_.rows.is_even() || scale_ != 1 || depth_ == 0),
        packed_left_(scratch_bytes_, kBlockRows * kLeftPitch, machine_.team.size()),
        packed_right_(scratch_bytes_, kSlice * panels_.widest(), machine_.team.size()),
        sums_(scratch_bytes_, kBlockRows * kBlockPanels * panels_.widest(), machine_.team.size()) {}

  void operator()(const Call& call) const {
    const int64_t tasks = nest_.batches.shape.count() * row_blocks_ * column_blocks_;
    const double multiplies =
        double(rows_) * double(depth_ + 1) * double(panels_.total_width()) / double(row_blocks_ * column_blocks_);
    machine_.team.for_ranges(tasks, 1 + int64_t(multiply_cycles(machine_.simd, multiplies)),
                             [&](int64_t begin, int64_t end, int seat) {
                               for (int64_t task = begin; task < end; ++task) compute(call, task, seat);
                             });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  static std::string detail() { return {}; }

 private:
  static constexpr int64_t kBlockRows = 192;
  static constexpr int64_t kBlockPanels = 6;
  static constexpr int64_t kSlice = 256;
  static constexpr int64_t kLeftPitch = kSlice + 16;  // Spreads a column over the cache's sets.

  /// Where a slice of the left factor's elements lie.
  struct Addresses {
    std::array<int64_t, kBlockRows> rows;
    std::array<Run, kSlice> runs;
  };

  /// Where batches and panels are too few to go round.
  int64_t blocks_for_idle_threads() const {
    constexpr int64_t kLeastRows = 24;
    return std::min(rows_ / kLeastRows,
                    ceil_div<int64_t>(machine_.team.size(), nest_.batches.shape.count() * panels_.count()));
  }

  void pack(const Matrix& matrix, const float* data, Range rows, Range columns, Sink packed) const {
    matrix.for_each_block(data, rows, columns, packed, [&](const Block& block, Sink to, Extent extent) {
      gather(machine_.simd, block, to, extent);
    });
  }

  /// A product with only its left side filled in.
  Product left_side(const float* data, Range rows, Range slice, Sink packed, Addresses& addresses) const {
    Run* const runs = addresses.runs.data();
    if (packs_left_) {
      pack(left_, data, rows, slice, packed);
      runs[0] = {0, slice.size()};
      return {.a = packed, .runs = {runs, 1}};
    }
    int64_t* row = addresses.rows.data();
    if (slice.begin == 0) left_.rows.for_each_offset(rows, [&](int64_t offset) { *row++ = offset; });
    Run* end = runs;
    left_.columns.for_each_offset(slice, [&](int64_t offset) {
      if (end == runs || end[-1].end != offset) *end++ = {offset, offset};
      ++end[-1].end;
    });
    return {.a = {data}, .row_offsets = addresses.rows.data(), .runs = {runs, end}};
  }

  void compute(const Call& call, int64_t task, int seat) const {
    const Routines& simd = machine_.simd;
    const Range part = Range::part(panels_.count(), column_blocks_, task % column_blocks_);
    const Range rows = Range::part(rows_, row_blocks_, task / column_blocks_ % row_blocks_);
    const Range columns{panels_[part.begin].first, panels_[part.end - 1].first + panels_[part.end - 1].columns};
    const Shape batch = index_at(nest_.batches.shape, task / column_blocks_ / row_blocks_);
    const auto offset = [&](int role) { return offset_of(batch, nest_.batches.strides[role]); };
    const float* left = call.input<float>(nest_.left_input()) + offset(ProductNest::kLeft);
    const float* right = call.input<float>(nest_.right_input()) + offset(ProductNest::kRight);
    float* result = call.output<float>() + offset(ProductNest::kResult);
    const Sink sums = stages_sums_ ? Sink{sums_.in(call, seat), round_up(columns.size(), simd.lanes)}
                                   : Sink{result, result_.rows.strides[0]}.from(rows.begin, columns.begin);

    if (depth_ == 0) std::fill_n(sums.data, rows.size() * sums.pitch, 0.0F);
    Addresses addresses;
    for (int64_t first = 0; first < depth_; first += kSlice) {
      const Range slice{first, std::min(first + kSlice, depth_)};
      Product product = left_side(left, rows, slice, {packed_left_.in(call, seat), kLeftPitch}, addresses);
      for (int64_t index = part.begin; index < part.end; ++index) {
        const Panel& panel = panels_[index];
        const Sink packed{packed_right_.in(call, seat), panel.width};
        if (packs_right_) pack(right_, right, slice, {panel.first, panel.first + panel.columns}, packed);
        product.b = packs_right_ ? packed.data : right + slice.begin * panel.width;
        // The panels share the fetching of the next slice, where that is one piece of memory.
        product.next_b = is_right_dense_ ? right + slice.end * right_.rows.strides[0] + panel.first * kSlice : nullptr;
        product.out = sums.from(0, panel.first - columns.begin);
        product.addend = first > 0 ? product.out : Sink{};
        product.extent = {rows.size(), panel.columns};
        simd.multiply(product);
      }
    }
    if (!stages_sums_) return;
    if (scale_ != 1) std::for_each_n(sums.data, rows.size() * sums.pitch, [&](float& sum) { sum *= scale_; });
    result_.for_each_block(result, rows, columns, sums,
                           [&](const Block& block, Sink from, Extent extent) { scatter(simd, from, block, extent); });
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  float scale_;
  ProductNest nest_;
  Matrix left_;
  Matrix right_;
  Matrix result_;
  int64_t rows_;
  int64_t depth_;
  Panels panels_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  bool packs_left_;
  bool is_right_dense_;
  bool packs_right_;
  bool stages_sums_;
  Scratch<float> packed_left_;
  Scratch<float> packed_right_;
  Scratch<float> sums_;
};

}  // namespace

const Kernel kContractKernel{
    .name = "contract",
    .accepts =
        [](const Problem& problem) { return problem.op.as<ops::Contract>() != nullptr && is_f32(problem.output()); },
    .format = [](const Problem&,
                 int index) { return index == Kernel::kOutput ? Format{Format::RowMajor, 1, false} : Format{}; },
    .prepare = [](const Problem& problem, Workshop& workshop) { return launch<Contraction>(problem, workshop); },
};

}  // namespace convlite::cpu
