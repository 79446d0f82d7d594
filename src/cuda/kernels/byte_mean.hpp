// The global average pool of a quantised network, in one pass over its bytes.
#pragma once

#include "graph/graph.hpp"
#include "ops/quantisation.hpp"

namespace convlite::cuda {

/// The mean over the pixels of U8 [N, C, H, W], as [N, C, 1, 1].
struct ByteMean {
  static constexpr std::string_view kName = "ByteMean";
  /// A thread block walks all of a picture's pixels.
  static constexpr int kMostPixels = 512;
  ops::Quantisation from;
  DType real = DType::F32;
  std::optional<ops::Quantisation> to = {};  ///< Without it, the result's type is `real`.

  auto attributes() const { return std::tie(from, real, to); }
  Types infer(InputTypes in) const { return {{to ? to->dtype : real, in[0].shape.with(2, 1).with(3, 1)}}; }
  void reference(const Tensors& in, const Tensors& out) const;
};

Graph fuse_byte_means(const Graph& graph);

}  // namespace convlite::cuda
