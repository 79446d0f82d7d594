// Prepares launches of the Hopper convolution kernel.
#include "cuda/conv/hopper_kernel.cuh"
#include "cuda/conv/hopper_launch.cuh"
#include "cuda/conv/kernels.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

HopperKernel kernel_for(DType dtype, int columns) {
  if (dtype == DType::U8) return integer_hopper_kernel(columns);
  return visit_float(dtype, [&](auto zero) { return hopper_kernel_of<decltype(zero)>(columns); });
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const std::vector<HopperSchedule> schedules =
      hopper_schedules(shape, card(workshop.place.index), fewest_pixel_bytes(shape));
  const HopperSchedule& s = schedules[workshop.choose(schedules.size())];
  const HopperLaunch parameters(problem, shape, s, workshop);
  const HopperKernel kernel = kernel_for(shape.dtype, s.columns);
  allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
  const LaunchShape size{unsigned(s.clusters * s.split), unsigned(128 * s.warpgroups + 64), s.shared_bytes(), s.split};
  return {[=](const Call& call) { launch(call.stream, kernel, size, parameters.bound(call)); },
          parameters.scratch_bytes(), to_string(s)};
}

}  // namespace

const Kernel kHopperConv{
    .name = "conv_wgmma",
    .accepts =
        [](const Problem& problem) {
          const std::optional<ConvShape> shape = ConvShape::of(problem);
          return shape && !shape->is_pooled && shape->multiplies(problem.input(ops::kInput).dtype) &&
                 suits_hopper(*shape);
        },
    .format = matrix_kernel_format,
    .prepare = prepare,
};

}  // namespace convlite::cuda
