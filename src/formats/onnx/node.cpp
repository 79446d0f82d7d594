#include "formats/onnx/node.hpp"

namespace convlite::onnx {
namespace {

bool is_empty_list(const Attribute& attribute) {
  const auto* integers = std::get_if<Integers>(&attribute);
  const auto* reals = std::get_if<std::vector<double>>(&attribute);
  const auto* strings = std::get_if<std::vector<std::string>>(&attribute);
  return (integers != nullptr && integers->empty()) || (reals != nullptr && reals->empty()) ||
         (strings != nullptr && strings->empty());
}

template <class T>
bool holds(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  return found != attributes.end() && std::holds_alternative<T>(found->second);
}

template <class T, class Fallback>
T or_fallback(const T* value, const std::optional<Fallback>& fallback, std::string_view name) {
  require(value != nullptr || fallback, "attribute \"", name, "\" is missing");
  return value != nullptr ? *value : T(*fallback);
}

template <class T>
T or_empty(const T* list) {
  return list != nullptr ? *list : T{};
}

}  // namespace

template <class T>
const T* NodeSpec::find(std::string_view name, std::string_view type) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  read_.insert(&found->second);
  const T* value = std::get_if<T>(&found->second);
  require(value != nullptr || is_empty_list(found->second), "attribute \"", name, "\" must be ", type);
  return value;
}

int64_t NodeSpec::integer(std::string_view name, std::optional<int64_t> fallback) {
  return or_fallback(find<int64_t>(name, "an integer"), fallback, name);
}

double NodeSpec::real(std::string_view name, std::optional<double> fallback) {
  if (holds<int64_t>(attributes_, name)) return double(integer(name));
  return or_fallback(find<double>(name, "a number"), fallback, name);
}

std::string NodeSpec::string(std::string_view name, std::optional<std::string_view> fallback) {
  return or_fallback(find<std::string>(name, "text"), fallback, name);
}

int NodeSpec::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string value = string(name, *choices.begin());
  const auto* found = std::ranges::find(choices, value);
  if (found == choices.end()) fail(ErrorCode::Unsupported, name, " \"", value, "\" is not supported");
  return int(found - choices.begin());
}

std::optional<DType> NodeSpec::dtype(std::string_view name) {
  const int64_t number = integer(name, 0);
  return number != 0 ? std::optional(element_type(number)) : std::nullopt;
}

Tensor NodeSpec::tensor(std::string_view name) {
  return or_fallback(find<Tensor>(name, "a tensor"), std::optional<Tensor>(), name);
}

Integers NodeSpec::integers(std::string_view name) { return or_empty(find<Integers>(name, "a list of integers")); }

std::vector<double> NodeSpec::reals(std::string_view name) {
  if (!holds<Integers>(attributes_, name)) return or_empty(find<std::vector<double>>(name, "a list of numbers"));
  const Integers list = integers(name);
  return {list.begin(), list.end()};
}

std::vector<std::string> NodeSpec::strings(std::string_view name) {
  return or_empty(find<std::vector<std::string>>(name, "a list of texts"));
}

void NodeSpec::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (has(name)) read_.insert(&attributes_.find(name)->second);
  }
}

void NodeSpec::only(std::string_view name, int64_t supported) {
  const int64_t value = integer(name, supported);
  if (value != supported) fail(ErrorCode::Unsupported, name, " ", value, " is not supported");
}

void NodeSpec::refuse_unread() const {
  for (const auto& [name, value] : attributes_) {
    if (!read_.contains(&value)) fail(ErrorCode::Unsupported, "attribute \"", name, "\" is not supported");
  }
}

std::vector<Expr> Operands::all() const {
  std::vector<Expr> exprs;
  for (const Value value : values) exprs.emplace_back(graph, value);
  return exprs;
}

Integers Operands::integers_or(int index, const Integers& attribute) const {
  return (*this)[index] ? (*this)[index].integers() : attribute;
}

Results::Results(const std::vector<Expr>& exprs) {
  for (const Expr& expr : exprs) values.push_back(expr.value());
}

Lowering to_lowering(Formula formula) {
  // Shared, since a loop copies its layers for each trip, and a formula may hold long lists.
  return [shared = std::make_shared<const Formula>(std::move(formula))](Graph& graph, const Values& inputs) {
    return (*shared)({graph, inputs}).values;
  };
}

std::vector<Expr> split_into(Expr x, int64_t axis, const Integers& sizes) {
  std::vector<Expr> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(x.slice(axis, start, size));
    start += size;
  }
  require(start == x.size(axis), "the parts add up to ", start, ", but axis ", axis, " of ", x.shape(), " has ",
          x.size(axis));
  return parts;
}

DType element_type(int64_t number) {
  if (const std::optional<DType> dtype = dtype_from_number(number)) return *dtype;
  const std::map<int64_t, std::string_view> names{
      {8, "string"},      {14, "complex64"},      {15, "complex128"}, {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
      {19, "float8e5m2"}, {20, "float8e5m2fnuz"}, {23, "float4e2m1"}, {24, "float8e8m0"},   {25, "uint2"},
      {26, "int2"}};
  const std::string name = names.contains(number) ? text(names.at(number)) : text("number ", number);
  fail(ErrorCode::Unsupported, "the element type ", name, " is not supported");
}

int64_t bounded(int64_t value) {
  constexpr int64_t kLimit = int64_t{1} << 31;
  require(value >= -kLimit && value <= kLimit, value, " is past the limit of ", kLimit, " for a size or an amount");
  return value;
}

}  // namespace convlite::onnx
