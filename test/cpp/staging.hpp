// Brings a test's graph and tensors to the runtime.
#pragma once

#include "core/device.hpp"
#include "graph/network.hpp"

namespace convlite::test {

/// A network of one layer, for inputs of any shape. `graph` must outlive it.
Network as_network(const Graph& graph);

/// The bytes of a host tensor's block, from its owner's address to the end of its last element.
std::span<char> block_of(const Tensor& tensor);

/// A copy of that whole block at `place`, which keeps the tensor's strides, its gaps and its misalignment.
Tensor upload(const Tensor& tensor, Allocator& allocator, Stream& stream, Place place);

}  // namespace convlite::test
