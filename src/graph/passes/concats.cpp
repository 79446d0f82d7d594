#include <map>

#include "graph/passes/patterns.hpp"
#include "graph/rewrite.hpp"
#include "ops/views.hpp"

namespace convlite::passes {

Graph nest_concatenations(const Graph& source) {
  std::map<std::vector<int>, Value> joined;  // By axis, then parts.
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const auto* concat = node.op.as<ops::Concat>();
    if (concat == nullptr) return {};
    std::vector<int> key{concat->axis};
    Values parts;
    for (const Value input : inputs) {
      key.push_back(input.id);
      parts.push_back(input);
      if (const auto earlier = joined.find(key); earlier != joined.end()) parts = {earlier->second};
    }
    return {joined[key] = parts.size() == 1 ? parts[0] : rewriter.target.add(node.op, parts)};
  });
}

}  // namespace convlite::passes
