// The normalisations.
#include "formats/onnx/operators/table.hpp"
#include "ops/norm.hpp"
#include "ops/spatial.hpp"

namespace convlite::onnx {
namespace {

ops::LayerNorm read_norm(NodeSpec& node, bool centred = true, double epsilon = 1e-5) {
  node.ignore({"stash_type"});  // Statistics are always kept in float32 or wider.
  return {float(node.real("epsilon", epsilon)), centred};
}

/// Normalises over all axes from `axis` on. Scale and bias broadcast against the input, and the bias is optional.
Expr normalise(const ops::LayerNorm& norm, Expr x, int axis, Expr scale, Expr bias) {
  const Shape inner = x.shape().sub(axis, x.rank());
  const Expr rows = x.merge(axis, x.rank());
  if (scale.rank() <= inner.rank() && (!bias || bias.rank() <= inner.rank())) {
    return make(norm, {rows, scale.expand(inner).flatten(), bias ? bias.expand(inner).flatten() : bias})
        .reshape(x.shape());
  }
  const Expr y = make(norm, {rows}).reshape(x.shape()) * scale.cast(x.dtype()).expand(x.shape());
  return bias ? y + bias.cast(x.dtype()).expand(x.shape()) : y;
}

Expr variance_of(Expr centred, const Shape& axes) { return (centred * centred).reduce(Reduction::Mean, axes); }

Formula layer_norm(NodeSpec& node) {
  const int64_t number = node.integer("axis", -1);
  const DType stash = node.dtype("stash_type").value_or(DType::F32);
  return [=, norm = read_norm(node), wants_statistics = node.output_count > 1](const Operands& in) -> Results {
    const int axis = in[0].axis(number);
    const Expr y = normalise(norm, in[0], axis, in[1], in[2]);
    if (!wants_statistics) return y;
    const Expr x = in[0].widened();
    const Expr mean = x.reduce(Reduction::Mean, axes_from(axis, x.rank()));
    const Expr deviation = raised(variance_of(x - mean, axes_from(axis, x.rank())) + norm.epsilon, 0.5);
    return {y, mean.cast(stash), (1 / deviation).cast(stash)};
  };
}

Formula rms_norm(NodeSpec& node) {
  return [norm = read_norm(node, false), axis = node.integer("axis", -1)](const Operands& in) {
    return normalise(norm, in[0], in[0].axis(axis), in[1], {}).cast(in[1].dtype());
  };
}

/// The inputs are x, the skip, the scale, a shift if it is centred, and a bias for the sum.
template <bool kCentred>
Formula skip_layer_norm(NodeSpec& node) {
  return [norm = read_norm(node, kCentred, 1e-12)](const Operands& in) -> Results {
    const Expr bias = in[kCentred ? 4 : 3];
    const Expr sum = (bias ? in[0] + bias : in[0]) + in[1];
    return {normalise(norm, sum, sum.axis(-1), in[2], kCentred ? in[3] : Expr{}), {}, {}, sum};
  };
}

/// Scale and bias have one value for each channel, or for each group.
Expr normalise_groups(const ops::LayerNorm& norm, Expr x, int64_t groups, Expr scale, Expr bias) {
  require(groups > 0 && x.size(1) % groups == 0, groups, " groups do not divide the channels of ", x.shape());
  const int64_t width = x.size(1) / groups;
  const auto per_channel = [&](Expr vector) {
    if (vector.count() == groups) vector = vector.along(0, 2).expand({groups, width});
    return vector.reshape({x.size(1)}).cast(x.dtype()).along(1, x.rank());
  };
  const Expr y = make(norm, {x.split(1, {groups, width}).merge(2, x.rank() + 1)});
  return y.reshape(x.shape()) * per_channel(scale) + per_channel(bias);
}

Formula group_norm(NodeSpec& node) {
  return [norm = read_norm(node), groups = node.integer("num_groups")](const Operands& in) {
    return normalise_groups(norm, in[0], groups, in[1], in[2]);
  };
}

Formula fused_group_norm(NodeSpec& node) {
  const int channels = node.flag("channels_last", true) ? -1 : 1;
  const bool has_silu = node.flag("activation");
  return [=, norm = read_norm(node), groups = node.integer("groups")](const Operands& in) {
    const Expr y = normalise_groups(norm, in[0].move_axis(channels, 1), groups, in[1], in[2]);
    return (has_silu ? y.apply(Function::Silu) : y).move_axis(1, channels);
  };
}

Formula instance_norm(NodeSpec& node) {
  return [norm = read_norm(node)](const Operands& in) {
    return normalise_groups(norm, in[0], in[0].size(1), in[1], in[2]);
  };
}

Formula batch_norm(NodeSpec& node) {
  node.ignore({"momentum", "is_test"});
  node.only("training_mode", 0);
  if (node.output_count > 1) fail(ErrorCode::Unsupported, "training mode is not supported");
  const bool per_element = !node.flag("spatial", true);
  return [=, epsilon = node.real("epsilon", 1e-5)](const Operands& in) {
    const bool flattens = in[0].rank() == 1 || (per_element && in[1].rank() > 1);
    const Expr x = flattens ? in[0].merge(1, in[0].rank()) : in[0];
    const Value y =
        build::batch_norm(in.graph, x.value(), in[1].value(), in[2].value(), in[3].value(), in[4].value(), epsilon);
    return Expr(in.graph, y).reshape(in[0].shape());
  };
}

Formula lp_norm(NodeSpec& node) {
  const auto p = double(node.integer("p", 2));
  return [=, axis = node.integer("axis", -1)](const Operands& in) {
    const Expr x = in[0].widened();
    const Expr norm = raised(raised(x.apply(Function::Abs), p).reduce(Reduction::Sum, {x.axis(axis)}), 1 / p);
    return (x / select(equal(norm, 0), 1, norm)).cast(in[0].dtype());
  };
}

Formula mean_variance_norm(NodeSpec& node) {
  const Integers listed = node.has("axes") ? node.integers("axes") : Integers{0, 2, 3};
  return [=, epsilon = node.real("epsilon", 1e-9)](const Operands& in) {
    const Expr x = in[0].widened();
    const Shape axes = listed.empty() ? axes_from(0, x.rank()) : x.axes(listed);
    const Expr centred = x - x.reduce(Reduction::Mean, axes);
    return (centred / (raised(variance_of(centred, axes), 0.5) + epsilon)).cast(in[0].dtype());
  };
}

Formula local_response_norm(NodeSpec& node) {
  const int64_t size = bounded(node.integer("size"));
  const double alpha = node.real("alpha", 1e-4);
  const double beta = node.real("beta", 0.75);
  const double bias = node.real("bias", 1);
  return [=](const Operands& in) {
    const Expr x = in[0].widened();
    const ops::Pool neighbours{ops::Pool::Kind::AverageWithPadding, {{size, 1, 1, (size - 1) / 2, size / 2}, {}}};
    // The pixels take the channels' part, of which kernels pool many at once.
    const Expr squares = (x * x).merge(2, x.rank()).move_axis(1, 2).unsqueeze(3);
    const Expr mean = make(neighbours, {squares}).move_axis(1, 2).reshape(x.shape());
    return (x / raised(mean * alpha + bias, beta)).cast(in[0].dtype());
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"BatchNormalization", 5, batch_norm},
    {"GroupNormalization", 3, group_norm},
    {"InstanceNormalization", 3, instance_norm},
    {"LRN", 1, local_response_norm},
    {"LayerNormalization", 3, layer_norm},
    {"LpNormalization", 1, lp_norm},
    {"MeanVarianceNormalization", 1, mean_variance_norm},
    {"RMSNormalization", 2, rms_norm},
    {"SimplifiedLayerNormalization", 2, rms_norm},
    {"com.microsoft.GroupNorm", 3, fused_group_norm},
    {"com.microsoft.SkipLayerNormalization", 5, skip_layer_norm<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 4, skip_layer_norm<false>},
});

}  // namespace

Rows norm_rows() { return kRows; }

}  // namespace convlite::onnx
