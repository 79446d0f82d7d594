// A device with its kernels: all that the runtime knows of the CPU or of CUDA.
#pragma once

#include "graph/graph.hpp"
#include "graph/program.hpp"

namespace convlite {

class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::shared_ptr<Device> device() const = 0;
  /// Applies `passes::optimise`, then the backend's own fusions.
  virtual Graph optimise(const Graph& graph, std::optional<DType> precision) const = 0;
  /// Best first. It must hold a kernel for `ops::Copy`, with which the planner changes layouts.
  virtual std::span<const Kernel> kernels() const = 0;
  virtual std::unique_ptr<Executor> make_executor(const Program& program) const {
    return make_stepwise_executor(program);
  }
};

/// No passes, and every operator on its reference: slow, and the measure of the others.
std::shared_ptr<Backend> make_reference_backend();

}  // namespace convlite
