// What users do with their tensors, wherever those live: wrap, view, copy and fill.
#pragma once

#include "ops/op.hpp"

namespace convlite {

/// A view of the user's memory, of which `bytes` may be used from `data` on. No strides mean row-major.
Tensor wrap_tensor(const TensorType& type, const std::optional<Shape>& strides, Place place, void* data, size_t bytes);

/// Whether their ranges of addresses do, which views with gaps can without sharing an element.
bool ranges_meet(const Tensor& a, const Tensor& b);

/// The result of a view operator, in the same memory. Fails where that needs a copy.
Tensor view_of(const Tensor& tensor, const Op& view);
/// One size may be -1.
Tensor reshaped(const Tensor& tensor, Shape shape);

/// Within a GPU the copy is only queued on the native `stream`; otherwise it is finished on return.
void copy_tensor(const Tensor& from, const Tensor& to, void* stream);
Tensor copy_to_host(const Tensor& tensor, void* stream);
void fill_tensor(const Tensor& tensor, double value, void* stream);

}  // namespace convlite
