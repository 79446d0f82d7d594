#include "formats/onnx/control.hpp"

namespace convlite::onnx {

Inlining call(std::shared_ptr<const Network> network) {
  return [network = std::move(network)](Graph&, const Values& inputs) { return Inlined{network, inputs}; };
}

Inlining import_control(std::string_view, NodeSpec&, const Subgraphs&) { return {}; }

}  // namespace convlite::onnx
