#include "formats/darknet/assembly.hpp"

#include <array>
#include <cstring>

#include "graph/build.hpp"

namespace convlite::darknet {

Assembly::Assembly(const Shape& input, Bytes weights) : weights_(std::move(weights)) {
  std::array<int32_t, 2> version{};
  std::memcpy(version.data(), weights_.view.data(), std::min(sizeof(version), weights_.view.size()));
  const auto [major, minor] = version;
  header_bytes_ = int64_t(major) * 10 + minor >= 2 ? 20 : 16;
  transposed_ = major > 1000 || minor > 1000;
  track(network_.add_input("input", DType::F32, input.with(0, kOpenSize)), sizing_.add_input({DType::F32, input}));
}

Slot Assembly::track(Slot slot, Value value) {
  values_.resize(network_.slot_count);
  values_[slot] = value;
  return slot;
}

void Assembly::add_section(Section& section, Slot (*read_section)(Assembly&, Section&)) {
  section_ = &section;
  try {
    const Slot output = read_section(*this, section);
    section.refuse_unread();
    layers_.push_back(output);
  } catch (const Error& error) {
    const ErrorCode code = error.code() == ErrorCode::InvalidArgument ? ErrorCode::InvalidModel : error.code();
    fail(code, "layer ", layers_.size(), ", [", section.name(), "] on line ", section.line(), ": ", error.what());
  }
}

Slot Assembly::layer(int64_t index) const {
  require(index >= 0 && index < std::ssize(layers_), "layer ", index, " does not come before it");
  if (layers_[index] == kNoSlot) fail(ErrorCode::Unsupported, "it reads layer ", index, ", which is a head");
  return layers_[index];
}

Slot Assembly::previous() const { return layers_.empty() ? network_.inputs[0].slot : layer(std::ssize(layers_) - 1); }

std::vector<Slot> Assembly::listed(Section& section, std::string_view key) const {
  std::vector<Slot> slots;
  for (const int64_t index : section.integers(key))
    slots.push_back(layer(index + (index < 0 ? std::ssize(layers_) : 0)));
  require(!slots.empty(), key, " is missing");
  return slots;
}

Slot Assembly::as_image(Slot slot) {
  if (shape(slot).rank() == 4) return slot;
  return add({slot}, [](Graph& graph, const Values& in) -> Values {
    return {build::reshape(graph, in[0], {graph.shape(in[0])[0], graph.shape(in[0])[1], 1, 1})};
  });
}

Slot Assembly::take_weights(const Shape& shape) {
  const TensorType type{DType::F32, shape};
  const bool overflows = __builtin_add_overflow(taken_bytes_, byte_size(type.dtype, shape.count()), &taken_bytes_);
  require(!overflows, "the weights are too many to count");
  return track(network_.add_constant({Layout::row_major(type)}), sizing_.add_input(type));
}

Slot Assembly::add(std::vector<Slot> inputs, Lowering lower) {
  Values operands;
  for (const Slot slot : inputs) operands.push_back(values_[slot]);
  const Value result = lower(sizing_, operands)[0];
  const std::string& kind = section_->name();
  return track(network_.add_layer(kind, text(kind, "_", layers_.size()), std::move(inputs), std::move(lower)), result);
}

void Assembly::add_output(Slot slot) {
  network_.outputs.push_back(
      {text(section_->name(), "_", layers_.size()), slot, DType::F32, shape(slot).with(0, kOpenSize)});
}

void Assembly::describe(std::string_view key, std::string_view value) {
  network_.metadata[text("convlite.", key)] = value;
}

void Assembly::describe_output(std::string_view key, std::string_view value) {
  describe(text(key, ".", network_.outputs.size() - 1), value);
}

Network Assembly::finish() && {
  if (layers_.empty()) fail(ErrorCode::InvalidModel, "the cfg has no layers");
  const uint64_t needed = uint64_t(header_bytes_) + taken_bytes_;
  if (weights_.view.size() != needed) {
    fail(ErrorCode::InvalidModel, "the weights file has ", weights_.view.size(), " bytes, but the cfg needs ", needed,
         ": it is ", weights_.view.size() < needed ? "truncated, or " : "", "for another network");
  }
  if (network_.outputs.empty()) {
    const Slot last = layers_.back();
    layers_.pop_back();
    add_output(last);
  }
  const char* next = weights_.view.data() + header_bytes_;
  for (auto& [slot, tensor] : network_.constants) {
    tensor.data = const_cast<char*>(next);  // Constants are only read.
    tensor.owner = weights_.owner;
    next += tensor.extent().end;
  }
  return std::move(network_);
}

}  // namespace convlite::darknet
