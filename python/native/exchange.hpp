// Tensors between Python and the library: NumPy arrays, DLPack in both directions, and the order of their streams.
#pragma once

#include "module.hpp"

namespace convlite::python {

/// Python's `convlite.Tensor`.
struct Tensor {
  cvl::Tensor handle;
  cvl_stream stream = nullptr;  ///< On a GPU, the stream in whose order the elements are valid.
  bool read_only = false;
};

/// A borrowed view is cheaper, and is good only while the caller holds the object. `Borrowed` may make it read-only.
enum class Hold : uint8_t { Owned, Borrowed, BorrowedToWrite };

/// A view of a NumPy array, a `convlite.Tensor` or any DLPack tensor. `name` is for errors.
Tensor import_tensor(py::handle object, std::string_view name, Hold hold = Hold::Owned);

/// A view of a host tensor, or a copy of one on a GPU.
py::object to_numpy(Tensor tensor);
/// The result of `__dlpack__`, once `stream` has been made to wait for the tensor.
py::object to_capsule(const Tensor& tensor, py::handle stream, bool versioned, bool copied);
py::tuple dlpack_device(cvl_device device);

/// Reads a type's name, or anything that `numpy.dtype` takes.
cvl_dtype to_dtype(py::handle dtype);
/// NumPy's type, or the name of one that NumPy lacks.
py::object from_dtype(cvl_dtype dtype);
/// Reads the integer that is a `cudaStream_t`.
cvl_stream to_stream(py::handle stream);

/// The tensors of one call:
///
///     Exchange exchange;
///     const cvl::Tensor x = exchange.read(argument, "x");
///     cvl::Tensor y = unlocked([&] { return compute(x, exchange.stream()); });
///     return exchange.give(std::move(y));
///
/// The call runs on the stream of its first GPU tensor, which for PyTorch and CuPy is their current stream. Tensors on
/// other streams are ordered before and after it, and the host never waits.
class Exchange {
 public:
  Exchange() = default;
  /// Runs on `stream`, unless that is None. The caller then keeps the tensors read until the work is done.
  explicit Exchange(py::handle stream);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  cvl::Tensor read(py::handle object, std::string_view name, Hold hold = Hold::Owned) {
    return take(object, name, false, hold);
  }
  /// Refuses a read-only tensor.
  cvl::Tensor write(py::handle object, std::string_view name, Hold hold = Hold::Owned) {
    return take(object, name, true, hold);
  }
  /// Good once all tensors are taken.
  cvl_stream stream() const { return stream_.value_or(nullptr); }
  /// A NumPy array if nothing else was taken, else a `convlite.Tensor`.
  py::object give(cvl::Tensor result) const;

 private:
  cvl::Tensor take(py::handle object, std::string_view name, bool written, Hold hold);

  std::optional<cvl_stream> stream_;
  bool stream_given_ = false;
  bool only_numpy_ = true;
  std::vector<std::pair<cvl_device, cvl_stream>> followers_;
};

}  // namespace convlite::python
