// Determinants, one thread a matrix.
#include "ops/determinant.hpp"

#include "cuda/kernels/any_type.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"

namespace convlite::cuda {
namespace {

struct Determinants {
  AnyArray result;
  AnyArray input;
  double* scratch;  ///< [side, side, count], so that a warp's accesses are adjacent.
  int64_t count;
  int side;
};

__global__ void __launch_bounds__(kBlockSize) determinant_kernel(const __grid_constant__ Determinants p) {
  const int64_t matrix = thread_number();
  ptx::join_chain();
  if (matrix >= p.count) return;
  const auto at = [&](int row, int column) -> double& { return p.scratch[(row * p.side + column) * p.count + matrix]; };
  for (int i = 0; i < p.side * p.side; ++i) at(0, i) = p.input.real(matrix * p.side * p.side + i);

  double product = 1;
  for (int step = 0; step < p.side; ++step) {
    int largest = step;
    for (int row = step + 1; row < p.side; ++row) {
      if (fabs(at(row, step)) > fabs(at(largest, step))) largest = row;
    }
    const double pivot = at(largest, step);
    if (pivot == 0) return p.result.set_real(matrix, 0);
    product *= largest == step ? pivot : -pivot;
    for (int column = step; column < p.side; ++column) std::swap(at(step, column), at(largest, column));
    for (int row = step + 1; row < p.side; ++row) {
      const double factor = at(row, step) / pivot;
      for (int column = step + 1; column < p.side; ++column) at(row, column) -= factor * at(step, column);
    }
  }
  p.result.set_real(matrix, product);
}

Launch prepare(const Problem& problem, Workshop& /*workshop*/) {
  const Operand& input = problem.input(0);
  const auto run = [dtype = input.dtype, count = problem.output().shape.count(),
                    side = int(input.shape.back())](const Call& call) {
    launch(call.stream, determinant_kernel, thread_for_each(count),
           {{call.output(), dtype}, {call.inputs[0], dtype}, static_cast<double*>(call.scratch), count, side});
  };
  return {run, input.shape.count() * sizeof(double)};
}

}  // namespace

const Kernel kDeterminantKernel{"determinant", is_op<ops::Determinant>, dense_except<>, prepare};

}  // namespace convlite::cuda
