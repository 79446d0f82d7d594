// Convolutions: plain, transposed and deformable.
#include "formats/onnx/operators/activations.hpp"
#include "formats/onnx/operators/windows.hpp"
#include "ops/conv.hpp"

namespace convlite::onnx {
namespace {

using Kind = ops::Conv::Kind;

Shape kernel_of(Expr weight) {
  require(weight.rank() >= 3, "weight ", weight.shape(), " must have at least 3 axes");
  if (weight.rank() > 5) fail(ErrorCode::Unsupported, "convolutions in more than three dimensions are not supported");
  return weight.shape().sub(2, weight.rank());
}

Expr convolve(Kind kind, const WindowAxes& axes, int64_t groups, Expr x, Expr weight, Expr bias);

/// The depth taps become input channels, and the output's depth becomes part of the batch.
Expr convolve_volume(Kind kind, const WindowAxes& axes, int64_t groups, Expr x, Expr weight, Expr bias) {
  ops::WindowAxis depth = axes[0];
  if (kind == Kind::Transposed) {
    // Along the depth it is a plain convolution, with flipped taps, over the input spread out by zeros.
    x = x.unsqueeze(3).pad(3, 0, depth.stride - 1).merge(2, 4).pad(2, 0, 1 - depth.stride);
    depth = {depth.size, 1, depth.dilation, depth.span() - 1 - depth.pad_begin, depth.span() - 1 - depth.pad_end};
    weight = weight.flip(2).move_axis(2, 1).merge(0, 2);
  } else {
    weight = weight.merge(1, 3);
  }
  const int64_t planes = depth.output_size(x.size(2));
  const Expr pictures = window_taps(x, 2, depth, planes, 0).move_axis(3, 1).merge(2, 4).merge(0, 2);
  return convolve(kind, {axes[1], axes[2]}, groups, pictures, weight, bias)
      .split(0, {x.size(0), planes})
      .move_axis(1, 2);
}

Expr convolve(Kind kind, const WindowAxes& axes, int64_t groups, Expr x, Expr weight, Expr bias) {
  if (axes.size() == 3) return convolve_volume(kind, axes, groups, x, weight, bias);
  if (axes.size() == 1)
    return convolve(kind, {{}, axes[0]}, groups, x.unsqueeze(2), weight.unsqueeze(2), bias).split(2, {});
  return make(ops::Conv{kind, {axes[0], axes[1]}, groups}, {x, weight, bias});
}

Formula conv(NodeSpec& node) {
  return [convolution = import_convolution(node)](const Operands& in) { return convolution(in[0], in[1], in[2]); };
}

Formula fused_conv(NodeSpec& node) {
  const std::vector<double> parameters = node.reals("activation_params");
  const Activation activation = named_activation(node.string("activation", "Identity"), parameters);
  return [=, convolution = import_convolution(node)](const Operands& in) {
    const Expr y = convolution(in[0], in[1], in[2]);
    return activation(in[3] ? y + in[3] : y);
  };
}

/// The weight's channels come last too.
Formula channels_last_conv(NodeSpec& node) {
  return [convolution = import_convolution(node)](const Operands& in) {
    return convolution(in[0].move_axis(-1, 1), in[1].move_axis(-1, 1), in[2]).move_axis(1, -1);
  };
}

Formula conv_transpose(NodeSpec& node) {
  const WindowSpec spec(node);
  const int64_t groups = node.integer("group", 1);
  const Shape extra(node.integers("output_padding"));
  const Shape wanted(node.integers("output_shape"));
  return [=](const Operands& in) {
    WindowAxes axes = spec.listed(kernel_of(in[1]));
    const int rank = int(axes.size());
    const Expr x = in[0].with_rank(rank + 2, "input");
    require(extra.rank() == 0 || extra.rank() == rank, "output_padding ", extra, " must have ", rank, " entries");
    require(wanted.rank() == 0 || wanted.rank() >= rank, "output_shape ", wanted, " must have ", rank, " entries");
    for (int i = 0; i < rank; ++i) {
      ops::WindowAxis& axis = axes[i];
      const int64_t input = bounded(x.size(i + 2));
      const int64_t added = extra.rank() > 0 ? bounded(extra[i]) : 0;
      if (wanted.rank() > 0 || spec.pads_to_same()) {
        const int64_t size = wanted.rank() > 0 ? bounded(wanted[wanted.rank() - rank + i]) : input * axis.stride;
        const int64_t total = (input - 1) * axis.stride + axis.span() + added - size;
        spec.share_padding(axis, std::max<int64_t>(total, 0));
        axis.pad_end += std::min<int64_t>(total, 0);
      }
      axis.pad_end -= added;
      axis.validate();
    }
    return convolve(Kind::Transposed, axes, groups, x, in[1], in[2]);
  };
}

struct Deformation {
  WindowSpec spec;
  int64_t groups;
  int64_t offset_groups;

