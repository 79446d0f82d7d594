#include "graph/backend.hpp"

namespace convlite {
namespace {

class ReferenceBackend final : public Backend {
 public:
  std::shared_ptr<Device> device() const override { return host_device(); }
  Graph optimise(const Graph& graph, std::optional<DType> /*precision*/) const override { return graph; }
  std::span<const Kernel> kernels() const override { return {&kReferenceKernel, 1}; }
};

}  // namespace

std::shared_ptr<Backend> make_reference_backend() { return std::make_shared<ReferenceBackend>(); }

}  // namespace convlite
