#include "cuda/gradients/cells.hpp"

#include <cmath>

#include "graph/expr.hpp"
#include "graph/layout.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"
#include "ops/gradients.hpp"

namespace convlite::cuda {
namespace {

using build::Expr;
using build::make;
using ops::Conv;

/// The most in one picture, so that the kernel can count them in 31 bits.
constexpr int64_t kMostElements = int64_t{1} << 30;
constexpr int64_t kVectorChannels = 8;
constexpr int64_t kRowChannels = 64;

bool fits(const Shape& shape) { return shape.count() > 0 && shape.count() / shape[0] <= kMostElements; }

/// A layer, seen on cells.
class CellLayer {
 public:
  /// The shapes are those of the plain convolution's input and result.
  CellLayer(const ops::Window& window, const Shape& pictures, const Shape& results)
      : window_(window),
        pictures_(pictures),
        filters_{results[1], pictures[1], window.y.size, window.x.size},
        dense_{{ceil_div(window.y.size, window.y.stride)}, {ceil_div(window.x.size, window.x.stride)}},
        cells_{pictures[0], round_up(pictures[1] * window.y.stride * window.x.stride, kVectorChannels),
               results[2] + dense_.y.size - 1, results[3] + dense_.x.size - 1},
        cell_filters_{results[1], cells_[1], dense_.y.size, dense_.x.size} {}

  bool is_possible() const {
    const auto suits = [](const ops::WindowAxis& axis) { return axis.dilation == 1 && axis.stride <= axis.size; };
    return suits(window_.y) && suits(window_.x) && window_.y.stride * window_.x.stride > 1 && fits(pictures_) &&
           fits(cells_) && fits(cell_filters_);
  }
  bool has_few_channels() const { return cells_[1] <= kRowChannels; }
  const ops::Window& dense_window() const { return dense_; }

  Expr cells_of(Expr pictures) const { return make(move(true, true, cells_), {pictures}); }
  Cells scattering() const { return move(false, true, pictures_); }
  Expr cell_filters_of(Expr filters) const { return make(move(true, false, cell_filters_), {filters}); }
  Expr filters_of(Expr cell_filters) const { return make(move(false, false, filters_), {cell_filters}); }
  /// An optional vector over the pictures' channels, for those of the cells.
  Expr repeated(Expr vector) const {
    if (!vector) return vector;
    vector = vector.expand({window_.y.stride * window_.x.stride, pictures_[1]}).flatten();
    return vector.pad(0, 0, cells_[1] - vector.count());
  }

 private:
  Cells move(bool gathers, bool is_padded, const Shape& result) const {
    return {gathers,
            window_.y.stride,
            window_.x.stride,
            is_padded ? window_.y.pad_begin : 0,
            is_padded ? window_.x.pad_begin : 0,
            result};
  }

