#include "cpu/backend.hpp"

#include "cpu/chain/chain.hpp"
#include "cpu/conv/scales.hpp"
#include "cpu/host.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/formula.hpp"
#include "cpu/machine.hpp"
#include "cpu/simd/targets.hpp"
#include "cpu/vision/boxes.hpp"
#include "graph/passes/passes.hpp"

namespace convlite::cpu {
namespace {

/// Counts its caller as busy from the first step to the last.
class CpuExecutor final : public Executor {
 public:
  explicit CpuExecutor(const Program& program) : steps_(make_stepwise_executor(program)) {}

  void run(Stream& stream, void* arena, std::span<void* const> externals) override {
    const Occupancy occupancy;
    steps_->run(stream, arena, externals);
  }
  std::vector<double> profile(Stream& stream, void* arena, std::span<void* const> externals) override {
    return steps_->profile(stream, arena, externals);
  }

 private:
  std::unique_ptr<Executor> steps_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Machine machine) : machine_(std::move(machine)) {}

  std::shared_ptr<Device> device() const override { return host_device(); }

  Graph optimise(const Graph& graph, std::optional<DType> precision) const override {
    // The tapwise kernel multiplies in float32 only.
    const auto keeps_transposed = [&](const Problem& problem) {
      return precision != DType::BF16 && kTapwiseKernel.accepts(problem);
    };
    const auto has_kernel = [&](const Problem& problem) {
      return std::ranges::any_of(kernels().first(kernels().size() - 1),
                                 [&](const Kernel& kernel) { return kernel.accepts(problem); });
    };
    const Graph shared =
        passes::optimise(graph, precision, [](DType) { return DType::F32; }, has_kernel, keeps_transposed);
    return fuse_chains(fuse_elementwise(fuse_box_decoding(separate_branch_scales(shared))), machine_, kernels());
  }

  std::span<const Kernel> kernels() const override {
    // The reference comes last, for integer arithmetic and whatever else is rare.
    static const std::array kTable{
        kChainKernel,         kDepthwiseKernel,   kTapwiseKernel,      kConvolutionKernel,    kLocalKernel,
        kMatMulKernel,        kCopyKernel,        kCastKernel,         kUnaryKernel,          kBinaryKernel,
        kFormulaKernel,       kCompareKernel,     kSelectKernel,       kPoolKernel,           kResampleKernel,
        kReduceKernel,        kSoftmaxKernel,     kLayerNormKernel,    kGatherKernel,         kArgBestKernel,
        kReadPicturesKernel,  kLabelPixelsKernel, kSelectBoxesKernel,  kTopKKernel,           kSuppressionKernel,
        kScatterKernel,       kGridSampleKernel,  kRoiAlignKernel,     kIntegerBinaryKernel,  kIntegerCastKernel,
        kIntegerReduceKernel, kRunningSumKernel,  kContractKernel,     kFilterGradientKernel, kLocalGradientKernel,
        kUnfoldKernel,        kFoldKernel,        kDeformedTapsKernel, kByteRelayoutKernel,   kRelayoutKernel,
        kQuantiseKernel,      kDequantiseKernel,  kLookupKernel,       kReferenceKernel,
    };
    return kTable;
  }

  std::unique_ptr<Executor> make_executor(const Program& program) const override {
    return std::make_unique<CpuExecutor>(program);
  }

  const Machine& machine() const { return machine_; }

 private:
  Machine machine_;
};

}  // namespace

const Machine& machine_of(const Workshop& workshop) {
  return static_cast<const CpuBackend&>(workshop.backend).machine();
}

std::shared_ptr<Backend> make_backend(const Machine& machine) { return std::make_shared<CpuBackend>(machine); }

std::shared_ptr<Backend> make_backend(const Threads& threads, std::optional<DType> precision) {
  return make_backend(Machine{choose_target().routines, Team(threads), level2_bytes(), precision});
}

}  // namespace convlite::cpu
