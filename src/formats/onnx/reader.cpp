#include "formats/onnx/reader.hpp"

#include "core/printable.hpp"
#include "formats/onnx/control.hpp"
#include "formats/onnx/custom.hpp"
#include "formats/onnx/operators/table.hpp"
#include "formats/onnx/scope.hpp"
#include "formats/onnx/sequences.hpp"
#include "formats/onnx/tensors.hpp"

namespace convlite::onnx {
namespace {

constexpr int kDeepestNesting = 32;
constexpr int64_t kMostNodes = 1'000'000;  // A function's nodes count once for each call.
constexpr size_t kMostExpandedBytes = size_t{1} << 27;

using BoundAttributes = std::map<std::string_view, const proto::Attribute*>;

/// What a graph inherits from the model or the function call that it is in.
struct Frame {
  int64_t opset = 0;
  const BoundAttributes& arguments;
  int depth = 0;
  bool is_in_function = false;
};

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(std::string_view domain, std::string_view name) {
  return is_standard(domain) ? std::string(name) : text(domain, ".", name);
}

/// Zero if there is none.
int64_t standard_opset(const proto::Opsets& opsets) {
  int64_t version = 0;
  for (const auto& [name, number] : opsets) {
    if (is_standard(name)) version = std::max(version, number);
  }
  return version;
}

/// Other domains' operators have one version each, and share the newest meaning with their standard namesakes.
int opset_of(std::string_view domain, const Frame& frame) {
  if (!is_standard(domain)) return kNewestOpset;
  require(frame.opset > 0, "no ONNX opset is declared, so the file may be truncated");
  return int(std::min<int64_t>(frame.opset, kNewestOpset));
}

size_t size_of(const std::vector<proto::Text>& texts) {
  size_t size = texts.size();
  for (const proto::Text each : texts) size += each.size();
  return size;
}

/// About the least that a file needs to spell the node out.
size_t size_of(const proto::Node& node, const BoundAttributes& bound) {
  size_t size = node.domain.size() + node.op_type.size() + size_of(node.inputs) + size_of(node.outputs);
  for (const proto::Attribute& attribute : node.attributes) size += attribute.name.size() + 1;
  for (const auto& [name, value] : bound)
    size += value->bytes.size() + value->integers.size() + value->reals.size() + size_of(value->strings);
  return size;
}

BoundAttributes bind_attributes(const proto::Node& node, const Frame& frame) {
  BoundAttributes bound;
  for (const proto::Attribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      bound[attribute.name] = &attribute;
    } else if (const auto found = frame.arguments.find(attribute.reference); found != frame.arguments.end()) {
      bound[attribute.name] = found->second;
    }
  }
  return bound;
}

/// Omitted tensors at the end do not count.
int used_count(const std::vector<Slot>& slots) {
  int count = int(slots.size());
  while (count > 0 && slots[count - 1] == kNoSlot) --count;
  return count;
}

void declare_type(Port& port, const proto::ValueInfo& info) {
  if (!info.is_tensor) fail(ErrorCode::Unsupported, "sequences, maps and optionals are not supported");
  require(info.element_type != 0, "it has no declared type");
  port.dtype = element_type(info.element_type);
  if (!info.shape) return;
  port.shape = Shape(*info.shape);
  for (int64_t& size : *port.shape) size = std::max(size, kOpenSize);
}

class Reader {
 public:
  Reader(const Bytes& file, const std::optional<std::string>& path)
      : model_(proto::parse_model(file.view)), tensors_(file, path) {
    for (const proto::Function& function : model_.functions) {
      functions_[{function.domain, function.name, function.overload}] = &function;
    }
  }

