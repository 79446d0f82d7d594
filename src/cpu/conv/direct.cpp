#include "cpu/conv/algorithms.hpp"
#include "cpu/conv/loaders.hpp"
#include "cpu/gemm/tiling.hpp"

namespace convlite::cpu {
namespace {

int64_t depth_of(const Geometry& geometry) { return geometry.conv.window.taps() * geometry.group_inputs(); }

Workload workload_of(const Geometry& geometry) {
  const ops::Window& window = geometry.conv.window;
  Workload work{.rows = geometry.out.pixels(), .depth = depth_of(geometry), .row_floats = geometry.in.channels};
  if (geometry.conv.kind == ops::Conv::Kind::Deformable) {
    work.row_floats *= window.taps();
    work.row_cycles = double(work.row_floats) / 4;
  } else {
    work.row_floats *= std::min(window.y.size, window.y.stride) * std::min(window.x.size, window.x.stride);
    // Neighbouring blocks both load the input rows between them, which a few output rows make up for.
    if (window.y.size > window.y.stride) {
      constexpr int64_t kBlockFloats = 32768;
      const int64_t width = geometry.out.width;
      work.least_rows = std::max(std::clamp<int64_t>(2 * width, work.least_rows, 256),
                                 std::min(width, kBlockFloats / work.row_floats));
    }
  }
  return work;
}

/// In bfloat16, each pair of input channels counts as one.
Geometry geometry_of(const Problem& problem, bool in_pairs) {
  Geometry geometry(problem);
  geometry.in.channels /= in_pairs ? 2 : 1;
  return geometry;
}

PackedFilters::Form form_of(const Routines& simd, int64_t depth, bool in_pairs) {
  if (!in_pairs) return {"panels", 1 + depth};
  return {"pairs", 1 + depth, [&simd, depth](const Panel& panel, const float* plain, float* to) {
            std::copy_n(plain, panel.width, to);
            simd.pairs.pair_rows({plain + panel.width, panel.width}, {to + panel.width, panel.width},
                                 {depth, panel.width});
          }};
}

class Direct {
 public:
  Direct(const Problem& problem, Workshop& workshop, bool in_pairs)
      : machine_(machine_of(workshop)),
        geometry_(geometry_of(problem, in_pairs)),
        filters_(problem, workshop, {machine_.simd, geometry_.conv.groups, geometry_.group_outputs()},
                 form_of(machine_.simd, depth_of(geometry_), in_pairs), scratch_bytes_),
        tiling_(machine_, filters_.panels(), workload_of(geometry_)),
        loader_(choose_loader(problem, geometry_, machine_.simd, in_pairs, tiling_.block_rows())),
        reduction_(in_pairs ? machine_.simd.pairs.multiply : machine_.simd.multiply,
                   {geometry_.conv.window.y.size, geometry_.conv.window.x.size, geometry_.group_inputs()},
                   loader_->window_strides()),
        group_step_(loader_->window_strides()[2] * geometry_.group_inputs()),
        finish_(geometry_.conv.epilogue),
        staging_(scratch_bytes_, loader_->staging_floats(tiling_.block_rows()), machine_.team.size()),
        offsets_(scratch_bytes_, tiling_.block_rows(), machine_.team.size()) {}

  void operator()(const Call& call) const {
    const float* packed = filters_.all(call);
    tiling_.run(
        machine_.team,
        [&](Range pixels, int seat) {
          return loader_->load(call, pixels, staging_.in(call, seat), offsets_.in(call, seat));
        },
        [&](LeftRows windows, Range pixels, int64_t index, int64_t next, int /*seat*/) {
          const Panel& panel = filters_.panels()[index];
          windows.source.data += panel.group * group_step_;
          reduction_.compute(machine_.simd, windows, panel, filters_.panel(packed, index), filters_.panel(packed, next),
                             finish_, geometry_.residual(call).from(pixels.begin, panel.first),
                             geometry_.output(call).from(pixels.begin, panel.first));
        });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const { return text(loader_->name(), ", ", tiling_.describe()); }

 private:
  size_t scratch_bytes_ = 0;
  Machine machine_;
  Geometry geometry_;
  PackedFilters filters_;
  Tiling tiling_;
  std::unique_ptr<Loader> loader_;
  Reduction reduction_;
  int64_t group_step_;
  Finish finish_;
  Scratch<float> staging_;
  Scratch<int64_t> offsets_;
};

}  // namespace

Launch prepare_direct(const Problem& problem, Workshop& workshop, bool in_pairs) {
  return launch<Direct>(problem, workshop, in_pairs);
}

double direct_cycles(const Geometry& geometry, const Routines& simd) {
  const double weights =
      double(depth_of(geometry)) * double(geometry.conv.groups * round_up(geometry.group_outputs(), simd.lanes));
  return overlapped_cycles(multiply_cycles(simd, double(geometry.out.pixels()) * weights), weights);
}

}  // namespace convlite::cpu
