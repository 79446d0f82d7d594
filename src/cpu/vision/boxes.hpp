// A detector's last steps as one, so that only the candidates are decoded and the heads are read where they lie.
#pragma once

#include "graph/graph.hpp"
#include "ops/boxes.hpp"

namespace convlite::cpu {

/// `SelectBoxes` of the result of `DecodeBoxes`. The boxes come in levels, which stand for their concatenation. Each
/// level has the inputs of `SelectBoxes`, with numbers in the boxes' place. The priors and the frames follow the last.
struct DecodeAndSelect {
  static constexpr std::string_view kName = "DecodeAndSelect";
  static constexpr int kLevelInputs = 3;
  ops::DecodeBoxes decode;
  ops::SelectBoxes select;
  int levels = 1;

  auto attributes() const { return std::tie(decode, select, levels); }
  int priors() const { return levels * kLevelInputs; }
  int frames() const { return priors() + 1; }
  Types infer(InputTypes in) const { return select.infer(in); }
  void reference(const Tensors& in, const Tensors& out) const;
};

Graph fuse_box_decoding(const Graph& graph);

}  // namespace convlite::cpu
