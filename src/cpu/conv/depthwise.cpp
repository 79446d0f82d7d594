// Convolutions with one filter for each channel.
#include "cpu/conv/algorithms.hpp"
#include "cpu/gemm/product.hpp"
#include "cpu/kernels.hpp"

namespace convlite::cpu {
namespace {

class Depthwise {
 public:
  Depthwise(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        geometry_(problem),
        filters_(problem, workshop, {machine_.simd, 1, geometry_.out.channels, 1},
                 {"depthwise", 1 + geometry_.conv.window.taps()}, scratch_bytes_),
        finish_(geometry_.conv.epilogue, false) {
    // The layers around this one split their work by columns when those outnumber the pixels. Doing the same leaves
    // each thread with the data that it has in cache.
    if (geometry_.out.channels > geometry_.out.pixels())
      column_parts_ = std::min<int64_t>(machine_.team.size(), filters_.panels().count());
  }

  void operator()(const Call& call) const {
    const float* packed = filters_.all(call);
    const int64_t rows = geometry_.out.batch * geometry_.out.height;
    const int64_t vectors = filters_.panels().count();
    const int64_t row_cycles = geometry_.out.width * vectors * (4 + geometry_.conv.window.taps() / 2) / column_parts_;
    machine_.team.for_ranges(column_parts_ * rows, row_cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) {
        compute_row(call, packed, task % rows, Range::part(vectors, column_parts_, task / rows));
      }
    });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  static std::string detail() { return {}; }

 private:
  void compute_row(const Call& call, const float* packed, int64_t row, Range vectors) const {
    const ops::Window& window = geometry_.conv.window;
    const Image& in = geometry_.in;
    const int64_t width = geometry_.out.width;
    const int64_t y = row % geometry_.out.height;
    const int64_t channel = vectors.begin * machine_.simd.lanes;
    const int64_t channels = std::min(vectors.end * machine_.simd.lanes, in.channels) - channel;
    const Range taps = taps_inside(window.y, y, in.height);
    const float* top = call.input<float>(ops::kInput) +
                       in.offset(row / geometry_.out.height, window.y.source(y, taps.begin), 0) + channel;
    const Sink out = geometry_.output(call).from(row * width, channel);
    // Outputs a dilation apart share their inputs, as adjacent ones do without it.
    const int64_t phases = window.x.stride == 1 ? window.x.dilation : 1;
    for (int64_t phase = 0; phase < std::min(phases, width); ++phase) {
      machine_.simd.depthwise({.in = {top, in.pixel_step},
                               .row_pitch = in.row_step * window.y.dilation,
                               .kernel_rows = taps.size(),
                               .kernel_columns = window.x.size,
                               .first_column = window.x.source(phase, 0),
                               .stride = window.x.stride * phases,
                               .dilation = window.x.dilation,
                               .width = in.width,
                               .filters = filters_.panel(packed, vectors.begin),
                               .taps = window.taps(),
                               .first_tap = taps.begin * window.x.size,
                               .out = {out.from(phase).data, out.pitch * phases},
                               .extent = {ceil_div(width - phase, phases), channels},
                               .clamp = finish_.clamp()});
    }
    finish_.apply(machine_.simd, geometry_.residual(call).from(row * width, channel), out, {width, channels});
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  Geometry geometry_;
  PackedFilters filters_;
  Finish finish_;
  int64_t column_parts_ = 1;
};

bool accepts(const Problem& problem) {
  if (!is_f32_convolution(problem)) return false;
  const ops::Conv& conv = *problem.op.as<ops::Conv>();
  return conv.kind == ops::Conv::Kind::Plain && conv.groups == problem.input(ops::kInput).shape[1] &&
         conv.groups == problem.output().shape[1];
}

}  // namespace

const Kernel kDepthwiseKernel{"depthwise", accepts, convolution_format, [](const Problem& problem, Workshop& workshop) {
                                return launch<Depthwise>(problem, workshop);
                              }};

}  // namespace convlite::cpu
