// A device with its kernels: all that the runtime knows of the CPU or of CUDA.
#pragma once

#include "graph/graph.hpp"
#include "graph/program.hpp"

namespace convlite {

/// The least time that a step's multiplies and its bytes each take at the device's rated peak. Zero where unknown.
struct Limits {
  double arithmetic_microseconds = 0;
  double memory_microseconds = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::shared_ptr<Device> device() const = 0;
  /// Applies `passes::optimise`, then the backend's own fusions.
  virtual Graph optimise(const Graph& graph, std::optional<DType> precision) const = 0;
  /// Best first. It must hold a kernel for `ops::Copy`, with which the planner changes layouts.
  virtual std::span<const Kernel> kernels() const = 0;
  virtual Limits limits(const Problem& /*problem*/) const { return {}; }
  /// The input in whose place the step's one output may be written, if the two have one layout.
  virtual std::optional<int> overwritable_input(const Step& /*step*/) const { return std::nullopt; }
  virtual std::unique_ptr<Executor> make_executor(const Program& program) const {
    return make_stepwise_executor(program);
  }
};

/// No passes, and every operator on its reference: slow, and the measure of the others.
std::shared_ptr<Backend> make_reference_backend();

}  // namespace convlite
