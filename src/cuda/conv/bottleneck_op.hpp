// Several integer convolutions as one operator, whose wide tensor is written once and not read back.
#pragma once

#include "graph/graph.hpp"
#include "ops/integer.hpp"

namespace convlite::cuda {

/// The end of one residual block and the start of the next. All but the head are pointwise.
///
///     wide = expansion(head(input), residual: projection(shortcut), or the shortcut itself)
///     narrow = reduction(wide)
///
/// The outputs are every `kept_stride`-th row and column of wide, and then narrow if there is a reduction.
struct Bottleneck {
  static constexpr std::string_view kName = "Bottleneck";
  /// Each convolution's weight, bias and scale follow one another.
  enum Input : int {
    kHead = ops::kWeight,
    kShortcut = ops::kResidual,
    kExpansion,
    kProjection = kExpansion + 3,
    kReduction = kProjection + 3,
    kInputs = kReduction + 3
  };

  ops::IntegerConv head;
  ops::IntegerConv expansion;
  std::optional<ops::IntegerConv> projection = {};
  std::optional<ops::IntegerConv> reduction = {};
  int64_t kept_stride = 1;

  auto attributes() const { return std::tie(head, expansion, projection, reduction, kept_stride); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// Makes a `Bottleneck` wherever its kernel takes one.
Graph fuse_bottlenecks(const Graph& graph);

}  // namespace convlite::cuda
