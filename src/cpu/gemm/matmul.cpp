// Batched matrix products whose right-hand side changes from run to run.
#include "ops/matmul.hpp"

#include "cpu/gemm/product.hpp"
#include "cpu/gemm/tiling.hpp"
#include "cpu/kernels.hpp"

namespace convlite::cpu {
namespace {

class MatMul {
 public:
  MatMul(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        last_(problem.output().shape.rank() - 1),
        batch_(problem.output().shape.sub(0, last_ - 1)),
        rows_(problem.output().shape[last_ - 1]),
        columns_(problem.output().shape[last_]),
        left_strides_(problem.input(ops::kInput).strides),
        right_strides_(problem.input(ops::kWeight).strides),
        filters_(Filters::matrix(problem.input(ops::kInput).shape[last_], columns_, right_strides_[last_ - 1],
                                 right_strides_[last_])),
        panels_(machine_.simd, 1, columns_),
        row_parts_(std::min(rows_, ceil_div<int64_t>(machine_.team.size(), batch_.count() * panels_.count()))),
        reduction_(machine_.simd.multiply, {1, 1, filters_.depth()}, {0, 0, left_strides_[last_]}),
        finish_(problem.op.as<ops::MatMul>()->epilogue),
        packed_(scratch_bytes_, panels_.widest() * (1 + filters_.depth()), machine_.team.size()) {
    filters_.take_bias_and_scale(problem);
  }

  void operator()(const Call& call) const {
    const Filters filters = filters_.bound(call);
    const double multiplies =
        double(ceil_div(rows_, row_parts_) + machine_.simd.lanes) * double(filters.depth() * panels_.widest());
    machine_.team.for_ranges(batch_.count() * row_parts_ * panels_.count(),
                             int64_t(multiply_cycles(machine_.simd, multiplies)),
                             [&](int64_t begin, int64_t end, int seat) {
                               for (int64_t task = begin; task < end; ++task)
                                 compute(call, filters, task, packed_.in(call, seat));
                             });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  static std::string detail() { return {}; }

 private:
  void compute(const Call& call, Filters right, int64_t task, float* packed) const {
    const Panel& panel = panels_[task % panels_.count()];
    const Range rows = Range::part(rows_, row_parts_, task / panels_.count() % row_parts_);
    const int64_t matrix = task / panels_.count() / row_parts_;
    const Shape at = index_at(batch_, matrix);
    right.weight = right.weight.moved(offset_of(at, right_strides_));
    right.pack(machine_.simd, panel, packed);

    const Source left{call.input<float>(ops::kInput) + offset_of(at, left_strides_), left_strides_[last_ - 1]};
    const Source residual{call.input<float>(ops::kResidual), columns_};
    const Sink out{call.output<float>(), columns_};
    constexpr int64_t kBlockRows = 192;
    for (int64_t row = rows.begin; row < rows.end; row += kBlockRows) {
      const int64_t first = matrix * rows_ + row;
      reduction_.compute(machine_.simd, {left.from(row), nullptr, std::min(kBlockRows, rows.end - row)}, panel, packed,
                         nullptr, finish_, residual.from(first, panel.first), out.from(first, panel.first));
    }
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  int last_;
  Shape batch_;
  int64_t rows_;
  int64_t columns_;
  Shape left_strides_;
  Shape right_strides_;
  Filters filters_;
  Panels panels_;
  int64_t row_parts_;
  Reduction reduction_;
  Finish finish_;
  Scratch<float> packed_;
};

bool accepts(const Problem& problem) {
  return problem.op.as<ops::MatMul>() != nullptr && is_f32(problem.output()) &&
         problem.input(ops::kInput).shape.count() > 0;
}

Format format(const Problem& /*problem*/, int index) {
  return {index == Kernel::kOutput || index == ops::kResidual ? Format::RowMajor : Format::Any};
}

}  // namespace

const Kernel kMatMulKernel{"matmul", accepts, format, [](const Problem& problem, Workshop& workshop) {
                             return launch<MatMul>(problem, workshop);
                           }};

}  // namespace convlite::cpu
