// Operators that only the CUDA backend has, and the passes that make them. They run once precision is settled.
#pragma once

#include "graph/graph.hpp"
#include "ops/elementwise.hpp"

namespace convlite::cuda {

/// x · gate(W₂ · activation(W₁ · mean(x) + b₁) + b₂), for x of [N, C, H, W] and its mean over the pixels.
/// W₁ is [R, C] and W₂ is [C, R]. They and the biases are float32 constants.
struct SqueezeExcite {
  static constexpr std::string_view kName = "SqueezeExcite";
  enum Input : int { kData, kSqueezeWeight, kSqueezeBias, kExciteWeight, kExciteBias };
  /// R is a power of two between these, and C a multiple of 8.
  static constexpr int kFewestHidden = 4;
  static constexpr int kMostHidden = 256;
  ops::Function activation;
  ops::Function gate;

  auto attributes() const { return std::tie(activation, gate); }
  static Types infer(InputTypes in) { return {in[kData]}; }
  void reference(const Tensors& in, const Tensors& out) const;
};

/// softmax(scale · Q·K + mask) · V in a 16-bit type, for Q of [..., M, D], K of [..., D, N] and V of [..., N, E].
/// The mask is optional.
struct Attention {
  static constexpr std::string_view kName = "Attention";
  enum Input : int { kQueries, kKeys, kValues, kMask };
  /// Of D and of E.
  static constexpr int kWidest = 128;
  float scale = 1;

  auto attributes() const { return std::tie(scale); }
  static Types infer(InputTypes in);
  void reference(const Tensors& in, const Tensors& out) const;
};

/// The activation of the sum of two floats.
struct ActivatedSum {
  static constexpr std::string_view kName = "ActivatedSum";
  ops::Function activation;

  auto attributes() const { return std::tie(activation); }
  static Types infer(InputTypes in) { return {in[0]}; }
  void reference(const Tensors& in, const Tensors& out) const;
};

Graph fuse_activated_sums(const Graph& graph);
Graph fuse_squeeze_excite(const Graph& graph);
Graph fuse_attention(const Graph& graph);
Graph widen_norm_coefficients(const Graph& graph);

}  // namespace convlite::cuda
