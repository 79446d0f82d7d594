// RNN, GRU and LSTM, unrolled over time. The input's share of the gates is one product for all steps.
#include "formats/onnx/operators/activations.hpp"

namespace convlite::onnx {
namespace {

constexpr int64_t kMostSteps = 4096;

enum Input : int { kSequence, kWeights, kRecurrence, kBiases, kLengths, kFirstHidden, kFirstCell, kPeepholes };
enum class Direction : uint8_t { Forward, Reverse, Both };

/// One direction's weights and activations.
struct Cell {
  int64_t width = 0;
  Expr recurrence;  ///< [hidden, gates·hidden]
  Expr bias;        ///< Of the recurrence; optional, as the peepholes are.
  Expr peepholes;
  std::span<const Activation> activations;
  double clip = kInfinity;

  Expr gate(Expr gates, int first, int count = 1) const { return gates.slice(-1, first * width, count * width); }
  /// The hidden state's share of some gates.
  Expr recur(Expr hidden, int first, int count) const {
    const Expr product = matmul(hidden, gate(recurrence, first, count));
    return bias ? product + gate(bias, first, count) : product;
  }
  Expr activate(int which, Expr x) const {
    return activations[which](clip < kInfinity ? x.apply(Function::Clip, -clip, clip) : x);
  }
};

/// The hidden state, then any other.
using State = std::vector<Expr>;
using Step = std::function<State(const Cell& cell, Expr projected, const State& state)>;

struct Recurrence {
  Recurrence(NodeSpec& node, int gate_count, const std::vector<std::string>& defaults, Step step_function)
      : gates(gate_count),
        direction(Direction(node.choice("direction", {"forward", "reverse", "bidirectional"}))),
        batch_first(node.flag("layout")),
        clip(node.real("clip", kInfinity)),
        step(std::move(step_function)),
        activation_count(defaults.size()) {
    node.ignore({"hidden_size", "output_sequence"});
    std::vector<std::string> names = node.strings("activations");
    for (size_t i = 0; !node.has("activations") && i < 2 * defaults.size(); ++i)
      names.push_back(defaults[i % defaults.size()]);
    require(names.size() >= directions() * defaults.size(), "it needs ", directions() * defaults.size(),
            " activations");
    names.resize(directions() * defaults.size());
    std::array lists{node.reals("activation_alpha"), node.reals("activation_beta")};
    for (const std::string& name : names) {
      std::vector<double> parameters;
      for (int i = 0; i < parameter_count(name) && !lists[i].empty(); ++i) {
        parameters.push_back(lists[i].front());
        lists[i].erase(lists[i].begin());
      }
      activations.push_back(named_activation(name, parameters));
    }
  }

  int directions() const { return direction == Direction::Both ? 2 : 1; }
  /// Swaps the batch with the time or the direction, if it comes first.
  Expr swapped(Expr x) const { return batch_first ? x.move_axis(0, 1) : x; }

  Cell cell_of(const Operands& in, int which) const {
    const int64_t width = in[kRecurrence].with_rank(3, "R").size(2);
    require(in[kRecurrence].shape() == Shape{directions(), gates * width, width}, "R ", in[kRecurrence].shape(),
            " does not fit ", directions(), " directions of ", gates, " gates");
    return {width,
            in[kRecurrence].at(0, which).move_axis(0, 1),
            in[kBiases] ? in[kBiases].reshape({directions(), 2, gates * width}).at(0, which).at(0, 1) : Expr{},
            in[kPeepholes] ? in[kPeepholes].reshape({directions(), 3 * width}).at(0, which) : Expr{},
            std::span(activations).subspan(which * activation_count, activation_count),
            clip};
  }

