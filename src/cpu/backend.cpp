#include "cpu/backend.hpp"

#include "graph/passes/passes.hpp"

namespace convlite::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  std::shared_ptr<Device> device() const override { return host_device(); }
  Graph optimise(const Graph& graph, std::optional<DType> precision) const override {
    return passes::optimise(graph, precision, [](DType) { return DType::F32; });
  }
  std::span<const Kernel> kernels() const override { return {&kReferenceKernel, 1}; }
};

}  // namespace

std::shared_ptr<Backend> make_backend(const Threads& /*threads*/) { return std::make_shared<CpuBackend>(); }

}  // namespace convlite::cpu
