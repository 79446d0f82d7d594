#include "cuda/backend.hpp"

#include "cuda/conv/bottleneck_op.hpp"
#include "cuda/conv/fusions.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/reshaping.hpp"
#include "cuda/conv/shape.hpp"
#include "cuda/gradients/cells.hpp"
#include "cuda/gradients/fallback.hpp"
#include "cuda/gradients/kernels.hpp"
#include "cuda/kernels/byte_mean.hpp"
#include "cuda/kernels/fusions.hpp"
#include "cuda/kernels/table.hpp"
#include "cuda/limits.hpp"
#include "cuda/runtime/device.hpp"
#include "cuda/runtime/executor.hpp"
#include "cuda/runtime/exit.hpp"
#include "cuda/runtime/probe.hpp"
#include "graph/passes/passes.hpp"

namespace convlite::cuda {
namespace {

std::vector<Kernel> kernels_for(int capability) {
  std::vector<Kernel> kernels{kDepthwiseConv, kStemConv, kLonePixelConv, kFewFiltersConv};
  if (capability == kHopper) kernels.insert(kernels.begin(), kPooledStemConv);
  if (capability == kHopper)
    kernels.insert(kernels.end(), {kInPlaceConv, kHopperConv, kBottleneckConv, kDeformableConv, kFilterGradientKernel});
  kernels.insert(kernels.end(), {kMmaConv, kDirectConv, kLocalInputGradientKernel, kCellsKernel});
  for (const Kernel& kernel : general_kernels()) kernels.push_back(kernel);
  return kernels;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Card& card)
      : card_(card),
        capability_(usable_capability(card)),
        device_(make_device(card, overlaps())),
        kernels_(kernels_for(capability_)) {}

  std::shared_ptr<Device> device() const override { return device_; }

  Graph optimise(const Graph& graph, std::optional<DType> precision) const override {
    const auto has_kernel = [&](const Problem& problem) {
      return std::ranges::any_of(kernels_, [&](const Kernel& kernel) { return kernel.accepts(problem); });
    };
    // A precision, which is applied last, could take such a layer out of that kernel's reach.
    const auto keeps_transposed = [&](const Problem& problem) {
      return capability_ == kHopper && !precision && kInPlaceConv.accepts(problem);
    };
    Graph result = passes::optimise(
        transpose_cells(graph, keeps_transposed), precision, [](DType asked) { return asked; }, has_kernel,
        keeps_transposed);
    result = widen_norm_coefficients(fuse_activated_sums(fuse_attention(fuse_squeeze_excite(result))));
    result = convolve_cells(flatten_patches(join_small_groups(drop_idle_taps(scales_to_convolutions(result)))));
    result = contract_filter_gradients(result, capability_ == kHopper);
    result = fuse_byte_means(result);
    if (capability_ == kHopper) result = fuse_bottlenecks(fuse_projections(result));
    return fuse_integer_stems(fuse_stem_pools(absorb_conversions(merge_sibling_convolutions(result))));
  }

  std::span<const Kernel> kernels() const override { return kernels_; }

  Limits limits(const Problem& problem) const override { return limits_of(problem, card_); }

  /// In these two, an element of the residual is only used by the warp that then writes the same one.
  std::optional<int> overwritable_input(const Step& step) const override {
    const bool is_matrix_kernel = step.kernel->name == kHopperConv.name || step.kernel->name == kMmaConv.name;
    return is_matrix_kernel && ConvShape::of(step.problem)->has_residual ? std::optional<int>(ops::kResidual)
                                                                         : std::nullopt;
  }

  std::unique_ptr<Executor> make_executor(const Program& program) const override {
    return make_graph_executor(program, card_, overlaps());
  }

 private:
  bool overlaps() const { return capability_ >= kHopper; }

  const Card& card_;
  int capability_;
  std::shared_ptr<Device> device_;
  std::vector<Kernel> kernels_;
};

}  // namespace

std::vector<int> usable_devices() {
  const Visit visit;
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) return {};
  std::vector<int> indices;
  for (int index = 0; index < count; ++index) {
    if (card(index).capability >= kOldestCapability) indices.push_back(index);
  }
  return indices;
}

std::shared_ptr<Backend> make_backend(int index) {
  const Card& chosen = card(index);
  if (chosen.capability < kOldestCapability) {
    fail(ErrorCode::Device, chosen.name, " is too old: convlite needs compute capability 8.0 or newer");
  }
  return std::make_shared<CudaBackend>(chosen);
}

}  // namespace convlite::cuda
