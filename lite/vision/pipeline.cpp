#include "lite/vision/pipeline.hpp"

#include <bit>

#include "core/split.hpp"
#include "graph/build.hpp"

namespace convlite::vision {
namespace {

/// The inputs of the joined network. The capacity is the second size of an empty tensor.
enum Table : size_t { kPictures, kFrames, kCapacity };
/// The head reads those, then the model's input, then its outputs.
enum HeadOperand : size_t { kPrepared = kCapacity + 1, kOutputs };

/// Transformers' detectors take this beside the picture, to mark the pixels that are not padding.
constexpr std::string_view kMaskInput = "pixel_mask";

std::array<float, 3> per_channel(const Settings& settings, const std::string& key, int64_t channels) {
  const std::vector<double> values = settings.numbers(key);
  require(values.size() == 1 || std::ssize(values) == channels, key, " has ", values.size(),
          " numbers, but the model takes ", channels, channels == 1 ? " channel" : " channels");
  return {float(values[0]), float(values[values.size() / 2]), float(values.back())};
}

std::vector<Slot> chosen_outputs(const Model& model, const Settings& settings) {
  std::vector<Slot> slots;
  if (!settings.has("outputs")) {
    for (const Port& port : model.outputs()) slots.push_back(port.slot);
    return slots;
  }
  const std::string names = settings.word("outputs");
  for (const std::string_view name : split(names, ',')) {
    const auto port = std::ranges::find(model.outputs(), name, &Port::name);
    require(port != model.outputs().end(), "the model has no output \"", name, "\"");
    slots.push_back(port->slot);
  }
  return slots;
}

Layer reading_layer(const std::vector<Port>& ports, Slot table, const PictureInput& input) {
  Layer layer{"Pictures", "pictures", {table}, {}, {}};
  for (const Port& port : ports) layer.outputs.push_back(port.slot);
  layer.lower = [input, ports](Graph& graph, const Values& in) {
    Value x = graph.add(input.read, in);
    if (input.channels_last) x = build::transpose(graph, x, {0, 2, 3, 1});
    if (!is_float(input.dtype)) x = build::unary(graph, {ops::Function::Kind::Round}, x);
    Values results{build::cast(graph, x, input.dtype)};
    if (ports.size() > 1) {
      Shape mask{graph.shape(x)[0], input.read.height, input.read.width};
      const Shape declared = ports[1].shape.value_or(mask);
      for (const int axis : {1, 2}) mask[axis] = declared[axis] > 0 ? declared[axis] : mask[axis];
      results.push_back(build::expand(graph, build::scalar(graph, ports[1].dtype, 1), mask));
    }
    return results;
  };
  return layer;
}

Network join(const Model& model, const Settings& settings, const PictureInput& input, const Head& head) {
  Network network = model.network();
  network.inputs.clear();
  network.outputs.clear();
  Layer last{"Head", settings.word("head", "results"), {}, {}, {}};
  last.inputs = {network.add_input("pictures", DType::I64, Shape{kOpenSize, ops::kPictureColumns}),
                 network.add_input("frames", DType::F32, Shape{kOpenSize, 4}),
                 network.add_input("capacity", DType::U8, Shape{0, kOpenSize})};
  last.inputs.push_back(model.inputs()[0].slot);
  for (const Slot slot : chosen_outputs(model, settings)) last.inputs.push_back(slot);
  for (const DType dtype : head.result_types) {
    network.outputs.push_back({"result", last.outputs.emplace_back(network.add_slot()), dtype});
  }
  last.lower = [input, lower = head.lower](Graph& graph, const Values& in) {
    return lower({graph, Values(in.begin() + kOutputs, in.end()), in[kPrepared], in[kPictures], in[kFrames],
                  graph.shape(in[kCapacity])[1], input});
  };
  network.layers.insert(network.layers.begin(), reading_layer(model.inputs(), last.inputs[kPictures], input));
  network.layers.push_back(std::move(last));
  return network;
}

void check_picture(const Tensor& picture, Place place) {
  const Shape& shape = picture.shape;
  const bool has_channels = shape.rank() == 3 && (shape[2] == 1 || shape[2] == 3 || shape[2] == 4);
  require(picture.dtype == DType::U8 && (shape.rank() == 2 || has_channels), "it is ", TensorType(picture),
          ", but must be uint8 [height,width], or [height,width,channels] with 1, 3 or 4 channels");
  require(std::min(shape[0], shape[1]) > 0 && std::max(shape[0], shape[1]) <= ops::kLargestPictureSide, "it is ",
          shape[1], "x", shape[0], " pixels, but each side must be from 1 to ", ops::kLargestPictureSide);
  require(bool(picture), "it has no data");
  require(picture.place.is_host() || picture.place == place, "it is on ", picture.place, ", but the model is on ",
          place);
}

}  // namespace

const Port& picture_port(const Model& model) {
  const std::vector<Port>& ports = model.inputs();
  const bool has_one = ports.size() == 1 || (ports.size() == 2 && ports[1].name == kMaskInput);
  require(has_one, "the model has ", ports.size(), " inputs, but a vision task fills only one");
  return ports[0];
}

PictureInput::PictureInput(const Port& port, const Settings& settings) : dtype(port.dtype) {
  const Shape shape = port.shape.value_or(Shape::filled(4, kOpenSize));
  const auto holds_colours = [&](int axis) { return shape[axis] == 1 || shape[axis] == 3; };
  channels_last = !holds_colours(1) && holds_colours(3);
  require(shape.rank() == 4 && (holds_colours(1) || channels_last || shape[1] == kOpenSize), "input \"", port.name,
          "\" is ", shape, ", which is not a batch of pictures with 1 or 3 channels");
  const Shape nchw = channels_last ? shape.permuted({0, 3, 1, 2}) : shape;
  fixed_batch = std::max<int64_t>(nchw[0], 0);
  read.channels = nchw[1] == 1 ? 1 : 3;
  read.sampling = ops::Sampling(settings.choice("sampling", {"corners", "linear", "antialiased", "bicubic"}, "linear"));
  read.fill = float(settings.number("fill", "0"));
  read.mean = per_channel(settings, "mean", read.channels);
  read.deviation = per_channel(settings, "std", read.channels);
  require(std::ranges::count(read.deviation, 0.0F) == 0, "std must not be zero");

  read.height = nchw[2];
  read.width = nchw[3];
  if (read.height != kOpenSize && read.width != kOpenSize && !settings.has("size")) return;
  const std::vector<int64_t> size = settings.sizes("size");
  require(size.size() <= 2, "size must be one number, or the height and the width");
  const auto allows = [](int64_t declared, int64_t side) { return declared == kOpenSize || declared == side; };
  require(allows(read.height, size.front()) && allows(read.width, size.back()), "size is ", settings.word("size"),
          ", but the model's input is ", shape);
  read.height = size.front();
  read.width = size.back();
}

void HeadInputs::require_outputs(size_t count) const {
  require(outputs.size() == count, "it reads ", count, count == 1 ? " output" : " outputs", ", but the model has ",
          outputs.size(), ": check the preset, or list them in the \"outputs\" setting");
}

Pipeline::Pipeline(const Model& model, const Settings& settings, const Head& head)
    : input_(picture_port(model), settings),
      placement_(settings, input_.read.height, input_.read.width),
      reverses_channels_(settings.choice("pictures", {"rgb", "bgr"}, "rgb") !=
                         (input_.read.channels == 1 ? 0 : settings.choice("order", {"rgb", "bgr"}))),
      staging_(model.options().allocator),
      context_(std::make_shared<Model>(join(model, settings, input_, head), model)) {}

std::array<Tensor, 3> Pipeline::make_inputs(int64_t count, int64_t capacity) const {
  count = std::max(count, input_.fixed_batch);
  return {Tensor::empty({DType::I64, {count, ops::kPictureColumns}}), Tensor::empty({DType::F32, {count, 4}}),
          Tensor::empty({DType::U8, {0, capacity}})};
}

void Pipeline::plan(int64_t capacity) {
  Signature signature;
  for (const Tensor& input : make_inputs(1, capacity)) signature.inputs.push_back(External::of(input));
  context_.model().plan(signature);
}

std::vector<std::span<const Tensor>> Pipeline::batches(std::span<const Tensor> pictures) const {
  const size_t most = input_.fixed_batch > 0 ? input_.fixed_batch : kLargestBatch;
  std::vector<std::span<const Tensor>> result;
  for (size_t i = 0; i < pictures.size(); ++i) {
    try {
      check_picture(pictures[i], context_.model().device().place());
    } catch (const Error& error) {
      throw error.within(text("picture ", i));
    }
    if (i % most == 0) result.push_back(pictures.subspan(i, std::min(most, pictures.size() - i)));
  }
  return result;
}

void Pipeline::stage(std::span<const Tensor> pictures, ops::PictureRow* rows) {
  const Place place = context_.model().device().place();
  int64_t bytes = 0;
  for (const Tensor& picture : pictures) bytes += picture.place == place ? 0 : picture.extent().size();
  // Growing by doubling keeps a stream of ever larger pictures from reallocating each time.
  char* next =
      bytes > 0 ? static_cast<char*>(staging_.reserve(int64_t(std::bit_ceil(uint64_t(bytes))), stream())) : nullptr;
  for (const Tensor& picture : pictures) {
    const char* first = picture.as<char>();
    if (picture.place != place) {
      const Layout::Extent extent = picture.extent();
      stream().copy(first + extent.begin, next, extent.size());
      first = next - extent.begin;
      next += extent.size();
    }
    rows++->address = reinterpret_cast<int64_t>(first);
  }
}

std::vector<Tensor> Pipeline::run(std::span<const Tensor> pictures, int64_t capacity) {
  const std::array<Tensor, 3> inputs = make_inputs(std::ssize(pictures), capacity);
  auto* const rows = inputs[kPictures].as<ops::PictureRow>();
  auto* const frames = inputs[kFrames].as<ops::Frame>();
  stage(pictures, rows);
  for (size_t i = 0; i < pictures.size(); ++i) {
    const Tensor& picture = pictures[i];
    ops::PictureRow& row = rows[i];
    row.height = picture.shape[0];
    row.width = picture.shape[1];
    row.row_stride = picture.strides[0];
    row.pixel_stride = picture.strides[1];
    row.channel_stride = picture.shape.rank() == 3 && picture.shape[2] > 1 ? picture.strides[2] : 0;
    if (reverses_channels_) {
      row.address += 2 * row.channel_stride;
      row.channel_stride = -row.channel_stride;
    }
    frames[i] = placement_.place(row);
  }
  // A model with a fixed batch sees the first picture again in its spare places.
  std::fill(rows + pictures.size(), rows + inputs[kPictures].shape[0], rows[0]);
  std::fill(frames + pictures.size(), frames + inputs[kPictures].shape[0], frames[0]);
  std::vector<Tensor> results;
  context_.run(inputs, results);
  return results;
}

}  // namespace convlite::vision
