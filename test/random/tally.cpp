#include "tally.hpp"

#include <iostream>

namespace convlite::test {
namespace {

/// In the graph or its setting. I8 stands for both kinds of bytes.
DType coarsest_type(const Trial& trial) {
  for (const DType dtype : {DType::U8, DType::I8, DType::BF16, DType::F16}) {
    const auto makes_it = [&](const Node& node) { return trial.graph.dtype(node.outputs[0]) == dtype; };
    if (trial.setting.honoured_precision() == dtype || std::ranges::any_of(trial.graph.nodes(), makes_it))
      return is_float(dtype) ? dtype : DType::I8;
  }
  return DType::F32;
}

void print_counts(std::string_view title, const std::map<std::string, int64_t>& counts) {
  std::string list;
  for (const auto& [name, count] : counts) list += text(list.empty() ? "" : ", ", name, " ", count);
  std::cout << title << ": " << list << '\n';
}

}  // namespace

void Tally::add(uint64_t seed, const Trial& trial, const Verdict& verdict) {
  ++(verdict.compared ? compared_ : passed_over_);
  if (!verdict.compared) return;
  ++targets_[trial.setting.target.name];
  for (const auto& step : verdict.steps) ++steps_[step.first];
  if (!verdict.fault.empty()) {
    ++faults_;
    return;
  }
  Kind& kind = kinds_[coarsest_type(trial)];
  ++kind.graphs;
  kind.tolerances.insert(kind.tolerances.end(), verdict.tolerances.begin(), verdict.tolerances.end());
  kind.worst = std::max(kind.worst, {verdict.worst, seed});
}

void Tally::print() {
  print_counts("targets", targets_);
  print_counts("steps", steps_);
  std::cout.precision(2);
  for (auto& [dtype, kind] : kinds_) {
    std::vector<double>& tolerances = kind.tolerances;
    if (tolerances.empty()) continue;
    std::ranges::sort(tolerances);
    std::cout << to_string(dtype) << ": " << kind.graphs << " graphs; tolerance " << tolerances[tolerances.size() / 2]
              << " of an output's size, and under " << tolerances[tolerances.size() * 9 / 10]
              << " for nine in ten; seed " << kind.worst.second << " used " << kind.worst.first << " of it\n";
  }
  std::cout << compared_ << " graphs compared, " << faults_ << " wrong; " << passed_over_
            << " had no promised answer\n";
}

}  // namespace convlite::test
