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

/// What a body's output makes when there are no trips.
Expr nothing_scanned(Graph& graph, const Port& port) {
  Shape shape{0};
  for (const int64_t size : port.shape.value_or(Shape{})) shape.push_back(std::max<int64_t>(size, 0));
  return build::constant(graph, Tensor::empty({port.dtype, shape}));
}

/// Every `step`th value from `first` on.
std::vector<Expr> every(Graph& graph, const Values& values, size_t first, int step) {
  std::vector<Expr> parts;
  for (size_t i = first; i < values.size(); i += step) parts.emplace_back(graph, values[i]);
  return parts;
}

/// One trip round a loop, which inlines the body and then the next trip. Its inputs are the limit, the condition, the
/// carried tensors, the captured ones, the earlier trips' scan outputs joined into runs, and the latest trip's.
struct Trip {
  Subgraph body;
  int carried = 0;
  int scans = 0;
  int64_t number = 0;

  int first_scanned() const { return 2 + carried + body.captured; }

  /// Makes a run of the latest scan outputs, and joins runs of equal length, as a binary counter carries. So a trip
  /// hands on a few tensors, however many came before it.
  void join_runs(Graph& graph, Values& inputs) const {
    if (number == 0) return;
    for (Value& latest : std::span(inputs).last(scans)) latest = Expr(graph, latest).unsqueeze(0).value();
    for (int64_t left = number; left % 2 == 0; left /= 2) {
      const std::span runs = std::span(inputs).last(2 * size_t(scans));
      for (int i = 0; i < scans; ++i) runs[i] = build::concat(graph, {runs[i], runs[scans + i]}, 0);
      inputs.resize(inputs.size() - scans);
    }
  }

  Inlined operator()(Graph& graph, Values inputs) const {
    join_runs(graph, inputs);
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
      const Port& port = body.network->outputs[1 + carried + scan];
      const std::vector<Expr> runs = every(graph, inputs, first_scanned() + scan, scans);
      results.push_back((runs.empty() ? nothing_scanned(graph, port) : concat(runs, 0)).value());
    }
    const auto network = std::make_shared<Network>();
    for (size_t i = 0; i < results.size(); ++i) network->add_input("", DType::F32, {});
    network->outputs = network->inputs;
    return {network, results};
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

/// How one of a Scan's tensors runs through time.
struct TimeAxis {
  int64_t axis = 0;
  bool backwards = false;

  /// For `role` "input" or "output".
  static std::vector<TimeAxis> read(NodeSpec& node, std::string_view role, size_t count) {
    const auto list = [&](std::string_view suffix) {
      const std::string name = text("scan_", role, suffix);
      const Integers values = node.has(name) ? node.integers(name) : Integers(count);
      require(values.size() == count, name, " has ", values.size(), " values, not ", count);
      return values;
    };
    const Integers axes = list("_axes");
    const Integers directions = list("_directions");
    std::vector<TimeAxis> result;
    for (size_t i = 0; i < count; ++i) result.push_back({axes[i], directions[i] != 0});
    return result;
  }
};

/// Inlines the body once for each slice of the scanned inputs, and then a layer that joins what the trips gave.
struct Scan {
  Subgraph body;
  int states = 0;
  std::vector<TimeAxis> reads;
  std::vector<TimeAxis> writes;

  Inlined operator()(Graph& graph, const Values& inputs) const {
    const int64_t trips = Expr(graph, inputs[states]).size(reads[0].axis);
    if (trips > kMostTrips) fail(ErrorCode::Unsupported, "a scan is limited to ", kMostTrips, " trips");
    const auto network = std::make_shared<Network>();
    Inlined inlined{network, {}};
    const auto pass_in = [&](Value value) {
      inlined.inputs.push_back(value);
      return network->add_input("", DType::F32, {});
    };
    std::vector<Slot> slots;
    for (const Value input : inputs) slots.push_back(pass_in(input));

    Layer join{"Scan", "results", {slots.begin(), slots.begin() + states}, {}, std::bind_front(&Scan::finish, *this)};
    for (int64_t trip = 0; trip < trips; ++trip) {
      Layer run{"Scan", text("trip ", trip), slots, {}, {}, call(body.network)};
      std::copy_n(join.inputs.begin(), states, run.inputs.begin());
      for (size_t i = 0; i < reads.size(); ++i) {
        const Expr x(graph, inputs[states + i]);
        require(x.size(reads[i].axis) == trips, "its scanned inputs have ", trips, " and ", x.size(reads[i].axis),
                " slices");
        run.inputs[states + i] = pass_in(x.at(reads[i].axis, reads[i].backwards ? trips - 1 - trip : trip).value());
      }
      for (size_t i = 0; i < states + writes.size(); ++i) run.outputs.push_back(network->add_slot());
      std::copy_n(run.outputs.begin(), states, join.inputs.begin());
      join.inputs.insert(join.inputs.end(), run.outputs.begin() + states, run.outputs.end());
      network->layers.push_back(std::move(run));
    }
    for (size_t i = 0; i < states + writes.size(); ++i)
      network->outputs.push_back({"", join.outputs.emplace_back(network->add_slot())});
    network->layers.push_back(std::move(join));
    return inlined;
  }

  /// From the last states, followed by every trip's scan outputs.
  Values finish(Graph& graph, const Values& values) const {
    Values results = part_of(values, 0, states);
    for (size_t i = 0; i < writes.size(); ++i) {
      const std::vector<Expr> trips = every(graph, values, states + i, int(writes.size()));
      const Expr all = trips.empty() ? nothing_scanned(graph, body.network->outputs[states + i]) : stack(trips, 0);
      results.push_back((writes[i].backwards ? all.flip(0) : all).move_axis(0, writes[i].axis).value());
    }
    return results;
  }
};

Inlining import_scan(NodeSpec& node, const Subgraphs& graphs) {
  if (node.opset < 9) fail(ErrorCode::Unsupported, "its batched form of opset 8 is not supported");
  const Subgraph& body = graph_named(graphs, "body");
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= body.first_captured, "num_scan_inputs is ", scanned, ", but it has ",
          body.first_captured, " inputs");
  const int states = body.first_captured - int(scanned);
  const int written = int(body.network->outputs.size()) - states;
  require(declared_inputs(body) == body.first_captured && written >= 0, "its body must have ", body.first_captured,
          " inputs and at least ", states, " outputs");
  return Scan{body, states, TimeAxis::read(node, "input", scanned), TimeAxis::read(node, "output", written)};
}

}  // namespace

Inlining call(std::shared_ptr<const Network> network) {
  return [network = std::move(network)](Graph&, const Values& inputs) { return Inlined{network, inputs}; };
}

Inlining import_control(std::string_view name, NodeSpec& node, const Subgraphs& graphs) {
  if (name != "If" && name != "Loop" && name != "Scan") return {};
  require(graphs.size() <= (name == "If" ? 2 : 1), "it has too many graphs");
  Inlining inlining = name == "If"     ? import_if(node, graphs)
                      : name == "Loop" ? import_loop(graphs)
                                       : import_scan(node, graphs);
  node.refuse_unread();
  return inlining;
}

}  // namespace convlite::onnx
