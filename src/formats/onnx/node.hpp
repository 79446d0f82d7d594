// What an operator's importer sees: its node's attributes at load time, and its operands once shapes are known.
#pragma once

#include <set>

#include "formats/onnx/operators.hpp"
#include "graph/expr.hpp"

namespace convlite::onnx {

inline constexpr int kNewestOpset = 29;

using build::Expr;
using Integers = std::vector<int64_t>;

/// Ticks off each attribute as it is read, so that one which no importer understands cannot pass unnoticed.
/// An attribute without a fallback is required.
class NodeSpec {
 public:
  NodeSpec(const Attributes& attributes, int version, int inputs, int outputs)
      : opset(version), input_count(inputs), output_count(outputs), attributes_(attributes) {}

  bool has(std::string_view name) const { return attributes_.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {});
  std::string string(std::string_view name, std::optional<std::string_view> fallback = {});
  /// The position of the attribute's text among `choices`, of which the first is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices);
  /// None if it is absent or zero.
  std::optional<DType> dtype(std::string_view name);
  Tensor tensor(std::string_view name);
  // These are empty where the attribute is absent.
  Integers integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  std::vector<std::string> strings(std::string_view name);

  /// Accepts attributes that cannot change an inference's result.
  void ignore(std::initializer_list<std::string_view> names);
  /// Refuses any value but this default.
  void only(std::string_view name, int64_t supported);
  void refuse_unread() const;

  const int opset;  ///< Of the operator's domain.
  const int input_count;
  const int output_count;

 private:
  template <class T>
  const T* find(std::string_view name, std::string_view type);

  const Attributes& attributes_;
  std::set<const Attribute*> read_;
};

/// A node's inputs. An omitted one is absent, also past the end.
struct Operands {
  Graph& graph;
  const Values& values;

  int size() const { return int(values.size()); }
  Expr operator[](int index) const { return {graph, optional_at(values, index)}; }
  std::vector<Expr> all() const;
  /// The integers of an input that older opsets gave as an attribute.
  Integers integers_or(int index, const Integers& attribute) const;
};

struct Results {
  Results(Expr only) : values{only.value()} {}  // NOLINT(google-explicit-constructor)
  Results(std::initializer_list<Expr> exprs) : Results(std::vector(exprs)) {}
  Results(const std::vector<Expr>& exprs);  // NOLINT(google-explicit-constructor)

  Values values;
};

using Formula = std::function<Results(const Operands& in)>;
Lowering to_lowering(Formula formula);

/// Refuses sizes that do not add up to the axis.
std::vector<Expr> split_into(Expr x, int64_t axis, const Integers& sizes);

/// Fails for a type that ONNX has and this library does not.
DType element_type(int64_t number);
/// Refuses a size or amount so large that arithmetic on it could overflow.
int64_t bounded(int64_t value);

}  // namespace convlite::onnx