  Reading read() {
    require(model_.graph.has_value(), "the file has no graph, so it is truncated or is not an ONNX model");
    for (const auto& [domain, version] : model_.opsets) {
      if (is_standard(domain) && version > kNewestOpset) {
        unsupported_.insert(text("opset ", version, ": the newest supported is ", kNewestOpset));
      }
    }
    const proto::Graph graph = proto::parse_graph(*model_.graph);
    require(!graph.outputs.empty(), "the graph has no outputs");
    Scope scope(nullptr);
    read_graph(graph, scope, {standard_opset(model_.opsets), {}});
    declare_types("input", scope.network.inputs, graph.inputs);
    declare_types("output", scope.network.outputs, graph.outputs);
    for (const auto& [key, value] : model_.metadata) scope.network.metadata[std::string(key)] = value;
    return {std::move(scope.network), {unsupported_.begin(), unsupported_.end()}};
  }

 private:
  /// Notes what `step` finds unsupported, under `kind`, and goes on. Any other error ends the reading.
  void attempt(std::string_view kind, std::string_view name, const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unsupported) throw error.within(text(kind, " \"", name, "\""));
      unsupported_.insert(printable_name(text(kind, ": ", error.what())));
    }
  }

  void declare_types(std::string_view role, std::vector<Port>& ports, const std::vector<proto::ValueInfo>& infos) {
    auto info = infos.begin();
    for (Port& port : ports) {
      while (info->name != port.name) ++info;
      attempt(role, port.name, [&] { declare_type(port, *info++); });
    }
  }

  void read_graph(const proto::Graph& graph, Scope& scope, const Frame& frame) {
    require(frame.depth <= kDeepestNesting, "graphs and functions nest more than ", kDeepestNesting, " deep");
    node_count_ += int64_t(graph.nodes.size());
    require(node_count_ <= kMostNodes, "the model has more than ", kMostNodes, " nodes");
    if (graph.has_sparse_initializers) unsupported_.insert("initializer: sparse tensors are not supported");
    Network& network = scope.network;
    std::set<std::string_view> initialised;
    for (const proto::Message message : graph.initializers) {
      const proto::TensorData data = proto::parse_tensor(message);
      if (data.name.empty()) continue;
      const Slot slot = scope.define(data.name);
      initialised.insert(data.name);
      attempt("initializer", data.name, [&] { network.constants.emplace_back(slot, tensors_.read(data)); });
    }
    for (const proto::ValueInfo& input : graph.inputs) {
      require(!input.name.empty(), "a graph's input has no name");
      if (!initialised.contains(input.name))
        network.inputs.push_back({std::string(input.name), scope.define(input.name)});
    }
    for (const proto::Node& node : graph.nodes) {
      for (const std::string_view name : node.outputs) scope.define(name);
    }
    for (const proto::Node& node : graph.nodes) {
      Layer layer;
      layer.kind = printable_name(qualified(node.domain, node.op_type));
      layer.name = printable_name(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
      attempt(layer.kind, layer.name, [&] { read_node(node, scope, frame, layer); });
      if (layer.kind != "Constant" || layer.inlining) network.layers.push_back(std::move(layer));
    }
    for (const proto::ValueInfo& output : graph.outputs) {
      require(!output.name.empty(), "a graph's output has no name");
      network.outputs.push_back({std::string(output.name), scope.find(output.name)});
    }
    scope.sort_layers();
  }

  void read_node(const proto::Node& node, Scope& scope, const Frame& frame, Layer& layer) {
    for (const std::string_view name : node.inputs) layer.inputs.push_back(scope.find(name));
    for (const std::string_view name : node.outputs) layer.outputs.push_back(scope.find(name));
    const BoundAttributes bound = bind_attributes(node, frame);
    if (frame.is_in_function) count_expansion(size_of(node, bound));
    if (const auto found = functions_.find({node.domain, node.op_type, node.overload}); found != functions_.end()) {
      layer.inlining = call(read_function(*found->second, bound, frame));
      return;
    }

    const int input_count = used_count(layer.inputs);
    Attributes attributes;
    Subgraphs graphs;
    for (const auto& [name, attribute] : bound) {
      if (attribute->type == proto::Attribute::Type::Graph) {
        graphs[name] = read_subgraph(attribute->bytes, scope, frame, layer);
      } else {
        attributes.emplace(name, value_of(*attribute));
      }
    }
    NodeSpec spec(attributes, opset_of(node.domain, frame), input_count, used_count(layer.outputs));
    if (layer.kind == "Constant") {
      require(spec.output_count == 1, "it must have one output");
      scope.network.constants.emplace_back(layer.outputs[0], constant_value(spec));
      return;
    }
    layer.inlining = import_control(layer.kind, spec, graphs);
    if (layer.inlining) return;
    layer.lower = import_sequence_operator(layer.kind, spec);
    if (!layer.lower) {
      const Lowering custom = custom_lowering(layer.kind, attributes, spec.output_count);
      layer.lower = custom ? custom : import_node(layer.kind, spec);
      if (layer.kind != "Identity") layer.lower = refusing_sequences(layer.lower);
    }
    require(graphs.empty(), "it takes no graph as an attribute");
  }

  /// A function is read anew for each call, so a small file can stand for a huge one.
  void count_expansion(size_t bytes) {
    expanded_bytes_ += bytes;
    require(expanded_bytes_ <= kMostExpandedBytes, "calls of functions expand to more than ", kMostExpandedBytes,
            " bytes");
  }

  std::shared_ptr<const Network> read_function(const proto::Function& function, BoundAttributes arguments,
                                               const Frame& frame) {
    constexpr size_t kPortBytes = 16;
    count_expansion(function.defaults.size() + function.opsets.size());
    for (const auto* ports : {&function.body.inputs, &function.body.outputs}) {
      for (const proto::ValueInfo& port : *ports) count_expansion(kPortBytes + port.name.size());
    }
    for (const proto::Attribute& fallback : function.defaults) arguments.emplace(fallback.name, &fallback);
    Scope scope(nullptr);
    read_graph(
        function.body, scope,
        {function.opsets.empty() ? frame.opset : standard_opset(function.opsets), arguments, frame.depth + 1, true});
    return std::make_shared<const Network>(std::move(scope.network));
  }

  Subgraph read_subgraph(proto::Message message, Scope& outer, const Frame& frame, Layer& layer) {
    Scope scope(&outer);
    const proto::Graph graph = proto::parse_graph(message);
    read_graph(graph, scope, {frame.opset, frame.arguments, frame.depth + 1, frame.is_in_function});
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      if (graph.outputs[i].element_type != 0) declare_type(scope.network.outputs[i], graph.outputs[i]);
    }
    const int first = int(layer.inputs.size());
    layer.inputs.insert(layer.inputs.end(), scope.captured().begin(), scope.captured().end());
    return {std::make_shared<const Network>(std::move(scope.network)), first, int(scope.captured().size())};
  }

  Attribute value_of(const proto::Attribute& attribute) {
    using Type = proto::Attribute::Type;
    switch (attribute.type) {
      case Type::Float:
        return attribute.real;
      case Type::Int:
        return attribute.integer;
      case Type::String:
        return std::string(attribute.bytes);
      case Type::Tensor:
        return tensors_.read(proto::parse_tensor(attribute.bytes));
      case Type::Floats:
        return attribute.reals;
      case Type::Ints:
        return attribute.integers;
      case Type::Strings:
        return std::vector<std::string>(attribute.strings.begin(), attribute.strings.end());
      default:
        fail(ErrorCode::Unsupported, "the type of attribute \"", attribute.name, "\" is not supported");
    }
  }

  proto::Model model_;
  TensorReader tensors_;
  std::map<std::array<std::string_view, 3>, const proto::Function*> functions_;
  std::set<std::string> unsupported_;
  int64_t node_count_ = 0;
  size_t expanded_bytes_ = 0;
};

}  // namespace

Reading read(const Bytes& file, const std::optional<std::string>& path) {
  try {
    return Reader(file, path).read();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
    throw Error(ErrorCode::InvalidModel, error.what());
  }
}

}  // namespace convlite::onnx
