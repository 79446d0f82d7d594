// The sections that compute.
#include "formats/darknet/sections.hpp"
#include "graph/build.hpp"
#include "graph/reorg.hpp"
#include "ops/conv.hpp"
#include "ops/spatial.hpp"

namespace convlite::darknet {
namespace {

using Kind = ops::Binary::Kind;

constexpr double kBatchNormEpsilon = 1e-5;

ops::Function read_activation(Section& section, std::string_view fallback) {
  using enum ops::Function::Kind;
  const std::string name = section.word("activation", fallback);
  if (name == "linear") return {Identity};
  if (name == "leaky") return {LeakyRelu, 0.1F};
  if (name == "logistic") return {Sigmoid};
  if (name == "mish") return {Mish};
  if (name == "relu") return {Relu};
  if (name == "relu6") return {Clip, 0, 6};
  if (name == "swish") return {Silu};
  if (name == "tanh") return {Tanh};
  fail(ErrorCode::Unsupported, "activation \"", name, "\" is not supported");
}

/// The inputs of a layer with weights. The last three are there with batch norm only.
enum Weighted : size_t { kImage, kWeights, kBias, kScale, kMean, kVariance };

void take_batch_norm(Assembly& net, Section& section, std::vector<Slot>& inputs) {
  if (!section.flag("batch_normalize")) return;
  for (int i = 0; i < 3; ++i) inputs.push_back(net.take_weights(net.shape(inputs[kBias])));
}

Values normalise_and_activate(Graph& graph, Value sums, const Values& in, const ops::Function& activation) {
  const Value shifted =
      in.size() > kScale
          ? build::batch_norm(graph, sums, in[kScale], in[kBias], in[kMean], in[kVariance], kBatchNormEpsilon)
          : build::binary(graph, Kind::Add, sums, build::per_channel(graph, in[kBias], graph.shape(sums).rank()));
  return {build::unary(graph, activation, shifted)};
}

ops::Window with_strides(Section& section, const ops::WindowAxis& axis) {
  ops::Window window{axis, axis};
  window.y.stride = section.integer("stride_y", axis.stride);
  window.x.stride = section.integer("stride_x", axis.stride);
  return window;
}

Slot read_convolutional(Assembly& net, Section& section) {
  const int64_t filters = section.integer("filters", 1);
  const int64_t groups = section.integer("groups", 1);
  const int64_t given_padding = section.integer("padding", 0, 0);
  ops::WindowAxis axis{section.integer("size", 1), section.integer("stride", 1), section.integer("dilation", 1)};
  const int64_t padding = section.flag("pad") ? axis.size / 2 : given_padding;
  if (axis.size == 1) axis.dilation = 1;
  // Darknet dilates the padding, but sizes the output as if nothing were dilated.
  axis.pad_begin = padding * axis.dilation;
  axis.pad_end = 2 * padding - axis.size + axis.span() - axis.pad_begin;
  const ops::Conv conv{.window = with_strides(section, axis), .groups = groups};

  const Slot image = net.as_image(net.previous());
  std::vector<Slot> inputs{image, kNoSlot, net.take_weights({filters})};
  take_batch_norm(net, section, inputs);
  inputs[kWeights] = net.take_weights({filters, net.shape(image)[1] / groups, axis.size, axis.size});
  return net.add(inputs, [conv, activation = read_activation(section, "logistic")](Graph& graph, const Values& in) {
    return normalise_and_activate(graph, graph.add(conv, {in[kImage], in[kWeights]}), in, activation);
  });
}

Slot read_connected(Assembly& net, Section& section) {
  const int64_t outputs = section.integer("output", 1);
  const int64_t features = net.shape(net.previous()).count();
  const bool transposed = net.has_transposed_matrices();
  std::vector<Slot> inputs{net.previous(), kNoSlot, net.take_weights({outputs})};
  inputs[kWeights] = net.take_weights(transposed ? Shape{features, outputs} : Shape{outputs, features});
  take_batch_norm(net, section, inputs);
  return net.add(inputs, [=, activation = read_activation(section, "logistic")](Graph& graph, const Values& in) {
    const Value rows = build::reshape(graph, in[kImage], {graph.shape(in[kImage])[0], features});
    const Value matrix = transposed ? in[kWeights] : build::transpose(graph, in[kWeights], {1, 0});
    return normalise_and_activate(graph, build::matmul(graph, rows, matrix), in, activation);
  });
}

Slot read_local(Assembly& net, Section& section) {
  const int64_t filters = section.integer("filters", 1);
  const int64_t size = section.integer("size", 1);
  const int64_t pad = section.integer("pad", 0, 0);
  if (pad != 0 && (pad != 1 || size != 3)) fail(ErrorCode::Unsupported, "pad must be 0, or 1 with size 3");
  const ops::Conv conv{ops::Conv::Kind::Local, ops::Window::square(size, section.integer("stride", 1), pad)};
  const Slot image = net.as_image(net.previous());
  const Shape input = net.shape(image);
  const int64_t height = conv.window.y.output_size(input[2]);
  const int64_t width = conv.window.x.output_size(input[3]);
  const Slot bias = net.take_weights({filters, height, width});
  const Slot weights = net.take_weights({height, width, filters, input[1], size, size});
  const ops::Function activation = read_activation(section, "logistic");
  return net.add({image, weights, bias}, [=](Graph& graph, const Values& in) -> Values {
    const Value sums = graph.add(conv, {in[kImage], in[kWeights]});
    return {build::unary(graph, activation, build::binary(graph, Kind::Add, sums, in[kBias]))};
  });
}

Slot read_maxpool(Assembly& net, Section& section) {
  const int64_t stride = section.integer("stride", 1);
  const int64_t size = section.integer("size", stride);
  const int64_t padding = section.integer("padding", size - 1, 0);
  const ops::Pool pool{.window = with_strides(section, {size, stride, 1, padding / 2, padding - padding / 2})};
  return net.add({net.as_image(net.previous())},
                 [=](Graph& graph, const Values& in) -> Values { return {graph.add(pool, in)}; });
}

Slot read_avgpool(Assembly& net, Section& /*section*/) {
  return net.add({net.as_image(net.previous())}, [](Graph& graph, const Values& in) -> Values {
    return {build::reduce(graph, ops::Reduce::Kind::Mean, in[0], {2, 3})};
  });
}

Slot read_route(Assembly& net, Section& section) {
  const int64_t groups = section.integer("groups", 1);
  const int64_t kept = section.integer("group_id", 0, 0);
  require(kept < groups, "group_id is ", kept, ", but there are ", groups, " groups");
  std::vector<Slot> inputs = net.listed(section, "layers");
  for (Slot& input : inputs) input = net.as_image(input);
  return net.add(inputs, [=](Graph& graph, Values parts) -> Values {
    for (Value& part : parts) {
      const int64_t channels = graph.shape(part)[1];
      require(channels % groups == 0, groups, " groups do not divide ", channels, " channels");
      part = build::slice(graph, part, 1, channels / groups * kept, channels / groups);
    }
    return {build::concat(graph, parts, 1)};
  });
}

/// The previous layer, then those that `from` lists.
std::vector<Slot> previous_and_listed(Assembly& net, Section& section) {
  std::vector<Slot> inputs{net.as_image(net.previous())};
  for (const Slot slot : net.listed(section, "from")) inputs.push_back(net.as_image(slot));
  return inputs;
}

/// `x` plus the channels of `addend` that it has too.
Value add_shared_channels(Graph& graph, Value x, Value addend) {
  const int64_t channels = graph.shape(x)[1];
  const int64_t shared = std::min(channels, graph.shape(addend)[1]);
  const Value sum =
      build::binary(graph, Kind::Add, build::slice(graph, x, 1, 0, shared), build::slice(graph, addend, 1, 0, shared));
  return shared == channels ? sum
                            : build::concat(graph, {sum, build::slice(graph, x, 1, shared, channels - shared)}, 1);
}

Slot read_shortcut(Assembly& net, Section& section) {
  const ops::Function activation = read_activation(section, "linear");
  return net.add(previous_and_listed(net, section), [=](Graph& graph, const Values& in) -> Values {
    Value sum = in[0];
    for (const Value addend : std::span(in).subspan(1)) {
      require(graph.shape(addend).sub(2, 4) == graph.shape(sum).sub(2, 4), "inputs ", graph.shape(sum), " and ",
              graph.shape(addend), " differ in height or width");
      sum = add_shared_channels(graph, sum, addend);
    }
    return {build::unary(graph, activation, sum)};
  });
}

/// Multiplies the listed layer by the previous one, which has size one on `shared_axes`.
Slot add_gate(Assembly& net, Section& section, const Shape& shared_axes) {
  const std::vector<Slot> inputs = previous_and_listed(net, section);
  require(inputs.size() == 2, "from must name one layer");
  Shape gate = net.shape(inputs[1]);
  for (const int64_t axis : shared_axes) gate[axis] = 1;
  require(net.shape(inputs[0]) == gate, "the previous layer is ", net.shape(inputs[0]), ", but must be ", gate);
  return net.add(inputs, [activation = read_activation(section, "linear")](Graph& graph, const Values& in) -> Values {
    return {build::unary(graph, activation, build::binary(graph, Kind::Mul, in[1], in[0]))};
  });
}

Slot read_scale_channels(Assembly& net, Section& section) {
  return add_gate(net, section, section.flag("scale_wh") ? Shape{1} : Shape{2, 3});
}

Slot read_sam(Assembly& net, Section& section) { return add_gate(net, section, {}); }

Slot read_upsample(Assembly& net, Section& section) {
  constexpr int64_t kLargestSide = 1 << 20;
  const int64_t stride = section.integer("stride", 2, INT32_MIN);
  if (stride < 1) fail(ErrorCode::Unsupported, "stride is ", stride, ", but only enlarging is supported");
  const double scale = section.real("scale", 1);
  return net.add({net.as_image(net.previous())}, [=](Graph& graph, const Values& in) -> Values {
    const auto enlarged = [&](int axis) {
      const int64_t size = graph.shape(in[0])[axis];
      require(size <= kLargestSide / stride, "the result's side exceeds ", kLargestSide);
      return build::ResampleAxis::nearest(size, size * stride);
    };
    const Value scaled = scale == 1 ? in[0] : build::binary(graph, Kind::Mul, in[0], scale);
    return {build::resample(graph, scaled, enlarged(2), enlarged(3))};
  });
}

Slot read_reorg(Assembly& net, Section& section) {
  const int64_t stride = section.integer("stride", 1);
  return net.add({net.as_image(net.previous())},
                 [=](Graph& graph, const Values& in) -> Values { return {build::reorg(graph, in[0], stride)}; });
}

Slot read_reorg3d(Assembly& net, Section& section) {
  const int64_t stride = section.integer("stride", 1);
  return net.add({net.as_image(net.previous())}, [=](Graph& graph, const Values& in) -> Values {
    const Shape x = graph.shape(in[0]);
    require(x[2] % stride == 0 && x[3] % stride == 0, "stride ", stride, " must divide the height and width of ", x);
    const Value blocks = build::reshape(graph, in[0], {x[0], x[1], x[2] / stride, stride, x[3] / stride, stride});
    return {build::reshape(graph, build::transpose(graph, blocks, {0, 3, 5, 1, 2, 4}),
                           {x[0], x[1] * stride * stride, x[2] / stride, x[3] / stride})};
  });
}

Slot read_crop(Assembly& net, Section& section) {
  const Shape size{section.integer("crop_height", {}), section.integer("crop_width", {})};
  const bool adjusts = !section.flag("noadjust");
  return net.add({net.as_image(net.previous())}, [=](Graph& graph, const Values& in) -> Values {
    Value x = in[0];
    for (const int axis : {2, 3}) {
      const int64_t spare = graph.shape(x)[axis] - size[axis - 2];
      require(spare >= 0, "the crop ", size, " is larger than the input ", graph.shape(in[0]));
      x = build::slice(graph, x, axis, spare / 2, size[axis - 2]);
    }
    return {adjusts ? build::binary(graph, Kind::Sub, build::binary(graph, Kind::Mul, x, 2), 1) : x};
  });
}

Slot read_softmax(Assembly& net, Section& section) {
  const int64_t groups = section.integer("groups", 1);
  const ops::Softmax softmax{2, float(section.real("temperature", 1))};
  const int64_t features = net.shape(net.previous()).count();
  require(features % groups == 0, groups, " groups do not divide ", features, " values");
  net.describe("scores", "probabilities");
  return net.add({net.previous()}, [=](Graph& graph, const Values& in) -> Values {
    const Shape shape = graph.shape(in[0]);
    const Value parts = build::reshape(graph, in[0], {shape[0], groups, features / groups});
    return {build::reshape(graph, graph.add(softmax, {parts}), shape)};
  });
}

/// All of such a layer's keys are for training.
Slot read_identity(Assembly& net, Section& section) {
  for (const char* key :
       {"probability", "dropblock", "dropblock_size_rel", "dropblock_size_abs", "type", "scale", "ratio"}) {
    section.word(key, "");
  }
  return net.previous();
}

}  // namespace

std::span<const SectionReader> layer_readers() {
  static constexpr SectionReader kReaders[] = {
      {"avgpool", read_avgpool},
      {"connected", read_connected},
      {"convolutional", read_convolutional},
      {"cost", read_identity},
      {"crop", read_crop},
      {"dropout", read_identity},
      {"local", read_local},
      {"maxpool", read_maxpool},
      {"reorg", read_reorg},
      {"reorg3d", read_reorg3d},
      {"route", read_route},
      {"sam", read_sam},
      {"scale_channels", read_scale_channels},
      {"shortcut", read_shortcut},
      {"softmax", read_softmax},
      {"upsample", read_upsample},
  };
  return kReaders;
}

}  // namespace convlite::darknet
