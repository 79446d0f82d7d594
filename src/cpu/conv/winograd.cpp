// Winograd convolution. A thread transforms a block of tiles, multiplies it with a panel at each point, and transforms
// the sums back, so that nothing in between leaves its cache.
#include "cpu/conv/algorithms.hpp"
#include "cpu/conv/tiles.hpp"
#include "cpu/gemm/product.hpp"
#include "cpu/gemm/tiling.hpp"

namespace convlite::cpu {
namespace {

constexpr double kCyclesToTransformVector = 4;
constexpr double kCyclesForPoint = 4;  // Its addresses, and its share of a call.
// Filters that are transformed late come in slices of this size, whose points take a part of the second-level cache.
constexpr int kLateVectors = 2;
constexpr int64_t kLateDepth = 64;

/// To transform one tile of so many channels, either way.
double transform_cycles(const Routines& simd, const Tiles& tiles, int64_t channels) {
  return double(tiles.points) * (kCyclesToTransformVector * double(ceil_div(channels, simd.lanes)) + kCyclesForPoint);
}

int64_t taps_of(const Winograd& transforms) { return int64_t{transforms.size} * transforms.size; }

/// From one row of `count` weights for each tap.
void transform_filters(const Winograd& transforms, Source taps, int64_t count, Sink points) {
  Patch rows{};
  for (int64_t tap = 0; tap < taps_of(transforms); ++tap) rows[tap] = taps.from(tap).data;
  transforms.filters(rows.data(), count, points);
}

/// A panel is its bias, then [point, input channel] rows.
PackedFilters::Form form_of(const Algorithm& algorithm, int64_t points, int64_t channels) {
  const Winograd transforms = *algorithm.winograd;
  if (algorithm.transforms_late) return {"panels", 1 + taps_of(transforms) * channels};
  return {text("winograd ", transforms.tile), 1 + points * channels,
          [=](const Panel& panel, const float* plain, float* to) {
            const int64_t count = channels * panel.width;
            std::copy_n(plain, panel.width, to);
            transform_filters(transforms, {plain + panel.width, count}, count, {to + panel.width, count});
          }};
}

class WinogradConvolution {
 public:
  WinogradConvolution(const Problem& problem, Workshop& workshop, const Algorithm& algorithm)
      : machine_(machine_of(workshop)),
        transforms_(*algorithm.winograd),
        late_(algorithm.transforms_late),
        geometry_(problem),
        tiles_(geometry_.conv.window, geometry_.out, transforms_.tile, transforms_.side()),
        filters_(problem, workshop,
                 {machine_.simd, geometry_.conv.groups, geometry_.group_outputs(),
                  late_ ? kLateVectors : machine_.simd.panel_vectors},
                 form_of(algorithm, tiles_.points, geometry_.group_inputs()), scratch_bytes_),
        tiling_(machine_, filters_.panels(), workload()),
        reduction_(machine_.simd.multiply, {1, 1, geometry_.group_inputs()}, {0, 0, 1}),
        finish_(geometry_.conv.epilogue),
        zeros_(geometry_.in.channels),
        tile_pitch_(round_up(geometry_.in.channels, machine_.simd.lanes)),
        input_pitch_(point_pitch(tiling_.block_rows() * tile_pitch_)),
        sum_pitch_(point_pitch(tiling_.block_rows() * filters_.panels().widest())),
        inputs_(scratch_bytes_, tiles_.points * input_pitch_, machine_.team.size()),
        sums_(scratch_bytes_, tiles_.points * sum_pitch_, machine_.team.size()),
        slice_pitch_(late_ ? point_pitch(kLateDepth * filters_.panels().widest()) : 0),
        slice_(scratch_bytes_, tiles_.points * slice_pitch_, machine_.team.size()) {}

