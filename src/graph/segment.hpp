// Cuts a network where a shape or a branch depends on the data.
#pragma once

#include "graph/network.hpp"

namespace convlite {

/// The layers that wait for a segment to run, as a network with the whole one's outputs.
struct Remainder {
  struct Source {
    int index = 0;           ///< Among the segment's inputs and then its outputs.
    bool is_needed = false;  ///< The next segment is traced with this value as a constant. It is always an output.
  };
  Network network;
  std::vector<Source> sources;  ///< One for each of the network's inputs.
};

struct Segment {
  Graph graph;
  std::shared_ptr<const Remainder> rest;  ///< Null if the graph's outputs are the network's.
};

/// The inputs' types, with stand-ins for the open sizes that grow with `factor`.
Types trial_types(const Network& network, int64_t factor);

/// Lowers every layer that can be. Inputs for which `known` has a host tensor are constants. An error names its layer.
Segment trace_segment(const Network& network, const Types& inputs, const Tensors& known, Constants& constants);

}  // namespace convlite