  ops::Window window_;
  Shape pictures_;
  Shape filters_;
  ops::Window dense_;
  Shape cells_;
  Shape cell_filters_;
};

bool is_kind(const Graph& graph, const Node& node, Conv::Kind kind) {
  const Conv* conv = node.op.as<Conv>();
  return conv != nullptr && conv->kind == kind && graph.dtype(node.inputs[ops::kInput]) != DType::F64 &&
         graph.dtype(node.inputs[ops::kWeight]) != DType::F64;
}

bool is_linear(const Conv& conv) {
  return conv.epilogue.activation.is_identity() && conv.epilogue.after_residual.is_identity();
}

/// Whether the taps fill whole cells, so that no zeros are added.
bool fills_cells(const ops::Window& window) {
  const auto fills = [](const ops::WindowAxis& axis) {
    return axis.stride == 1 || (axis.size % axis.stride == 0 && axis.dilation == 1);
  };
  return fills(window.y) && fills(window.x);
}

/// The result of `conv` on `inputs`, from a `draft` that `scattering` makes into pictures.
Value looked_over(Graph& graph, Cells scattering, Value draft, const Conv& conv, Values inputs) {
  scattering.drafted = conv;
  inputs.insert(inputs.begin(), draft);
  return graph.add(scattering, inputs);
}

Cells copying(const Shape& pictures) { return {.gathers = false, .result = pictures}; }

}  // namespace

void Cells::reference(const Tensors& in, const Tensors& out) const {
  const Shape& pictures = (gathers ? in : out)[0].shape;
  const Shape& cells = (gathers ? out : in)[0].shape;
  for_each_index(result, [&](const Shape& at) { out[0].set_real(at, 0); });
  for_each_index(cells.with(1, height * width * pictures[1]), [&](const Shape& cell) {
    const int64_t inner = cell[1] / pictures[1];
    const Shape pixel{cell[0], cell[1] % pictures[1], cell[2] * height + inner / width - top,
                      cell[3] * width + inner % width - left};
    if (std::min(pixel[2], pixel[3]) < 0 || pixel[2] >= pictures[2] || pixel[3] >= pictures[3]) return;
    out[0].set_real(gathers ? cell : pixel, in[0].real(gathers ? pixel : cell));
  });
  if (!drafted) return;
  std::vector<Tensor> operands;
  for (int i = kConvInputs; i < in.size(); ++i) operands.push_back(in[i]);
  const Tensor plain = evaluate(*drafted, operands)[0];
  for_each_index(result, [&](const Shape& at) {
    if (std::isnan(out[0].real(at))) out[0].set_real(at, plain.real(at));
  });
}

Graph convolve_cells(const Graph& source) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    // Up to this many taps, the kernels that read the pictures themselves are as fast.
    constexpr int64_t kMostDirectTaps = 49;
    Graph& graph = rewriter.target;
    if (const auto* gradient = node.op.as<ops::FilterGradient>()) {
      const CellLayer layer(gradient->window, graph.shape(inputs[0]), graph.shape(inputs[1]));
      if (gradient->groups > 1 || graph.dtype(inputs[0]) == DType::F64 || !layer.is_possible() ||
          !layer.has_few_channels())
        return {};
      const ops::FilterGradient dense{layer.dense_window(), 1, gradient->scale};
      return {layer.filters_of(make(dense, {layer.cells_of({graph, inputs[0]}), {graph, inputs[1]}})).value()};
    }
    if (!is_kind(source, node, Conv::Kind::Plain)) return {};
    const Conv& conv = *node.op.as<Conv>();
    const Shape& result = source.shape(node.outputs[0]);
    const CellLayer layer(conv.window, graph.shape(inputs[ops::kInput]), result);
    const bool looks_again = !fills_cells(conv.window) && graph.constant(inputs[ops::kWeight]) == nullptr;
    if (conv.groups > 1 || conv.window.taps() <= kMostDirectTaps || !layer.is_possible() || !layer.has_few_channels() ||
        (looks_again && !(is_linear(conv) && fits(result))))
      return {};
    Conv dense = conv;
    dense.window = layer.dense_window();
    Values cell_inputs = inputs;
    cell_inputs[ops::kInput] = layer.cells_of({graph, inputs[ops::kInput]}).value();
    cell_inputs[ops::kWeight] = layer.cell_filters_of({graph, inputs[ops::kWeight]}).value();
    const Value draft = graph.add(dense, cell_inputs);
    return {looks_again ? looked_over(graph, copying(result), draft, conv, inputs) : draft};
  });
}

Graph transpose_cells(const Graph& source, const passes::Accepts& has_kernel) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    if (!is_kind(source, node, Conv::Kind::Transposed) || source.constant(node.inputs[ops::kWeight]) != nullptr)
      return {};
    Graph& graph = rewriter.target;
    const Conv& conv = *node.op.as<Conv>();
    const Shape& result = source.shape(node.outputs[0]);
    const auto input = [&](int index) { return Expr(graph, optional_at(inputs, index)); };
    const CellLayer layer(conv.window, result, input(ops::kInput).shape());
    // Pixels that no window reaches come out as zeros, which is all that they get only from a bare product.
    const bool suits_cells = conv.groups == 1 && !input(ops::kBias) && !input(ops::kResidual) && layer.is_possible();
    if (!is_linear(conv) || (!(suits_cells && layer.has_few_channels()) && has_kernel(problem_of(source, node))))
      return {};
    if (!suits_cells) {
      // The shared pass fills filters up in the same way.
      if (fills_cells(conv.window) || !fits(result)) return {};
      return {looked_over(graph, copying(result), graph.add(conv, inputs), conv, inputs)};
    }
    const Expr cells =
        make(Conv{Conv::Kind::Transposed, layer.dense_window()},
             {input(ops::kInput), layer.cell_filters_of(input(ops::kWeight)), {}, layer.repeated(input(ops::kScale))});
    return {looked_over(graph, layer.scattering(), cells.value(), conv, inputs)};
  });
}

}  // namespace convlite::cuda
