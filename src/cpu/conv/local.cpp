// Locally connected layers: at each output position, the batch's windows times that position's own filters.
#include "cpu/conv/algorithms.hpp"
#include "cpu/conv/loaders.hpp"
#include "cpu/kernels.hpp"

namespace convlite::cpu {
namespace {

/// Each weight meets each picture once, so it is packed just before its use, and never kept.
class Local {
 public:
  Local(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        geometry_(problem),
        filters_(problem),
        bank_steps_(problem.input(ops::kWeight).strides.sub(0, 2)),
        panels_(machine_.simd, geometry_.conv.groups, geometry_.group_outputs()),
        window_floats_(geometry_.conv.window.taps() * geometry_.in.channels),
        reduction_(machine_.simd.multiply, {1, geometry_.conv.window.taps(), geometry_.group_inputs()},
                   {0, geometry_.in.channels, 1}),
        finish_(geometry_.conv.epilogue),
        windows_(scratch_bytes_, geometry_.in.batch * window_floats_, machine_.team.size()),
        packed_(scratch_bytes_, panels_.widest() * (1 + filters_.depth()), machine_.team.size()) {}

  void operator()(const Call& call) const {
    const int64_t positions = geometry_.out.height * geometry_.out.width;
    const int64_t cycles = filters_.depth() * panels_.total_width() * (1 + geometry_.in.batch / machine_.simd.lanes);
    const Filters filters = filters_.bound(call);
    machine_.team.for_ranges(positions, cycles, [&](int64_t begin, int64_t end, int seat) {
      for (int64_t position = begin; position < end; ++position) compute(call, filters, position, seat);
    });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  static std::string detail() { return {}; }

 private:
  void compute(const Call& call, Filters bank, int64_t position, int seat) const {
    Pixel pixel = geometry_.out_pixel(position);
    bank.weight = bank.weight.moved(pixel.y * bank_steps_[0] + pixel.x * bank_steps_[1]);
    const Sink windows{windows_.in(call, seat), window_floats_};
    for (; pixel.n < geometry_.in.batch; ++pixel.n) {
      copy_window(machine_.simd.copy, geometry_, call.input<float>(ops::kInput), pixel, windows.from(pixel.n).data);
    }
    const int64_t positions = geometry_.out.height * geometry_.out.width;
    float* packed = packed_.in(call, seat);
    for (int64_t index = 0; index < panels_.count(); ++index) {
      const Panel& panel = panels_[index];
      const Source residual = geometry_.residual(call).from(position, panel.first);
      const Sink out = geometry_.output(call).from(position, panel.first);
      bank.pack(machine_.simd, panel, packed);
      reduction_.compute(
          machine_.simd, {windows.from(0, panel.group * geometry_.group_inputs()), nullptr, geometry_.in.batch}, panel,
          packed, nullptr, finish_, {residual.data, residual.pitch * positions}, {out.data, out.pitch * positions});
    }
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  Geometry geometry_;
  Filters filters_;
  Shape bank_steps_;
  Panels panels_;
  int64_t window_floats_;
  Reduction reduction_;
  Finish finish_;
  Scratch<float> windows_;
  Scratch<float> packed_;
};

bool accepts(const Problem& problem) {
  return is_f32_convolution(problem) && problem.op.as<ops::Conv>()->kind == ops::Conv::Kind::Local;
}

}  // namespace

const Kernel kLocalKernel{"local", accepts, convolution_format,
                          [](const Problem& problem, Workshop& workshop) { return launch<Local>(problem, workshop); }};

}  // namespace convlite::cpu
