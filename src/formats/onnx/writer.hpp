// Writes a network that did not come from an ONNX file as one.
#pragma once

#include "graph/network.hpp"

namespace convlite::onnx {

/// The file's bytes, with the network's ports and metadata. Open sizes stay open. It covers the primitives that
/// Darknet's layers and plain convolutional networks become, and names the layer of any other as unsupported.
std::string write(const Network& network);

}  // namespace convlite::onnx
