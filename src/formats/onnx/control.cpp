#include "formats/onnx/control.hpp"

namespace convlite::onnx {
namespace {

constexpr int64_t kMostTrips = 4096;

const Subgraph& graph_named(const Subgraphs& graphs, std::string_view name) {
  const auto found = graphs.find(name);
  require(found != graphs.end(), "attribute \"", name, "\" is missing");
  return found->second;
}

int declared_inputs(const Subgraph& graph) { return int(graph.network->inputs.size()) - graph.captured; }

Values part_of(const Values& values, int first, int count) {
  return {values.begin() + first, values.begin() + first + count};
}

Inlining import_if(const NodeSpec& node, const Subgraphs& graphs) {
  const std::array branches{graph_named(graphs, "else_branch"), graph_named(graphs, "then_branch")};
  require(node.input_count == 1, "it takes one input, the condition");
  for (const Subgraph& branch : branches) {
    require(declared_inputs(branch) == 0 && int(branch.network->outputs.size()) >= node.output_count,
            "each branch must have no inputs and ", node.output_count, " outputs");
  }
  return [branches](Graph& graph, const Values& inputs) {
    const Subgraph& branch = branches[Expr(graph, inputs[0]).integer() != 0 ? 1 : 0];
    return Inlined{branch.network, part_of(inputs, branch.first_captured, branch.captured)};
  };
}

/// One trip round a loop, which inlines the body and then the next trip. Its inputs are the limit, the condition, the
/// carried tensors, the captured ones, and the scan outputs of every trip so far.
struct Trip {
  Subgraph body;
  int carried = 0;
  int scans = 0;
  int64_t number = 0;

  int first_scanned() const { return 2 + carried + body.captured; }

  Inlined operator()(Graph& graph, const Values& inputs) const {
    const Expr limit(graph, inputs[0]);
    const Expr condition(graph, inputs[1]);
    if ((limit && number >= limit.integer()) || (condition && condition.integer() == 0)) return finish(graph, inputs);
    if (number == kMostTrips) fail(ErrorCode::Unsupported, "a loop is limited to ", kMostTrips, " trips");

    const auto network = std::make_shared<Network>();
    Inlined inlined{network, inputs};
    inlined.inputs.push_back(build::scalar(graph, DType::I64, double(number)));
    inlined.inputs.push_back(build::scalar(graph, DType::Bool, 1));
    std::vector<Slot> slots;
    for (size_t i = 0; i < inlined.inputs.size(); ++i) slots.push_back(network->add_input("", DType::F32, {}));

    Layer run{"Loop", text("trip ", number), {slots.end() - 2, slots.end()}, {}, {}, call(body.network)};
    run.inputs.insert(run.inputs.end(), slots.begin() + 2, slots.begin() + first_scanned());
    for (int i = 0; i < 1 + carried + scans; ++i) run.outputs.push_back(network->add_slot());

    Layer next{"Loop",
               text("trip ", number + 1),
               {slots.begin(), slots.end() - 2},
               {},
               {},
               Trip{body, carried, scans, number + 1}};
    if (condition) next.inputs[1] = run.outputs[0];
    std::copy_n(run.outputs.begin() + 1, carried, next.inputs.begin() + 2);
    next.inputs.insert(next.inputs.end(), run.outputs.end() - scans, run.outputs.end());
    for (int i = 0; i < carried + scans; ++i)
      network->outputs.push_back({"", next.outputs.emplace_back(network->add_slot())});
    network->layers = {std::move(run), std::move(next)};
    return inlined;
  }

  Inlined finish(Graph& graph, const Values& inputs) const {
    Values results = part_of(inputs, 2, carried);
    for (int scan = 0; scan < scans; ++scan) {
      std::vector<Expr> parts;
      for (size_t i = first_scanned() + scan; i < inputs.size(); i += scans) parts.emplace_back(graph, inputs[i]);
      results.push_back(parts.empty() ? graph.add_constant(nothing_scanned(scan)) : stack(parts, 0).value());
    }
    const auto network = std::make_shared<Network>();
    for (size_t i = 0; i < results.size(); ++i) network->add_input("", DType::F32, {});
    network->outputs = network->inputs;
    return {network, results};
  }

  Tensor nothing_scanned(int scan) const {
    const Port& port = body.network->outputs[1 + carried + scan];
    Shape shape{0};
    for (const int64_t size : port.shape.value_or(Shape{})) shape.push_back(std::max<int64_t>(size, 0));
    return Tensor::empty({port.dtype, shape});
  }
};

Inlining import_loop(const Subgraphs& graphs) {
  const Subgraph& body = graph_named(graphs, "body");
  const int carried = std::max(body.first_captured - 2, 0);
  const int scans = int(body.network->outputs.size()) - 1 - carried;
  require(declared_inputs(body) == 2 + carried && scans >= 0, "its body must have ", 2 + carried,
          " inputs and at least ", 1 + carried, " outputs");
  return [first = Trip{body, carried, scans}](Graph& graph, Values inputs) {
    const int given = first.body.first_captured;
    inputs.insert(inputs.begin() + given, std::max(2 - given, 0), Value{});
    return first(graph, inputs);
  };
}

}  // namespace

Inlining call(std::shared_ptr<const Network> network) {
  return [network = std::move(network)](Graph&, const Values& inputs) { return Inlined{network, inputs}; };
}

Inlining import_control(std::string_view name, NodeSpec& node, const Subgraphs& graphs) {
  if (name != "If" && name != "Loop") return {};
  node.refuse_unread();
  require(graphs.size() <= (name == "If" ? 2 : 1), "it has too many graphs");
  return name == "If" ? import_if(node, graphs) : import_loop(graphs);
}

}  // namespace convlite::onnx
