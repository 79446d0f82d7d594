// Uses the C interface as a program would, and aborts where the library breaks a promise.
#pragma once

#include <convlite.h>

#include <memory>
#include <string>
#include <vector>

#include "choices.hpp"

namespace convlite::fuzz {

/// Where models run. Their inputs and outputs, and the kernels' operands, are always on the host.
inline const char* device_name = "cpu";

void expect(bool holds, const char* promise);
/// A failure must be the input's fault, and have a message that is safe to print.
bool succeeds(cvl_status status);

template <class T>
using Handle = std::shared_ptr<T>;
using Tensor = Handle<cvl_tensor>;
using Shape = std::vector<int64_t>;

/// What `create` writes to its last argument; null if it fails.
template <class T, class Create, class... Arguments>
Handle<T> made(void (*destroy)(T*), const Create& create, Arguments... arguments) {
  T* handle = nullptr;
  const bool is_made = succeeds(create(arguments..., &handle));
  expect(is_made == (handle != nullptr), "a handle comes with success, and only then");
  return {handle, destroy};
}

const std::vector<std::string>& operator_names();
cvl_dtype any_dtype(Choices& choose);
Shape any_shape(Choices& choose);
Shape shape_of(const Tensor& tensor);
/// Whether it is worth a run's time. An empty tensor is, whatever its other sizes.
bool is_small(const Shape& shape);
/// Seeded values with any strides, in an allocation that ends where they do. Null unless the shape is small.
Tensor make_tensor(Choices& choose, cvl_dtype dtype, const Shape& shape);
/// A tensor that `port` declares.
Tensor make_input(Choices& choose, const cvl_port* port);
/// Reads every element of a small tensor.
void read_all(const Tensor& tensor);
std::vector<cvl_tensor*> pointers_to(const std::vector<Tensor>& tensors);

/// In any precision. It also picks the instruction set of the next model.
Handle<cvl_options> make_options(Choices& choose);
/// An ONNX file, or a cfg, which gets as many seeded weights as it needs.
Handle<cvl_model> load(std::string_view file, Choices& choose);
/// Returns the outputs; none if the run fails.
std::vector<Tensor> run_model(const cvl_model* model, Choices& choose);
/// Runs one of the vision tasks on seeded pictures.
void run_task(const cvl_model* model, const cvl_settings* settings, Choices& choose);

}  // namespace convlite::fuzz
