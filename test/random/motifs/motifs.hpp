// A motif adds a few nodes to a graph: one that a pass fuses, a near miss of that, or an awkward neighbour.
#pragma once

#include "ops/spatial.hpp"
#include "sketch.hpp"

namespace convlite::test {

struct Motif {
  /// What it takes: any float tensor, one of four axes, or nothing, since it needs sizes of its own.
  enum class Takes : uint8_t { Any, Picture, Nothing };
  Takes takes;
  int weight;  ///< How often it is picked.
  /// May refuse its operand, as the shape rules do. The result is a float tensor, or absent.
  Expr (*add)(Sketch& sketch, Expr x);
};
using Motifs = std::vector<Motif>;

Motifs arithmetic_motifs();
Motifs block_motifs();
Motifs byte_motifs();
Motifs convolution_motifs();
Motifs row_motifs();
Motifs view_motifs();

/// One operator, or the steps that exporters write for it.
Expr activated(Sketch& sketch, Expr x);
/// Up to four of the steps that an epilogue can take, in any order, with the channels on `axis`.
Expr finished(Sketch& sketch, Expr x, int axis);

ops::Window any_window(Sketch& sketch);
/// A plain convolution, mostly with a bias.
Expr convolved(Sketch& sketch, Expr x, int64_t filters, const ops::Window& window = {}, int64_t groups = 1);
Expr pooled(Sketch& sketch, Expr x);
/// A product of the last axis with weights.
Expr projected(Sketch& sketch, Expr x, int64_t columns);
/// A transpose or a reshape.
Expr rearranged(Sketch& sketch, Expr x);

}  // namespace convlite::test
