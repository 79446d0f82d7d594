// Strided convolutions as dense ones over *cells*: blocks of one stride's pixels, which become channels.
#pragma once

#include "graph/passes/passes.hpp"
#include "ops/conv.hpp"

namespace convlite::cuda {

/// Between pictures and their cells: cells[n, (u·width + v)·C + c, i, j] = pictures[n, c, i·height + u − top,
/// j·width + v − left]. What has no counterpart on the other side is zero.
struct Cells {
  static constexpr std::string_view kName = "Cells";
  static constexpr PrecisionRule kPrecision{.untouched_inputs = ~1U};
  bool gathers = true;  ///< The input is the pictures. Otherwise the result is.
  int64_t height = 1;
  int64_t width = 1;
  int64_t top = 0;
  int64_t left = 0;
  Shape result = {};
  /// The convolution that the pictures are a draft of, with its inputs from `kConvInputs` on. Its results take the
  /// place of their NaNs.
  std::optional<ops::Conv> drafted = {};
  static constexpr int kConvInputs = 1;

  auto attributes() const { return std::tie(gathers, height, width, top, left, result, drafted); }
  Types infer(InputTypes in) const { return {{in[0].dtype, result}}; }
  void reference(const Tensors& in, const Tensors& out) const;
};

// Both passes round filters up to whole cells with zeros, through which an infinity or NaN reaches neighbouring
// results. Unless the filters are constant, those results get a second look.

/// For large filters on few channels, and for the gradients of filters on few channels.
Graph convolve_cells(const Graph& graph);

/// For transposed convolutions whose filters are not constant, which the shared pass would rearrange in many steps.
/// It leaves those of many channels that `has_kernel` is true of.
Graph transpose_cells(const Graph& graph, const passes::Accepts& has_kernel);

}  // namespace convlite::cuda
