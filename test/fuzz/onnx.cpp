// Loads and runs an ONNX file. The mutations change sizes, types, attributes and wiring, and keep the file readable.
#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "client.hpp"
#include "messages.hpp"
#include "target.hpp"
#include "values.hpp"

namespace convlite::fuzz {
namespace {

/// The file's hash picks the options and the inputs, so an input is a plain ONNX file.
bool run(std::string_view file) {
  Choices choose(std::hash<std::string_view>{}(file));
  const Handle<cvl_model> model = load(file, choose);
  if (!model) return false;
  if (cvl_model_metadata_key(model.get(), 0) != nullptr) run_task(model.get(), nullptr, choose);
  if (choose.one_in(16)) made(cvl_tensor_destroy, cvl_model_to_onnx, model.get());
  return !run_model(model.get(), choose).empty();
}

/// Gives a tensor new elements to suit its sizes and type, unless they would be many.
void refill(Field& tensor, Choices& choose) {
  constexpr double kMostElements = 8192;
  Shape shape;
  for (const Field* size : tensor.each(kSize)) shape.push_back(size->integer);
  if (!is_small(shape) || count_of(shape) > kMostElements) return;
  const auto dtype = cvl_dtype(tensor.at(kDataType, Kind::Integer).integer);
  const auto count = int64_t(count_of(shape));
  tensor.at(kRawData).bytes = make_values(choose, dtype, cvl_dtype_bits(dtype) == 4 ? (count + 1) / 2 : count);
}

class Mutator {
 public:
  Mutator(Field& model, Choices& choose) : model_(model), choose_(choose) {}

  void mutate() {
    remember_attributes();
    using M = Mutator;
    const auto mutation = choose_.among(
        {&M::resize, &M::resize, &M::resize, &M::retype, &M::change_attribute, &M::change_attribute, &M::add_attribute,
         &M::change_element, &M::change_element, &M::change_operator, &M::insert_node, &M::rewire, &M::reshape,
         &M::freeze_input, &M::change_any_number, &M::drop_or_repeat, &M::drop_or_repeat, &M::change_text});
    (this->*mutation)();
  }

  /// Adds the other model's graph, whose first input becomes one of this one's tensors.
  void append(Field other) {
    const std::string suffix(1, char('a' + choose_.below(26)));
    Field& theirs = other.at(kGraph, Kind::Graph);
    std::string joint;
    if (const auto input = std::ranges::find(theirs.fields, kInputPort, &Field::number); input != theirs.fields.end()) {
      joint = input->at(kName).bytes;
      theirs.fields.erase(input);
    }
    const std::string ours = any_tensor_name(graph());
    const auto rename = [&](Field& name) {
      if (!name.bytes.empty()) name.bytes = name.bytes == joint ? ours : name.bytes + suffix;
    };
    for (Field* port : theirs.all(Kind::Port)) rename(port->at(kName));
    for (Field* tensor : theirs.all(Kind::Tensor)) rename(tensor->at(kTensorName));
    for (Field* node : theirs.all(Kind::Node)) {
      for (Field& field : node->fields) {
        if (field.number == kInput || field.number == kOutput) rename(field);
      }
    }
    if (choose_.one_in(2)) std::erase_if(graph().fields, [](const Field& each) { return each.number == kOutputPort; });
    graph().fields.insert(graph().fields.end(), theirs.fields.begin(), theirs.fields.end());
  }

 private:
  Field& graph() { return model_.at(kGraph, Kind::Graph); }

  /// A spare field where there is none, so that a mutation with nothing to change needs no case of its own.
  Field& any_of(std::vector<Field*> fields) { return fields.empty() ? spare_.emplace_back() : *choose_.among(fields); }
  Field& any(Kind kind) { return any_of(model_.all(kind)); }

  std::string any_tensor_name(Field& within) {
    std::vector<std::string> names;
    for (Field& field : within.fields) {
      if (field.number == kInputPort) names.push_back(field.at(kName).bytes);
      if (field.number == kInitializer) names.push_back(field.at(kTensorName).bytes);
      if (field.number == kNode) names.push_back(field.at(kOutput).bytes);
    }
    return names.empty() ? "" : choose_.one_in(2) ? names.back() : choose_.among(names);
  }