  /// One direction's outputs at every step, then its last state.
  std::vector<Expr> run(const Operands& in, int which, int state_count) const {
    const Cell cell = cell_of(in, which);
    const Expr lengths = in[kLengths] ? in[kLengths].along(0, 2) : Expr{};
    const auto in_order = [&](Expr x) {
      if (direction != Direction::Reverse && which == 0) return x;
      return lengths ? reversed_sequences(x, lengths, 0) : x.flip(0);
    };
    Expr projected =
        matmul(swapped(in[kSequence].with_rank(3, "X")), in[kWeights].with_rank(3, "W").at(0, which).move_axis(0, 1));
    if (in[kBiases]) projected = projected + cell.gate(in[kBiases].at(0, which), 0, gates);
    projected = in_order(projected);
    if (projected.size(0) > kMostSteps) fail(ErrorCode::Unsupported, "a sequence is limited to ", kMostSteps, " steps");

    const Expr zeros = cell.gate(projected, 0).filled(0).at(0, 0);
    State state;
    for (int i = 0; i < state_count; ++i) {
      state.push_back(in[kFirstHidden + i] ? swapped(in[kFirstHidden + i]).at(0, which).expand(zeros.shape()) : zeros);
    }
    std::vector<Expr> outputs;
    for (int64_t time = 0; time < projected.size(0); ++time) {
      const State next = step(cell, projected.at(0, time), state);
      const Expr active = lengths ? less(double(time), lengths) : Expr{};
      outputs.push_back(active ? select(active, next[0], 0) : next[0]);
      for (int i = 0; i < state_count; ++i) state[i] = active ? select(active, next[i], state[i]) : next[i];
    }
    state.insert(state.begin(), in_order(stack(outputs, 0)));
    return state;
  }

  Results operator()(const Operands& in) const {
    const int state_count = gates == 4 ? 2 : 1;
    std::vector<std::vector<Expr>> by_output(1 + state_count);
    for (int which = 0; which < directions(); ++which) {
      const std::vector<Expr> results = run(in, which, state_count);
      for (size_t i = 0; i < results.size(); ++i) by_output[i].push_back(results[i]);
    }
    std::vector<Expr> results{stack(by_output[0], 1).move_axis(2, batch_first ? 0 : 2)};
    for (int i = 1; i <= state_count; ++i) results.push_back(swapped(stack(by_output[i], 0)));
    return results;
  }

  int gates;
  Direction direction;
  bool batch_first;
  double clip;
  Step step;
  size_t activation_count;  ///< For each direction.
  std::vector<Activation> activations;
};

Formula rnn(NodeSpec& node) {
  return Recurrence(node, 1, {"Tanh"}, [](const Cell& cell, Expr projected, const State& state) -> State {
    return {cell.activate(0, cell.recur(state[0], 0, 1) + projected)};
  });
}

/// The gates are update, reset and candidate.
Formula gru(NodeSpec& node) {
  const bool resets_last = node.flag("linear_before_reset");
  return Recurrence(node, 3, {"Sigmoid", "Tanh"}, [=](const Cell& cell, Expr projected, const State& state) -> State {
    const Expr hidden = state[0];
    const Expr gates = cell.activate(0, cell.recur(hidden, 0, 2) + cell.gate(projected, 0, 2));
    const Expr reset = cell.gate(gates, 1);
    const Expr recurred = resets_last ? reset * cell.recur(hidden, 2, 1) : cell.recur(reset * hidden, 2, 1);
    const Expr candidate = cell.activate(1, recurred + cell.gate(projected, 2));
    return {candidate + cell.gate(gates, 0) * (hidden - candidate)};
  });
}

/// The gates are input, output, forget and candidate.
Formula lstm(NodeSpec& node) {
  const bool coupled = node.flag("input_forget");
  return Recurrence(
      node, 4, {"Sigmoid", "Tanh", "Tanh"}, [=](const Cell& cell, Expr projected, const State& state) -> State {
        const Expr sums = cell.recur(state[0], 0, 4) + projected;
        const Expr together = cell.activate(0, cell.gate(sums, 0, 3));
        const auto gate = [&](int index, Expr memory) {
          return cell.peepholes ? cell.activate(0, cell.gate(sums, index) + cell.gate(cell.peepholes, index) * memory)
                                : cell.gate(together, index);
        };
        const Expr input = gate(0, state[1]);
        const Expr memory =
            (coupled ? 1 - input : gate(2, state[1])) * state[1] + input * cell.activate(1, cell.gate(sums, 3));
        return {gate(1, memory) * cell.activations[2](memory), memory};
      });
}

constexpr auto kRows = std::to_array<Row>({{"GRU", 6, gru}, {"LSTM", 8, lstm}, {"RNN", 6, rnn}});

}  // namespace

Rows recurrent_rows() { return kRows; }

}  // namespace convlite::onnx