  Expr operator()(Expr x, Expr weight, Expr bias, Expr offset, Expr mask) const {
    const WindowAxes axes = spec.over(x, kernel_of(weight));
    if (axes.size() != 2) fail(ErrorCode::Unsupported, "only two-dimensional deformable convolution is supported");
    const ops::Window window{axes[0], axes[1]};
    require(offset.size(1) / (2 * window.taps()) == offset_groups, "offset ", offset.shape(), " does not have ",
            offset_groups, " groups of ", 2 * window.taps(), " channels");
    return make(ops::Conv{Kind::Deformable, window, groups}, {x, weight, bias, {}, {}, offset, mask});
  }
};

Formula deform_conv(NodeSpec& node) {
  const Deformation deform{WindowSpec(node), node.integer("group", 1), node.integer("offset_group", 1)};
  return [=](const Operands& in) { return deform(in[0], in[1], in[3], in[2], in[4]); };
}

/// MMCV's and MMDeploy's operators take the input, the offsets, the mask if they are modulated, the weight and a bias.
template <bool kModulated>
Formula mmcv_deform_conv(NodeSpec& node) {
  node.ignore({"bias", "im2col_step"});
  Deformation deform{WindowSpec(node), node.integer(node.has("group") ? "group" : "groups", 1),
                     node.integer(node.has("deformable_group") ? "deformable_group" : "deform_groups", 1)};
  deform.spec.strides = node.integers("stride");
  deform.spec.dilations = node.integers("dilation");
  const Integers padding = node.integers("padding");
  deform.spec.pads = padding;
  deform.spec.pads.insert(deform.spec.pads.end(), padding.begin(), padding.end());
  return [=](const Operands& in) {
    return kModulated ? deform(in[0], in[3], in[4], in[1], in[2]) : deform(in[0], in[2], in[3], in[1], {});
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"Conv", 3, conv},
    {"ConvTranspose", 3, conv_transpose},
    {"DeformConv", 5, deform_conv},
    {"com.microsoft.FusedConv", 4, fused_conv},
    {"com.microsoft.NhwcConv", 3, channels_last_conv},
    {"mmcv.MMCVDeformConv2d", 4, mmcv_deform_conv<false>},
    {"mmcv.MMCVModulatedDeformConv2d", 5, mmcv_deform_conv<true>},
    {"mmdeploy.MMCVDeformConv2d", 4, mmcv_deform_conv<false>},
    {"mmdeploy.MMCVModulatedDeformConv2d", 5, mmcv_deform_conv<true>},
});

}  // namespace

Convolution import_convolution(NodeSpec& node) {
  return [spec = WindowSpec(node), groups = node.integer("group", 1)](Expr x, Expr weight, Expr bias) {
    return convolve(Kind::Plain, spec.over(x, kernel_of(weight)), groups, x, weight, bias);
  };
}

Rows convolution_rows() { return kRows; }

}  // namespace convlite::onnx
