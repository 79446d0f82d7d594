#include "sketch.hpp"

#include "ops/integer.hpp"

namespace convlite::test {

Sketch::Sketch(Trial& trial, DType type, bool quantised, int64_t largest, uint64_t seed)
    : Maker(trial.graph, type, uint32_t(seed)),
      dice(seed),
      is_quantised(quantised),
      trial_(trial),
      largest_(largest),
      room_(dice.one_in(25) ? 12 : 1) {
  const DType usual = dice.pick({DType::U8, DType::I8});
  for (int count = dice.pick({1, 2, 4}); count > 0; --count) {
    const auto zero = int32_t(dice.pick<int64_t>({0, 128, dice.between(60, 200), dice.between(60, 200)}));
    const ops::Quantisation unsigned_grid{DType::U8, float(dice.real(0.015, 0.04)), zero};
    grids_.push_back(unsigned_grid.in(misses() ? dice.pick({DType::U8, DType::I8}) : usual));
  }
}

Value Sketch::input(const Tensor& values, Memory /*memory*/) {
  Dice own(dice.seed());
  Tensor tensor = placed(values, Placement::any(values.shape.rank(), own));
  if (values.shape.rank() > 0 && own.one_in(24)) tensor.strides[own.below(values.shape.rank())] = 0;
  trial_.inputs.push_back(tensor);
  return graph.add_input(values);
}

int64_t Sketch::batch() { return capped(dice.one_in(50) ? 0 : dice.pick({1, 1, 1, 2, 2, 3})); }

int64_t Sketch::channels() {
  const int64_t few = dice.between(1, 12);
  const int64_t edge = dice.pick({8, 8, 16, 16, 16, 24, 32, 32, 40, 48, 64, 64, 96, 128});
  const int64_t size = dice.pick({few, few, edge, edge, edge, edge, edge - 1, edge + 1});
  const int64_t more = dice.pick({0, 0, 0, 64, 128, 256});
  return capped(dice.one_in(100) ? 0 : room_ > 1 ? size + more : size);
}

int64_t Sketch::side() {
  const int64_t small = dice.between(2, 9);
  const int64_t edge = dice.pick({8, 12, 16, 16, 32, 64}) + dice.between(-1, 1);
  const int64_t usual = room_ > 1 ? edge + small : small;
  const int64_t size = dice.pick<int64_t>({1, small, usual, usual, usual, edge, edge});
  return capped(dice.one_in(100) ? 0 : size);
}

Shape Sketch::picture_shape(std::optional<int64_t> channel_count) {
  const int64_t most = most_elements() / (dice.one_in(12) ? 2 : 10);
  Shape shape{batch(), channel_count.value_or(channels()), side(), side()};
  while (shape.count() > most && shape[2] * shape[3] > 1) {
    int64_t& longer = shape[shape[2] > shape[3] ? 2 : 3];
    longer = ceil_div(longer, 2);
  }
  return shape;
}

Expr Sketch::variable(const Shape& shape, std::optional<DType> type) {
  using Range = std::pair<double, double>;
  const Range unusual = dice.pick<Range>({{0, 2}, {20, 22}, {-30, 30}, {-1e-3, 1e-3}});
  const auto [low, high] = misses(16) ? unusual : Range{-2, 2};
  return {graph, input(random({type.value_or(dtype), shape}, low, high), Memory::RowMajor)};
}

Expr Sketch::fixed(Expr like, const Shape& shape, double low, double high) {
  return fixed(random({like.dtype(), shape}, low, high));
}

Expr Sketch::earlier(const std::function<bool(Expr)>& suits) {
  Values values = graph.inputs();
  for (const Node& node : graph.nodes()) {
    if (node.op.as<ops::DequantiseConstant>() == nullptr) values.push_back(node.outputs[0]);
  }
  std::erase_if(values, [&](Value value) {
    return !is_float(graph.dtype(value)) || graph.dtype(value) == DType::F64 || !suits({graph, value});
  });
  const uint64_t choice = dice.seed();
  return values.empty() ? Expr{} : Expr(graph, values[choice % values.size()]);
}

Expr Sketch::partner(Expr x) {
  const Expr twin = earlier(
      [&](Expr other) { return graph.type(other.value()) == graph.type(x.value()) && other.value() != x.value(); });
  if (dice.one_in(2) && twin) return twin;
  Shape shape = x.shape();
  if (dice.one_in(2)) {
    for (int64_t& size : shape) size = dice.one_in(2) ? 1 : size;
    shape = shape.sub(dice.one_in(3) ? int(dice.between(0, x.rank())) : 0, x.rank());
  }
  return dice.one_in(3) ? fixed(x, shape) : rounded(variable(shape, x.dtype()));
}

Expr Sketch::rounded(Expr x, std::optional<ops::Quantisation> onto) {
  if (!is_quantised || x.dtype() != DType::F32) return x;
  const Node* producer = graph.producer(x.value());
  const bool is_on_grid = producer != nullptr && producer->op.as<ops::Dequantise>() != nullptr;
  if (is_on_grid != misses(16)) return x;
  if (!onto) onto = grid();
  return build::make(ops::Dequantise{*onto}, {build::make(ops::Quantise{*onto}, {x})});
}

Expr Sketch::weights(Expr x, const Shape& shape, int axis, int64_t terms) {
  const double bound = 1.7 / std::sqrt(double(std::max<int64_t>(terms, 1)));
  if (is_quantised && x.dtype() == DType::F32 && !misses(16)) return byte_weights(shape, axis, bound);
  const Tensor values = random({x.dtype(), shape}, -bound, bound);
  return misses(12) ? Expr(graph, input(values, Memory::RowMajor)) : fixed(values);
}

Expr Sketch::byte_weights(const Shape& shape, int axis, double bound) {
  const DType type = dice.one_in(5) ? DType::U8 : DType::I8;
  const double middle = type == DType::U8 ? 128 : 0;
  if (misses(24)) axis = dice.below(shape.rank());
  const int64_t count = dice.one_in(4) ? 1 : shape[axis];
  const auto spread = [&](Expr vector) { return vector.along(axis, shape.rank()).expand(shape); };
  const Expr scales = fixed(random({DType::F32, {count}}, bound / 200, bound / 100));
  const double offset = misses() ? 20 : 0;
  const Expr zeros = fixed(random({DType::I32, {count}}, middle - offset, middle + offset)).cast(DType::F32);
  const double reach = dice.pick({100, 128});
  const Expr integers = fixed(random({type, shape}, middle - reach, middle + reach));
  return build::make(ops::DequantiseConstant{}, {integers, spread(scales), spread(zeros)});
}

void Sketch::afford(int64_t multiplies) const { require(multiplies <= 1'200'000 * room_, "the layer is too large"); }

}  // namespace convlite::test
