// An element-wise function of one 8-bit tensor has 256 values, whatever steps it takes.
#include <map>
#include <numeric>

#include "graph/passes/integers.hpp"
#include "graph/rewrite.hpp"
#include "ops/integer.hpp"

namespace convlite::passes {
namespace {

constexpr int64_t kEntries = 256;

/// A value, as its entry for each bit pattern of `bytes`.
struct Table {
  Value bytes;
  Tensor entries;
};

template <class... Ops>
bool is_one_of(const Op& op) {
  return ((op.as<Ops>() != nullptr) || ...);
}

bool is_element_wise(const Op& op) {
  using namespace ops;
  return is_one_of<Unary, Binary, Select, Copy, Quantise, Dequantise, Lookup>(op);
}

Tensor every_byte(DType dtype) {
  Tensor bytes = Tensor::empty({dtype, {kEntries}});
  std::iota(bytes.as<uint8_t>(), bytes.as<uint8_t>() + kEntries, 0);
  return bytes;
}

class Tabulator {
 public:
  explicit Tabulator(const Graph& source) : source_(source), is_stored_(source.value_count()) {
    for (const Node& node : source.nodes()) {
      for (const Value input : node.inputs) {
        if (input && !is_element_wise(node.op)) is_stored_[input.id] = true;
      }
    }
  }

  Values operator()(Rewriter& rewriter, const Node& node, const Values& /*inputs*/) {
    const std::optional<Table> table = is_element_wise(node.op) ? table_of(node) : std::nullopt;
    if (!table) return {};
    const Value result = node.outputs[0];
    const bool is_bytes = ops::is_byte(table->entries.dtype);
    // What follows a tensor that is written in any case starts from it, and so lets go of the ones before.
    if (!is_bytes || !is_stored_[result.id]) tables_[result.id] = *table;
    if (!is_bytes) return {};
    const Value bytes = rewriter.mapped(table->bytes);
    if (table->entries.integers() == every_byte(source_.dtype(table->bytes)).integers()) return {bytes};
    return {rewriter.target.add(ops::Lookup{}, {bytes, rewriter.target.add_constant(table->entries)})};
  }

 private:
  /// Without `bytes` for a constant that is one number.
  std::optional<Table> table_of(Value value) const {
    if (const auto found = tables_.find(value.id); found != tables_.end()) return found->second;
    const DType dtype = source_.dtype(value);
    const Tensor* constant = source_.constant(value);
    if (constant == nullptr) return ops::is_byte(dtype) ? std::optional(Table{value, every_byte(dtype)}) : std::nullopt;
    if (bit_width(dtype) < 8 || constant->extent().size() != byte_size(dtype)) return std::nullopt;
    return Table{{}, {{{dtype, {kEntries}}, {0}}, constant->data, constant->owner}};
  }

  std::optional<Table> table_of(const Node& node) const {
    Value bytes;
    std::vector<Tensor> operands;
    for (const Value input : node.inputs) {
      if (node.op.as<ops::Lookup>() != nullptr && operands.size() == ops::Lookup::kTable) {
        if (source_.constant(input) == nullptr) return std::nullopt;
        operands.push_back(*source_.constant(input));
        continue;
      }
      const std::optional<Table> table = table_of(input);
      if (!table || (bytes && table->bytes && table->bytes != bytes)) return std::nullopt;
      if (table->bytes) bytes = table->bytes;
      operands.push_back(table->entries);
    }
    return Table{bytes, evaluate(node.op, operands)[0]};
  }

  const Graph& source_;
  std::vector<bool> is_stored_;
  std::map<int, Table> tables_;
};

}  // namespace

Graph tabulate_functions(const Graph& graph) { return Rewriter::apply(graph, Tabulator(graph)); }

}  // namespace convlite::passes
