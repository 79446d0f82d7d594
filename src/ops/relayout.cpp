#include "ops/relayout.hpp"

#include <cmath>

namespace convlite::ops {
namespace {

void validate(const Quantisation& side, std::string_view name) {
  require(side.scale > 0 && std::isfinite(side.scale) && std::isfinite(1 / side.scale), name, "_scale ", side.scale,
          " must be positive and finite");
  const int64_t highest = is_signed_integer(side.dtype) ? 0 : side.highest();
  require(side.zero_point >= 0 && side.zero_point <= highest, name, "_zero_point ", side.zero_point,
          " must be from 0 to ", highest, " for ", side.dtype);
}

int64_t requantised(int64_t q, const Quantisation& from, const Quantisation& to) {
  if (from.scale == to.scale) return std::clamp(q - from.zero_point + to.zero_point, to.lowest(), to.highest());
  const float t = float(q - from.zero_point) * from.scale * (1 / to.scale);
  const auto highest = double(std::min(to.highest(), Relayout::kHighestRescaled));
  return int64_t(std::clamp(std::round(double(t)) + to.zero_point, double(to.lowest()), highest));
}

/// A stored tensor, element by element.
class Elements {
 public:
  Elements(const Tensor& stored, DType dtype)
      : tensor_(stored), dtype_(dtype), in_cell_(bit_width(dtype) == 4 ? 2 : 1) {}

  Shape shape() const { return tensor_.shape.with(tensor_.shape.rank() - 1, tensor_.shape.back() * in_cell_); }
  int64_t get(const Shape& at) const { return cell(at).integer(at.back() % in_cell_); }
  void set(const Shape& at, int64_t value) const { cell(at).set_integer(at.back() % in_cell_, value); }

 private:
  Tensor cell(const Shape& at) const {
    const int64_t offset = offset_of(at.with(at.rank() - 1, at.back() / in_cell_), tensor_.strides);
    return {{{dtype_, {in_cell_}}, {1}}, tensor_.as<char>() + offset * byte_size(tensor_.dtype)};
  }

  const Tensor& tensor_;
  DType dtype_;
  int64_t in_cell_;
};

}  // namespace

Shape Relayout::stored_shape(bool blocked, int64_t image_count) const {
  const auto stored = [&](int64_t count) { return bit_width(from.dtype) == 4 ? ceil_div(count, 2) : count; };
  if (!blocked) return {image_count, shape[1], shape[2], stored(shape[3])};
  if (block == 0) return {image_count, shape[2], shape[3], stored(shape[1])};
  return {image_count, groups * ceil_div(shape[1] / groups, block), shape[2], shape[3], stored(block)};
}

Types Relayout::infer(InputTypes in) const {
  const int bits = bit_width(from.dtype);
  require(bits == bit_width(to.dtype), "the types ", from.dtype, " and ", to.dtype, " differ in width");
  require(block * bits % 32 == 0, "blocks of ", block, " cannot hold ", from.dtype);
  require(groups > 0 && shape[1] % groups == 0 && (block != 0 || groups == 1), "groups is ", groups,
          ", but must divide the ", shape[1], " channels, and be 1 for nhwc");
  require(images >= shape[0], "the result's batch of ", images, " is less than the source's ", shape[0]);
  validate(from, "src");
  validate(to, "dst");
  TensorType expected{from.storage(), stored_shape(!to_blocks, shape[0])};
  const int64_t blocks = in[0].shape[1];
  if (!to_blocks && block != 0 && blocks % groups == 0) expected.shape[1] = std::max(expected.shape[1], blocks);
  require(in[0] == expected, "x is ", in[0], ", but ", from.dtype, " pictures of ", shape, " are stored as ", expected);
  return {{to.storage(), stored_shape(to_blocks, images)}};
}

void Relayout::reference(const Tensors& in, const Tensors& out) const {
  const Elements source(in[0], from.dtype);
  const Elements target(out[0], to.dtype);
  const int64_t group_blocks = (to_blocks ? out[0] : in[0]).shape[1] / groups;
  for_each_index(target.shape(), [&](const Shape& at) { target.set(at, to.zero_point); });
  for_each_index(shape, [&](const Shape& planar) {
    const int64_t group = planar[1] / (shape[1] / groups);
    const int64_t channel = planar[1] % (shape[1] / groups);
    const Shape blocked =
        block == 0 ? planar.permuted({0, 2, 3, 1})
                   : Shape{planar[0], group * group_blocks + channel / block, planar[2], planar[3], channel % block};
    target.set(to_blocks ? blocked : planar, requantised(source.get(to_blocks ? planar : blocked), from, to));
  });
}

}  // namespace convlite::ops
