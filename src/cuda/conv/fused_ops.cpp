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

Types IntegerStem::infer(InputTypes in) const {
  const TensorType bytes{input ? input->dtype : in[ops::kInput].dtype, in[ops::kInput].shape};
  const std::array operands{&bytes, in.find(ops::kWeight), in.find(ops::kBias), in.find(ops::kScale)};
  const TensorType unpooled = main.infer(InputTypes(operands))[0];
  return pool ? pool->infer(InputTypes(std::array{&unpooled})) : Types{unpooled};
}

void IntegerStem::reference(const Tensors& in, const Tensors& out) const {
  const Tensor bytes = input ? evaluate(ops::Quantise{*input}, {in[ops::kInput]})[0] : in[ops::kInput];
  const std::vector<Tensor> unpooled = evaluate(main, {bytes, in[ops::kWeight], in[ops::kBias], in[ops::kScale]});
  copy_elements(pool ? evaluate(*pool, unpooled)[0] : unpooled[0], out[0]);
}

std::optional<ops::Pool> pool_of(const Op& op) {
  if (const auto* pooled = op.as<PooledConv>()) return pooled->pool;
  const auto* stem = op.as<IntegerStem>();
  return stem != nullptr ? stem->pool : std::nullopt;
}

}  // namespace convlite::cuda
