// Products of two variable 16-bit matrices with no epilogue: cuBLAS takes the large ones, where it is installed.
#include "cuda/kernels/bare_matmul.hpp"

#include "cuda/kernels/table.hpp"
#include "cuda/runtime/cublas.hpp"
#include "cuda/runtime/launch.hpp"
#include "ops/matmul.hpp"

namespace convlite::cuda {
namespace {

/// To BLAS, a row-major matrix is its own transpose.
std::optional<BlasMatrix> as_blas_matrix(const Operand& operand) {
  const int rank = operand.shape.rank();
  const Shape batch = operand.shape.sub(0, rank - 2);
  const std::optional<Shape> batch_stride = reshaped_strides(batch, operand.strides.sub(0, rank - 2), {batch.count()});
  const bool is_transposed = operand.strides.back() != 1;
  const int inner = rank - (is_transposed ? 2 : 1);
  const int64_t leading = operand.strides[2 * rank - 3 - inner];
  const int64_t step = batch.count() > 1 && batch_stride ? (*batch_stride)[0] : 0;
  const bool is_aligned = operand.alignment == kVectorAlignment && leading % 8 == 0 && step % 8 == 0;
  const bool fits =
      std::max({leading, operand.shape[2 * rank - 3 - inner], batch.count()}) <= std::numeric_limits<int>::max();
  if (!batch_stride || step < 0 || operand.strides[inner] != 1 || leading < operand.shape[inner] || !is_aligned ||
      !fits)
    return std::nullopt;
  return BlasMatrix{is_transposed, int(leading), step};
}

/// As the transpose of the result: the second factor comes first.
std::optional<BlasProduct> as_blas_product(const Problem& problem) {
  const std::optional<BlasMatrix> first = as_blas_matrix(problem.input(ops::kInput));
  const std::optional<BlasMatrix> second = as_blas_matrix(problem.input(ops::kWeight));
  const std::optional<BlasMatrix> result = as_blas_matrix(problem.output());
  const Shape& shape = problem.output().shape;
  const int64_t depth = problem.input(ops::kInput).shape.back();
  if (!first || !second || !result || result->is_transposed || depth == 0) return std::nullopt;
  return BlasProduct{problem.output().dtype,
                     int(shape.back()),
                     int(shape[shape.rank() - 2]),
                     int(depth),
                     int(shape.sub(0, shape.rank() - 2).count()),
                     *second,
                     *first,
                     *result};
}

bool accepts(const Problem& problem) {
  const auto* product = problem.op.as<ops::MatMul>();
  return product != nullptr && is_half(problem.output().dtype) && product->epilogue.activation.is_identity() &&
         product->epilogue.after_residual.is_identity() && !problem.input(ops::kBias) && !problem.input(ops::kScale) &&
         !problem.input(ops::kResidual);
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  // A call of cuBLAS breaks the chain's overlap, which a product of fewer multiplies does not win back.
  const std::optional<Launch> foreign = prepare_in_cublas(problem, {.multiplies = 2e9, .side = 256}, workshop);
  return foreign ? *foreign : kMatMulKernel.prepare(problem, workshop);
}

}  // namespace

std::optional<Launch> prepare_in_cublas(const Problem& problem, const LargeProduct& least, Workshop& workshop) {
  const std::optional<BlasProduct> product = as_blas_product(problem);
  if (!product) return std::nullopt;
  const bool is_large = double(problem.output().shape.count()) * product->depth >= least.multiplies &&
                        std::min({product->rows, product->columns, product->depth}) >= least.side;
  const int index = workshop.place.index;
  if (is_large != (workshop.choose(2) == 0) || !has_cublas(index)) return std::nullopt;
  const auto run = [product = *product, index](const Call& call) {
    static_cast<KernelStream&>(call.stream).submit_foreign([&](cudaStream_t stream) {
      multiply_with_cublas(index, product, call.input(ops::kWeight), call.input(ops::kInput), call.output(),
                           call.scratch, stream);
    });
  };
  return Launch{run, kBlasWorkspaceBytes, "cuBLAS"};
}

const Kernel kBareMatMulKernel{"bare_matmul", accepts, nullptr, prepare};

}  // namespace convlite::cuda
