#include "cpu/conv/algorithms.hpp"
#include "cpu/conv/loaders.hpp"
#include "cpu/gemm/quads.hpp"
#include "cpu/gemm/tiling.hpp"

namespace convlite::cpu {
namespace {

int64_t depth_of(const Geometry& geometry) { return geometry.conv.window.taps() * geometry.group_inputs(); }

Workload workload_of(const Geometry& geometry, int speed) {
  const ops::Window& window = geometry.conv.window;
  Workload work{
      .rows = geometry.out.pixels(), .depth = depth_of(geometry), .row_floats = geometry.in.channels, .speed = speed};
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

/// The elements of a product in float32 or bfloat16, and its way through one block of pixels and one panel.
class Floats {
 public:
  Floats(const Problem& problem, const Routines& simd, bool in_pairs)
      : simd_(simd),
        geometry_(direct_geometry(problem, simd, in_pairs)),
        in_pairs_(in_pairs),
        finish_(geometry_.conv.epilogue) {}

  PackedFilters::Form form() const {
    const int64_t depth = depth_of(geometry_);
    if (!in_pairs_) return {"panels", 1 + depth};
    return {"pairs", 1 + depth, [&simd = simd_, depth](const Panel& panel, const float* plain, float* to) {
              std::copy_n(plain, panel.width, to);
              simd.pairs.pair_rows({plain + panel.width, panel.width}, {to + panel.width, panel.width},
                                   {depth, panel.width});
            }};
  }

  int speed() const { return in_pairs_ ? simd_.matrix_speed : 1; }

  /// Tiles cannot start from partial sums.
  Reduction reduction(const Shape& window, const Shape& strides) const {
    if (speed() > 1) return {simd_.pairs.multiply, window, strides, window.count()};
    return {in_pairs_ ? simd_.pairs.multiply : simd_.multiply, window, strides};
  }

  void compute(const Call& call, const Reduction& reduction, const LeftRows& windows, int64_t first_pixel,
               const Panel& panel, const float* packed, const float* next) const {
    reduction.compute(simd_, windows, panel, packed, next, finish_,
                      geometry_.residual(call).from(first_pixel, panel.first),
                      geometry_.output(call).from(first_pixel, panel.first));
  }

 private:
  const Routines& simd_;
  Geometry geometry_;
  bool in_pairs_;
  Finish finish_;
};

/// The same for 8-bit integers.
class Quads {
 public:
  Quads(const Problem& problem, const Routines& simd, bool /*in_pairs*/)
      : simd_(simd),
        finish_(problem),
        form_(finish_.form(simd, problem.input(ops::kWeight).shape, 1, channels_in_element(simd))) {}

  PackedFilters::Form form() const { return form_; }
  int speed() const { return simd_.matrix_speed; }

  /// In one slice, since the results have no room for partial sums.
  Reduction reduction(const Shape& window, const Shape& strides) const {
    return {simd_.bytes.multiply, window, strides, window.count()};
  }

  void compute(const Call& call, const Reduction& reduction, const LeftRows& windows, int64_t first_pixel,
               const Panel& panel, const float* packed, const float* next) const {
    const auto sum = [&](Range rows, Sink floats, const ByteResults& bytes) {
      const LeftRows part = windows.part(rows);
      reduction.multiply({.a = part.source,
                          .row_offsets = part.offsets,
                          .b = packed + kHeaderRows * panel.width,
                          .bias = packed,
                          .out = floats,
                          .extent = {part.count, panel.columns},
                          .next_b = rows.end == windows.count ? next : nullptr,
                          .bytes = bytes},
                         panel.width);
    };
    finish_.apply(simd_, call, first_pixel, panel.first, {windows.count, panel.columns}, sum);
  }

 private:
  const Routines& simd_;
  IntegerFinish finish_;
  PackedFilters::Form form_;
};

template <class Elements>
class Direct {
 public:
  Direct(const Problem& problem, Workshop& workshop, bool in_pairs)
      : machine_(machine_of(workshop)),
        geometry_(direct_geometry(problem, machine_.simd, in_pairs)),
        elements_(problem, machine_.simd, in_pairs),
        filters_(problem, workshop, {machine_.simd, geometry_.conv.groups, geometry_.group_outputs()}, elements_.form(),
                 scratch_bytes_),
        tiling_(machine_, filters_.panels(), workload_of(geometry_, elements_.speed())),
        loader_(choose_loader(problem, geometry_, machine_.simd, in_pairs, tiling_.block_rows())),
        reduction_(
            elements_.reduction({geometry_.conv.window.y.size, geometry_.conv.window.x.size, geometry_.group_inputs()},
                                loader_->window_strides())),
        group_step_(loader_->window_strides()[2] * geometry_.group_inputs()),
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
          elements_.compute(call, reduction_, windows, pixels.begin, panel, filters_.panel(packed, index),
                            filters_.panel(packed, next));
        });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const { return text(loader_->name(), ", ", tiling_.describe()); }

 private:
  size_t scratch_bytes_ = 0;
  Machine machine_;
  Geometry geometry_;
  Elements elements_;
  PackedFilters filters_;
  Tiling tiling_;
  std::unique_ptr<Loader> loader_;
  Reduction reduction_;
  int64_t group_step_;
  Scratch<float> staging_;
  Scratch<int64_t> offsets_;
};

}  // namespace

Geometry direct_geometry(const Problem& problem, const Routines& simd, bool in_pairs) {
  Geometry geometry(problem);
  Image& in = geometry.in;
  if (in_pairs) in.channels /= 2;
  if (!is_integer_conv(problem)) return geometry;
  in.channels = ceil_div(in.channels, channels_in_element(simd));
  if (simd.bytes.widen != nullptr)
    geometry.padding = std::bit_cast<float>(std::bit_cast<uint32_t>(geometry.padding) & kLowBytes);
  for (int64_t* step : {&in.image_step, &in.row_step, &in.pixel_step}) *step /= kQuad;
  return geometry;
}

Launch prepare_direct(const Problem& problem, Workshop& workshop, bool in_pairs) {
  return is_integer_conv(problem) ? launch<Direct<Quads>>(problem, workshop, false)
                                  : launch<Direct<Floats>>(problem, workshop, in_pairs);
}

double direct_cycles(const Geometry& geometry, const Routines& simd, int speed) {
  const double weights =
      double(depth_of(geometry)) * double(geometry.conv.groups * round_up(geometry.group_outputs(), simd.lanes));
  return overlapped_cycles(multiply_cycles(simd, double(geometry.out.pixels()) * weights) / speed, weights);
}

}  // namespace convlite::cpu