  void operator()(const Call& call) const {
    const float* packed = filters_.all(call);
    tiling_.run(
        machine_.team, [&](Range tiles, int seat) { return transform_inputs(call, tiles, inputs_.in(call, seat)); },
        [&](const float* inputs, Range tiles, int64_t index, int64_t next, int seat) {
          const Panel& panel = filters_.panels()[index];
          const Product product{.a = {inputs + panel.group * geometry_.group_inputs(), tile_pitch_},
                                .b = filters_.panel(packed, index) + panel.width,
                                .out = {sums_.in(call, seat), panel.width},
                                .extent = {tiles.size(), panel.width},
                                .next_b = filters_.panel(packed, next)};
          late_ ? transform_and_multiply(product, slice_.in(call, seat)) : multiply(product);
          transform_sums(call, tiles, panel, filters_.panel(packed, index), sums_.in(call, seat));
        });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const {
    return text("Winograd ", transforms_.tile, "x", transforms_.tile, late_ ? " late, " : ", ", tiling_.describe());
  }

 private:
  Workload workload() const {
    // Every block reads all the weights. Those that come from memory need more tiles to hide behind.
    constexpr int64_t kTilesForNearWeights = 36;
    constexpr int64_t kTilesForFarWeights = 64;
    const int64_t depth = tiles_.points * geometry_.group_inputs();
    const int64_t weight_bytes = depth * filters_.panels().total_width() * 4;
    return {.rows = tiles_.count,
            .depth = depth,
            .row_floats = tiles_.points * (geometry_.in.channels + filters_.panels().widest()),
            .row_cycles = transform_cycles(machine_.simd, tiles_, geometry_.in.channels),
            .least_rows = weight_bytes > 4 * machine_.level2_bytes ? kTilesForFarWeights : kTilesForNearWeights};
  }

  const float* transform_inputs(const Call& call, Range tiles, float* inputs) const {
    const Image in = geometry_.in;
    for (int64_t index = tiles.begin; index < tiles.end; ++index) {
      const Patch pixels = patch_at(in, call.input<float>(ops::kInput), geometry_.conv.window,
                                    tiles_.first_output(index), tiles_.side, zeros_.data());
      transforms_.input(pixels.data(), in.channels, {inputs + (index - tiles.begin) * tile_pitch_, input_pitch_});
    }
    return inputs;
  }

  /// `whole` is the product at the first point, but that its `next_b` is the next panel.
  void multiply(const Product& whole) const {
    Product product = whole;
    for (int64_t point = 0; point < tiles_.points; ++point) {
      product.next_b =
          point + 1 < tiles_.points ? product.b + geometry_.group_inputs() * whole.out.pitch : whole.next_b;
      reduction_.multiply(product, whole.out.pitch);
      product.a.data += input_pitch_;
      product.b = product.next_b;
      product.out.data += sum_pitch_;
    }
  }

  /// Likewise, for a panel of plain filters. Each point's product fetches a share of the next slice's taps.
  void transform_and_multiply(const Product& whole, float* slice) const {
    const int64_t depth = geometry_.group_inputs();
    const int64_t width = whole.out.pitch;
    const int64_t shares = tiles_.points / taps_of(transforms_);
    for (int64_t first = 0; first < depth; first += kLateDepth) {
      const Run run{first, std::min(depth, first + kLateDepth)};
      const Source taps{whole.b + first * width, depth * width};
      const Source next_taps{run.end < depth ? whole.b + run.end * width : whole.next_b + width, taps.pitch};
      transform_filters(transforms_, taps, (run.end - first) * width, {slice, slice_pitch_});
      Product product{.a = whole.a,
                      .runs = {&run, 1},
                      .b = slice,
                      .out = whole.out,
                      .extent = whole.extent,
                      .next_divisor = uint32_t(shares)};
      for (int64_t point = 0; point < tiles_.points; ++point) {
        product.addend = first > 0 ? product.out : Sink{};
        product.next_b = next_taps.from(point / shares, point % shares * kLateDepth * width / shares).data;
        machine_.simd.multiply(product);
        product.a.data += input_pitch_;
        product.b += slice_pitch_;
        product.out.data += sum_pitch_;
      }
    }
  }

  void transform_sums(const Call& call, Range tiles, const Panel& panel, const float* bias, const float* sums) const {
    const Image& image = geometry_.out;
    const int64_t row_step = tiles_.y.dilation * image.width;
    const int64_t step = tiles_.x.dilation;
    for (int64_t index = tiles.begin; index < tiles.end; ++index, sums += panel.width) {
      const Pixel first = tiles_.first_output(index);
      const Extent pixels{tiles_.y.outputs_from(first.y), tiles_.x.outputs_from(first.x)};
      const int64_t start = (first.n * image.height + first.y) * image.width + first.x;
      const Sink out = geometry_.output(call).from(start, panel.first);
      const Source residual = geometry_.residual(call).from(start, panel.first);
      transforms_.output({sums, sum_pitch_}, {bias,
                                              {out.data, out.pitch * step},
                                              out.pitch * row_step,
                                              finish_.addend({residual.data, residual.pitch * step}),
                                              residual.pitch * row_step,
                                              pixels,
                                              panel.columns,
                                              finish_.clamp()});
      for (int64_t y = 0; y < pixels.rows; ++y) {
        finish_.apply(machine_.simd, {residual.from(y * row_step).data, residual.pitch * step},
                      {out.from(y * row_step).data, out.pitch * step}, {pixels.columns, panel.columns});
      }
    }
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  Winograd transforms_;
  bool late_;
  Geometry geometry_;
  Tiles tiles_;
  PackedFilters filters_;
  Tiling tiling_;
  Reduction reduction_;
  Finish finish_;
  std::vector<float> zeros_;
  int64_t tile_pitch_;
  int64_t input_pitch_;
  int64_t sum_pitch_;
  Scratch<float> inputs_;  // [point, tile, input channel]
  Scratch<float> sums_;    // [point, tile, column of the panel]
  int64_t slice_pitch_;
  Scratch<float> slice_;  // [point, input channel, column of the panel]
};

}  // namespace

bool suits_winograd(const Geometry& geometry, const Winograd& transforms) {
  constexpr int64_t kLeastChannels = 8;
  const auto suits = [&](const ops::WindowAxis& axis) { return axis.size == transforms.size && axis.stride == 1; };
  const ops::Conv& conv = geometry.conv;
  return conv.kind == ops::Conv::Kind::Plain && suits(conv.window.y) && suits(conv.window.x) &&
         geometry.group_inputs() >= kLeastChannels && geometry.in.channels >= kManyChannels;
}

Launch prepare_winograd(const Problem& problem, Workshop& workshop, const Algorithm& algorithm) {
  return launch<WinogradConvolution>(problem, workshop, algorithm);
}

double winograd_cycles(const Geometry& geometry, const Routines& simd, const Algorithm& algorithm) {
  const Tiles tiles(geometry.conv.window, geometry.out, algorithm.winograd->tile, algorithm.winograd->side());
  const int64_t width = geometry.conv.groups * round_up(geometry.group_outputs(), simd.lanes);
  const double weights = double(tiles.points * geometry.group_inputs()) * double(width);
  // Each point's product is shallow, so starting and storing its sums counts for as much as some more depth.
  constexpr double kExtraDepth = 12;
  const double multiplies =
      multiply_cycles(simd, double(tiles.count) * weights) * (1 + kExtraDepth / double(geometry.group_inputs()));
  const double transforms = double(tiles.count) * (transform_cycles(simd, tiles, geometry.in.channels) +
                                                   transform_cycles(simd, tiles, width));
  // Past this size, transformed filters would swell the process for little gain.
  constexpr double kMostKeptWeights = 15 << 18;  // 15 MiB.
  if (!algorithm.transforms_late && weights > kMostKeptWeights) return std::numeric_limits<double>::infinity();
  if (!algorithm.transforms_late) return transforms + overlapped_cycles(multiplies, weights);
  constexpr double kShallowPenalty = 1.15;
  const double filter_cycles = kCyclesToTransformVector * weights / simd.lanes;
  return transforms + overlapped_cycles(multiplies * kShallowPenalty + filter_cycles,
                                        weights * double(taps_of(*algorithm.winograd)) / double(tiles.points));
}

}  // namespace convlite::cpu
