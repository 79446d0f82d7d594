#include "cuda/conv/fused_ops.hpp"

namespace convlite::cuda {

void ProjectedConv::reference(const Tensors& in, const Tensors& out) const {
  const ops::Conv side{.window = ops::Window::square(1, side_stride)};
  const Tensor projection = evaluate(side, {in[kSideInput], in[kSideWeight], {}, in[kSideScale]})[0];
  ops::Conv sum = main;
  sum.epilogue = {.after_residual = main.epilogue.activation};
  sum.reference(std::vector{in[ops::kInput], in[ops::kWeight], in[ops::kBias], in[ops::kScale], projection}, out);
}

Types PooledConv::infer(InputTypes in) const {
  const TensorType unpooled = main.infer(in)[0];
  const TensorType* type = &unpooled;
  return pool.infer(InputTypes({&type, 1}));
}

void PooledConv::reference(const Tensors& in, const Tensors& out) const {
  pool.reference(evaluate(main, {in[ops::kInput], in[ops::kWeight], in[ops::kBias], in[ops::kScale]}), out);
}

}  // namespace convlite::cuda
