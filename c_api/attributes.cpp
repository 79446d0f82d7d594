#include "c_api/attributes.hpp"

#include "c_api/handles.hpp"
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
