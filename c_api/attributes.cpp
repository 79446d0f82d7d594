#include "c_api/attributes.hpp"

#include "c_api/handles.hpp"
#include "c_api/lists.hpp"
#include "lite/tensors.hpp"

using namespace convlite;
using namespace convlite::c_api;

namespace {

template <class Make>
cvl_status set(cvl_attributes* attributes, const char* name, Make make) {
  return guard([&] { need(attributes, "attributes").attributes.insert_or_assign(need_text(name, "name"), make()); });
}

template <class T>
std::vector<T> list_of(const T* values, size_t count) {
  const std::span given = need_array(values, count, "values");
  return {given.begin(), given.end()};
}

const onnx::Attribute& find(const cvl_attributes* handle, const char* name) {
  const onnx::Attributes& attributes = need(handle, "attributes").attributes;
  const auto found = attributes.find(need_text(name, "name"));
  require(found != attributes.end(), "there is no attribute \"", name, "\"");
  return found->second;
}

template <class T>
const T& expect(const onnx::Attribute& attribute, const char* name, const char* kind) {
  require(std::holds_alternative<T>(attribute), "attribute \"", name, "\" is not ", kind);
  return std::get<T>(attribute);
}

Tensor as_tensor(const onnx::Attribute& attribute, const char* name) {
  if (const auto* one = std::get_if<int64_t>(&attribute)) return Tensor::from_integers({DType::I64, {}}, {one, 1});
  if (const auto* one = std::get_if<double>(&attribute)) return Tensor::from_reals({DType::F64, {}}, {one, 1});
  if (const auto* list = std::get_if<std::vector<int64_t>>(&attribute)) {
    return Tensor::from_integers({DType::I64, {std::ssize(*list)}}, *list);
  }
  if (const auto* list = std::get_if<std::vector<double>>(&attribute)) {
    return Tensor::from_reals({DType::F64, {std::ssize(*list)}}, *list);
  }
  return copy_to_host(expect<Tensor>(attribute, name, "numeric"), nullptr);
}

}  // namespace

cvl_status cvl_attributes_create(cvl_attributes** attributes) {
  return create(attributes, "attributes", [] { return onnx::Attributes{}; });
}

void cvl_attributes_destroy(cvl_attributes* attributes) { delete attributes; }

cvl_status cvl_attributes_set_int(cvl_attributes* attributes, const char* name, int64_t value) {
  return set(attributes, name, [&] { return value; });
}

cvl_status cvl_attributes_set_ints(cvl_attributes* attributes, const char* name, const int64_t* values, size_t count) {
  return set(attributes, name, [&] { return list_of(values, count); });
}

cvl_status cvl_attributes_set_float(cvl_attributes* attributes, const char* name, double value) {
  return set(attributes, name, [&] { return value; });
}

cvl_status cvl_attributes_set_floats(cvl_attributes* attributes, const char* name, const double* values, size_t count) {
  return set(attributes, name, [&] { return list_of(values, count); });
}

cvl_status cvl_attributes_set_string(cvl_attributes* attributes, const char* name, const char* value) {
  return set(attributes, name, [&] { return need_text(value, "value"); });
}

cvl_status cvl_attributes_set_tensor(cvl_attributes* attributes, const char* name, const cvl_tensor* value) {
  return set(attributes, name, [&] { return copy_to_host(need_tensor(value, "value"), nullptr); });
}

const char* cvl_attributes_name(const cvl_attributes* attributes, size_t index) {
  return attributes != nullptr ? key_at(attributes->attributes, index) : nullptr;
}

cvl_status cvl_attributes_get_int(const cvl_attributes* attributes, const char* name, int64_t* value) {
  return guard([&] { need(value, "value") = expect<int64_t>(find(attributes, name), name, "an integer"); });
}

cvl_status cvl_attributes_get_float(const cvl_attributes* attributes, const char* name, double* value) {
  return guard([&] {
    const onnx::Attribute& attribute = find(attributes, name);
    const auto* integer = std::get_if<int64_t>(&attribute);
    need(value, "value") = integer != nullptr ? double(*integer) : expect<double>(attribute, name, "a number");
  });
}

cvl_status cvl_attributes_get_string(const cvl_attributes* attributes, const char* name, const char** value) {
  return guard([&] { need(value, "value") = expect<std::string>(find(attributes, name), name, "a string").c_str(); });
}

cvl_status cvl_attributes_get_tensor(const cvl_attributes* attributes, const char* name, cvl_tensor** value) {
  return create(value, "value", [&] { return as_tensor(find(attributes, name), name); });
}
