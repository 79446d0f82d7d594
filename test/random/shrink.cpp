#include "shrink.hpp"

#include "estimate.hpp"
#include "graph/layout.hpp"

namespace convlite::test {
namespace {

/// In the place of `value` comes `other`, or else a new input that holds `contents`.
struct Substitution {
  Value value = {};
  Value other = {};
  Tensor contents = {};
};

/// Copies what some outputs need into a new trial.
class Excerpt {
 public:
  Excerpt(const Trial& source, Substitution substitution)
      : source_(source), substitution_(std::move(substitution)), copies_(source.graph.value_count()) {}

  /// Those that were outputs before keep their layouts.
  Trial of(const Values& outputs) && {
    Values copied;
    for (const Value output : outputs) {
      copied.push_back(copy(output));
      const size_t index = position(source_.graph.outputs(), output);
      result_.outputs.push_back(index < source_.outputs.size() ? source_.outputs[index]
                                                               : unwritten(source_.graph.type(output)));
    }
    result_.graph.set_outputs(copied);
    result_.setting = source_.setting;
    return std::move(result_);
  }

 private:
  static size_t position(const Values& values, Value value) {
    return std::ranges::find(values, value) - values.begin();
  }

  Value add_input(const Tensor& contents) { return result_.graph.add_input(result_.inputs.emplace_back(contents)); }

  Value copy(Value value) {
    if (!value || copies_[value.id]) return value ? copies_[value.id] : value;
    Value& own = copies_[value.id];
    const Graph& graph = source_.graph;
    if (value == substitution_.value)
      return own = substitution_.other ? copy(substitution_.other) : add_input(substitution_.contents);
    if (const Tensor* constant = graph.constant(value)) return own = result_.graph.add_constant(*constant);
    const Node* node = graph.producer(value);
    if (node == nullptr) return own = add_input(source_.inputs[position(graph.inputs(), value)]);
    Values inputs;
    for (const Value input : node->inputs) inputs.push_back(copy(input));
    const Values outputs = result_.graph.add_many(node->op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node->outputs[i] != substitution_.value) copies_[node->outputs[i].id] = outputs[i];
    }
    return own;
  }

  const Trial& source_;
  Substitution substitution_;
  Values copies_;
  Trial result_;
};

/// Each method tries one kind of step, and takes the first that still fails.
class Shrinker {
 public:
  Shrinker(Trial trial, const Fails& fails) : trial_(std::move(trial)), fails_(fails) {}

  Trial run() && {
    while (end_earlier() || drop_output() || start_later() || skip_node() || plain_layout() || plain_setting()) {
    }
    return std::move(trial_);
  }

 private:
  const Graph& graph() const { return trial_.graph; }

  bool take(Trial smaller) {
    if (!fails_(smaller)) return false;
    trial_ = std::move(smaller);
    return true;
  }

  bool take(const Values& outputs, const Substitution& substitution = {}) {
    Trial smaller = Excerpt(trial_, substitution).of(outputs);
    return size_of(smaller) < size_of(trial_) && take(std::move(smaller));
  }

  static std::array<size_t, 3> size_of(const Trial& trial) {
    return {trial.graph.nodes().size(), trial.outputs.size(), trial.inputs.size()};
  }

  bool end_earlier() {
    return std::ranges::any_of(graph().nodes(), [&](const Node& node) { return take({node.outputs[0]}); });
  }

  bool drop_output() {
    for (size_t i = 0; graph().outputs().size() > 1 && i < graph().outputs().size(); ++i) {
      Values outputs = graph().outputs();
      outputs.erase(outputs.begin() + int64_t(i));
      if (take(outputs)) return true;
    }
    return false;
  }

  bool start_later() {
    const std::optional<std::vector<Estimate>> estimates = estimate(trial_);
    for (size_t i = graph().nodes().size(); estimates && i-- > 0;) {
      const Value value = graph().nodes()[i].outputs[0];
      const Tensor contents = (*estimates)[value.id].tensor(graph().dtype(value));
      for (const Placement& placement : {Placement{}, Placement::channels_last(contents.shape.rank())}) {
        if (take(graph().outputs(), {value, {}, placed(contents, placement)})) return true;
      }
    }
    return false;
  }

  bool skip_node() {
    for (const Node& node : graph().nodes()) {
      for (const Value input : node.inputs) {
        const bool fits = input && graph().type(input) == graph().type(node.outputs[0]);
        if (fits && take(graph().outputs(), {node.outputs[0], input})) return true;
      }
    }
    return false;
  }

  bool plain_layout() {
    for (const auto tensors : {&Trial::inputs, &Trial::outputs}) {
      for (size_t i = 0; i < (trial_.*tensors).size(); ++i) {
        Trial plainer = trial_;
        Tensor& tensor = (plainer.*tensors)[i];
        const External before = External::of(tensor);
        tensor = placed(tensor);
        if (External::of(tensor) != before && take(plainer)) return true;
      }
    }
    return false;
  }

  bool plain_setting() {
    const auto reset = [&](auto field) {
      Trial plainer = trial_;
      plainer.setting.*field = Setting{}.*field;
      return plainer.setting.*field != trial_.setting.*field && take(plainer);
    };
    return reset(&Setting::precision) || reset(&Setting::threads) || reset(&Setting::level2_bytes) ||
           reset(&Setting::tuning_seed);
  }

  Trial trial_;
  const Fails& fails_;
};

}  // namespace

Trial shrink(Trial trial, const Fails& fails) { return Shrinker(std::move(trial), fails).run(); }

}  // namespace convlite::test