  /// The attributes seen so far on each operator, as written.
  static std::vector<Field>& attributes_of(Field& node) {
    static std::map<std::string, std::vector<Field>> seen;
    return seen[node.at(kOperator).bytes];
  }

  void remember_attributes() {
    constexpr size_t kMostRemembered = 64;
    constexpr size_t kLongestAttribute = 200;
    Field& node = any(Kind::Node);
    std::vector<Field>& known = attributes_of(node);
    for (const Field* attribute : node.each(kAttribute)) {
      const std::string bytes = serialise(*attribute);
      const auto is_same = [&](const Field& each) { return serialise(each) == bytes; };
      if (bytes.size() > kLongestAttribute || std::ranges::any_of(known, is_same)) continue;
      (known.size() < kMostRemembered ? known.emplace_back() : choose_.among(known)) = *attribute;
    }
  }

  /// Changes one size or type wherever it appears, which tends to keep the model valid.
  void replace_everywhere(Kind holder, uint32_t in_holder, uint32_t in_tensor, int64_t to) {
    std::vector<Field*> places;
    for (Field* each : model_.all(holder)) std::ranges::copy(each->each(in_holder), std::back_inserter(places));
    for (Field* each : model_.all(Kind::Tensor)) std::ranges::copy(each->each(in_tensor), std::back_inserter(places));
    const int64_t from = any_of(places).integer;
    const bool is_partial = choose_.one_in(4);
    const auto replace = [&](Field& message, uint32_t number) {
      bool changed = false;
      for (Field* field : message.each(number)) {
        if (field->integer != from || (is_partial && choose_.one_in(2))) continue;
        field->integer = to;
        changed = true;
      }
      return changed;
    };
    for (Field* each : model_.all(holder)) replace(*each, in_holder);
    for (Field* tensor : model_.all(Kind::Tensor)) {
      if (replace(*tensor, in_tensor)) refill(*tensor, choose_);
    }
  }

  void resize() {
    replace_everywhere(Kind::Dimension, kFixedSize, kSize, choose_.one_in(6) ? choose_.integer() : choose_.size());
  }

  void retype() { replace_everywhere(Kind::TensorType, kElementType, kDataType, any_dtype(choose_)); }

  void change_number(Field& number) {
    number.integer = choose_.integer();
    number.real = choose_.real();
  }

  void change_any_number() { change_number(any(choose_.one_in(4) ? Kind::Float : Kind::Integer)); }

  void change_attribute() {
    constexpr uint32_t kAttributeType = 20;
    std::vector<Field*> numbers;
    for (Field* attribute : any(choose_.one_in(4) ? Kind::Node : Kind::Attribute).all(Kind::Attribute)) {
      for (Field& field : attribute->fields) {
        if (field.kind < Kind::Bytes && field.number != kAttributeType) numbers.push_back(&field);
      }
    }
    Field& chosen = any_of(numbers);
    change_number(chosen);
    if (!choose_.one_in(3)) return;
    // A huge window is only valid with huge padding, and so on.
    for (Field* number : numbers) {
      if (!choose_.one_in(3)) number->integer = chosen.integer;
    }
  }

  void add_attribute() { add_attribute_to(any(Kind::Node)); }

  void add_attribute_to(Field& node) {
    if (std::vector<Field>& known = attributes_of(node); !known.empty()) node.fields.push_back(choose_.among(known));
  }

  void change_element() {
    Field& tensor = any(Kind::Tensor);
    if (tensor.each(kRawData).empty()) refill(tensor, choose_);
    const std::string value = odd_value(choose_, cvl_dtype(tensor.at(kDataType, Kind::Integer).integer));
    std::string& data = tensor.at(kRawData).bytes;
    if (data.size() < value.size()) return;
    data.replace(choose_.below(data.size() / value.size()) * value.size(), value.size(), value);
  }

  void set_any_operator(Field& node) {
    const std::string& name = choose_.among(operator_names());
    const size_t dot = name.rfind('.');
    std::erase_if(node.fields, [](const Field& field) { return field.number == kAttribute; });
    node.at(kDomain).bytes = dot != std::string::npos ? name.substr(0, dot) : "";
    node.at(kOperator).bytes = name.substr(dot + 1);
    while (choose_.one_in(2)) add_attribute_to(node);
  }

  void change_operator() { set_any_operator(any(Kind::Node)); }

  /// Between a node and one of its inputs.
  void insert_node() {
    Field& within = any(Kind::Graph);
    const std::string name = "t" + std::to_string(choose_.below(1000));
    std::string source = std::exchange(any_of(any_of(within.each(kNode)).each(kInput)).bytes, name);
    Field node{.number = kNode, .kind = Kind::Node, .fields = {Field::of(kOutput, name), Field::of(kInput, source)}};
    while (choose_.one_in(3)) node.fields.push_back(Field::of(kInput, any_tensor_name(within)));
    set_any_operator(node);
    within.fields.push_back(std::move(node));
  }

  /// Changes or adds an input, or exposes a further output.
  void rewire() {
    Field& within = any(Kind::Graph);
    const std::string name = choose_.one_in(8) ? "" : any_tensor_name(within);
    Field& node = any_of(within.each(kNode));
    if (!choose_.one_in(4)) {
      (choose_.one_in(2) ? any_of(node.each(kInput)) : node.fields.emplace_back()) = Field::of(kInput, name);
      return;
    }
    const std::string extra = node.at(kOutput).bytes + "+";
    node.fields.push_back(Field::of(kOutput, extra));
    Field port = any_of(within.each(kOutputPort));
    port.at(kName).bytes = extra;
    if (port.kind == Kind::Port) within.fields.push_back(std::move(port));
  }

  /// Adds or removes an axis of an input or a constant.
  void reshape() {
    const bool is_constant = choose_.one_in(2);
    Field& shape = any(is_constant ? Kind::Tensor : Kind::Shape);
    Field size = Field::of(kSize, choose_.one_in(2) ? 1 : choose_.size());
    if (!is_constant) size = {.number = kSize, .kind = Kind::Dimension, .fields = {size}};
    const auto first = std::ranges::find(shape.fields, kSize, &Field::number);
    first != shape.fields.end() && choose_.one_in(2) ? shape.fields.erase(first) : shape.fields.insert(first, size);
    if (is_constant) refill(shape, choose_);
  }

  /// Makes an input a constant, which is then folded or packed.
  void freeze_input() {
    Field& port = any_of(graph().each(kInputPort));
    Field tensor{
        .number = kInitializer, .kind = Kind::Tensor, .fields = {Field::of(kTensorName, port.at(kName).bytes)}};
    tensor.fields.push_back(Field::of(kDataType, any_of(port.all(Kind::TensorType)).at(kElementType).integer));
    for (Field* size : port.all(Kind::Dimension))
      tensor.fields.push_back(Field::of(kSize, size->at(kFixedSize, Kind::Integer).integer));
    refill(tensor, choose_);
    graph().fields.push_back(std::move(tensor));
  }

  void drop_or_repeat() {
    std::vector<Field>& fields = any(Kind(choose_.between(int(Kind::Model), int(Kind::Dimension)))).fields;
    if (fields.empty()) return;
    const auto position = fields.begin() + int64_t(choose_.below(fields.size()));
    choose_.one_in(3) ? fields.insert(position, Field(*position)) : fields.erase(position);
  }

  void change_text() {
    std::string& text = any_of(any(choose_.among({Kind::Attribute, Kind::Entry, Kind::Model})).all(Kind::Bytes)).bytes;
    if (choose_.one_in(2) || text.empty()) {
      text = choose_.one_in(2) ? damage(text, choose_) : any(Kind::Bytes).bytes;
    } else {
      choose_.among(text) = choose_.among(text);
    }
  }

  Field& model_;
  Choices& choose_;
  std::deque<Field> spare_;
};

std::string mutate(std::string_view input, std::string_view other, Choices& choose) {
  std::optional<Field> model = parse_model(input);
  if (!model || choose.one_in(32)) return damage(input, choose);
  Mutator mutator(*model, choose);
  const std::optional<Field> second = !other.empty() && choose.one_in(8) ? parse_model(other) : std::nullopt;
  second ? mutator.append(*second) : mutator.mutate();
  return serialise(*model);
}

}  // namespace

const Target kOnnx{"onnx", run, mutate};

}  // namespace convlite::fuzz
