// Winograd convolution. A thread transforms a block of tiles, multiplies it with a panel at each point, and transforms
// the sums back, so that nothing in between leaves its cache. A tile that meets an infinity or NaN is computed again,
// directly.
#include "cpu/conv/algorithms.hpp"
#include "cpu/conv/loaders.hpp"
#include "cpu/conv/patches.hpp"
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

int64_t depth_of(const Geometry& geometry, const Algorithm& algorithm) {
  return geometry.group_inputs() * algorithm.cell * algorithm.cell;
}

/// A panel is its bias, then [point, input channel] rows.
PackedFilters::Form form_of(const Algorithm& algorithm, const Geometry& geometry) {
  const Winograd transforms = *algorithm.winograd;
  const ops::Window window = geometry.conv.window;
  const int64_t channels = geometry.group_inputs();
  const int64_t cell = algorithm.cell;
  if (algorithm.transforms_late) return {"panels", 1 + window.taps() * channels};
  return {text("winograd ", transforms.side, " ", cell),
          1 + depth_of(geometry, algorithm) * transforms.side * transforms.side,
          [=, zeros = std::vector<float>(cell > 1 ? channels * kWidestPanel : 0)](const Panel& panel,
                                                                                  const float* plain, float* to) {
            const int64_t count = channels * panel.width;
            const Sink points{std::copy_n(plain, panel.width, to), cell * cell * count};
            for (int64_t pixel = 0; pixel < cell * cell; ++pixel) {
              Patch taps{};
              for (int64_t tap = 0; tap < taps_of(transforms); ++tap) {
                const int64_t u = tap / transforms.size * cell + pixel / cell;
                const int64_t v = tap % transforms.size * cell + pixel % cell;
                const bool exists = u < window.y.size && v < window.x.size;
                taps[tap] = exists ? plain + panel.width + (u * window.x.size + v) * count : zeros.data();
              }
              transforms.filters(taps.data(), count, points.from(0, pixel * count));
            }
          }};
}

class WinogradConvolution {
 public:
  WinogradConvolution(const Problem& problem, Workshop& workshop, const Algorithm& algorithm)
      : machine_(machine_of(workshop)),
        transforms_(*algorithm.winograd),
        late_(algorithm.transforms_late),
        geometry_(problem),
        tiles_(geometry_.conv.window, geometry_.out, transforms_.tile, transforms_.side),
        patches_(machine_.simd, geometry_.in, geometry_.conv.window, transforms_.tile, transforms_.side,
                 algorithm.cell),
        depth_(depth_of(geometry_, algorithm)),
        originals_{problem.input(ops::kWeight).constant, problem.input(ops::kBias).constant,
                   problem.input(ops::kScale).constant},
        filters_(problem, workshop,
                 {machine_.simd, geometry_.conv.groups, geometry_.group_outputs(),
                  late_ ? kLateVectors : machine_.simd.panel_vectors},
                 form_of(algorithm, geometry_), scratch_bytes_),
        tiling_(machine_, filters_.panels(), workload()),
        reduction_(machine_.simd.multiply, {1, 1, depth_}, {0, 0, 1}),
        direct_(machine_.simd.multiply,
                {geometry_.conv.window.y.size, geometry_.conv.window.x.size, geometry_.group_inputs()},
                {geometry_.conv.window.x.size * geometry_.in.channels, geometry_.in.channels, 1}),
        finish_(geometry_.conv.epilogue),
        tile_pitch_(round_up(patches_.channels(), machine_.simd.lanes)),
        input_pitch_(point_pitch(tiling_.block_rows() * tile_pitch_)),
        sum_pitch_(point_pitch(tiling_.block_rows() * filters_.panels().widest())),
        inputs_(scratch_bytes_, tiles_.points * input_pitch_, machine_.team.size()),
        sums_(scratch_bytes_, tiles_.points * sum_pitch_, machine_.team.size()),
        slice_pitch_(late_ ? point_pitch(kLateDepth * filters_.panels().widest()) : 0),
        slice_(scratch_bytes_, tiles_.points * slice_pitch_, machine_.team.size()),
        staging_(scratch_bytes_, std::max(patches_.staging_floats(), transforms_.tile * window_floats()),
                 machine_.team.size()),
        plain_(scratch_bytes_, filters_.plain_floats(), machine_.team.size()) {}

  void operator()(const Call& call) const {
    const float* packed = filters_.all(call);
    tiling_.run(
        machine_.team, [&](Range tiles, int seat) { return transform_inputs(call, tiles, seat); },
        [&](const float* inputs, Range tiles, int64_t index, int64_t next, int seat) {
          const Panel& panel = filters_.panels()[index];
          const Product product{.a = {inputs + panel.group * depth_, tile_pitch_},
                                .b = filters_.panel(packed, index) + panel.width,
                                .out = {sums_.in(call, seat), panel.width},
                                .extent = {tiles.size(), panel.width},
                                .next_b = filters_.panel(packed, next)};
          late_ ? transform_and_multiply(product, slice_.in(call, seat)) : multiply(product);
          const float* plain = nullptr;
          for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
            if (transform_sums(call, tile, panel, filters_.panel(packed, index),
                               product.out.from(tile - tiles.begin).data))
              continue;
            if (plain == nullptr) plain = filters_.plain_panel(call, packed, index, plain_.in(call, seat));
            compute_directly(call, tile, panel, plain, staging_.in(call, seat));
          }
        });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const {
    return text("Winograd ", transforms_.tile, "x", transforms_.tile, late_ ? " late, " : ", ", tiling_.describe());
  }

 private:
  int64_t window_floats() const { return geometry_.conv.window.taps() * geometry_.in.channels; }

  Workload workload() const {
    // Every block reads all the weights. Those that come from memory need more tiles to hide behind.
    constexpr int64_t kTilesForNearWeights = 36;
    constexpr int64_t kTilesForFarWeights = 64;
    const int64_t depth = tiles_.points * depth_;
    const int64_t weight_bytes = depth * filters_.panels().total_width() * 4;
    return {.rows = tiles_.count,
            .depth = depth,
            .row_floats = tiles_.points * (patches_.channels() + filters_.panels().widest()),
            .row_cycles = transform_cycles(machine_.simd, tiles_, patches_.channels()),
            .least_rows = weight_bytes > 4 * machine_.level2_bytes ? kTilesForFarWeights : kTilesForNearWeights};
  }

  const float* transform_inputs(const Call& call, Range tiles, int seat) const {
    float* inputs = inputs_.in(call, seat);
    for (int64_t index = tiles.begin; index < tiles.end; ++index) {
      const Patch pixels =
          patches_.at(call.input<float>(ops::kInput), tiles_.first_output(index), staging_.in(call, seat));
      transforms_.input(pixels.data(), patches_.channels(),
                        {inputs + (index - tiles.begin) * tile_pitch_, input_pitch_});
    }
    return inputs;
  }

  /// `whole` is the product at the first point, but that its `next_b` is the next panel.
  void multiply(const Product& whole) const {
    Product product = whole;
    for (int64_t point = 0; point < tiles_.points; ++point) {
      product.next_b = point + 1 < tiles_.points ? product.b + depth_ * whole.out.pitch : whole.next_b;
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

  /// The pixels from one of a tile's rows to the next.
  int64_t row_step() const { return tiles_.y.dilation * geometry_.out.width; }

  /// One panel of a tile's outputs. The pitches step along its first row.
  struct Place {
    Pixel first;
    Extent pixels;
    Sink out;
    Source residual;
  };

  Place place_of(const Call& call, int64_t tile, const Panel& panel) const {
    const Image& image = geometry_.out;
    const Pixel first = tiles_.first_output(tile);
    const int64_t start = (first.n * image.height + first.y) * image.width + first.x;
    const Sink out = geometry_.output(call).from(start, panel.first);
    const Source residual = geometry_.residual(call).from(start, panel.first);
    return {first,
            {tiles_.y.outputs_from(first.y), tiles_.x.outputs_from(first.x)},
            {out.data, out.pitch * tiles_.x.dilation},
            {residual.data, residual.pitch * tiles_.x.dilation}};
  }

  /// False if the tile has met an infinity or NaN.
  bool transform_sums(const Call& call, int64_t tile, const Panel& panel, const float* bias, const float* sums) const {
    const auto [first, pixels, out, residual] = place_of(call, tile, panel);
    const int64_t out_row = row_step() * geometry_.out_pitch;
    const int64_t residual_row = row_step() * geometry_.residual_pitch;
    if (!transforms_.output({sums, sum_pitch_}, {bias, out, out_row, finish_.addend(residual), residual_row, pixels,
                                                 panel.columns, finish_.clamp()}))
      return false;
    for (int64_t y = 0; y < pixels.rows; ++y)
      finish_.apply(machine_.simd, residual.from(0, y * residual_row), out.from(0, y * out_row),
                    {pixels.columns, panel.columns});
    return true;
  }

  void compute_directly(const Call& call, int64_t tile, const Panel& panel, const float* plain, float* staging) const {
    const auto [first, pixels, out, residual] = place_of(call, tile, panel);
    const Sink windows{staging, window_floats()};
    for (int64_t y = 0; y < pixels.rows; ++y) {
      for (int64_t x = 0; x < pixels.columns; ++x) {
        copy_window(machine_.simd.copy, geometry_, call.input<float>(ops::kInput),
                    {first.n, first.y + y * tiles_.y.dilation, first.x + x * tiles_.x.dilation}, windows.from(x).data);
      }
      direct_.compute(machine_.simd, {windows.from(0, panel.group * geometry_.group_inputs()), nullptr, pixels.columns},
                      panel, plain, nullptr, finish_, residual.from(0, y * row_step() * geometry_.residual_pitch),
                      out.from(0, y * row_step() * geometry_.out_pitch));
    }
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  Winograd transforms_;
  bool late_;
  Geometry geometry_;
  Tiles tiles_;
  Patches patches_;
  int64_t depth_;                    // Of each point's product.
  std::array<Tensor, 3> originals_;  // Of the filters, which `compute_directly` may need.
  PackedFilters filters_;
  Tiling tiling_;
  Reduction reduction_;
  Reduction direct_;
  Finish finish_;
  int64_t tile_pitch_;
  int64_t input_pitch_;
  int64_t sum_pitch_;
  Scratch<float> inputs_;  // [point, tile, input channel]
  Scratch<float> sums_;    // [point, tile, column of the panel]
  int64_t slice_pitch_;
  Scratch<float> slice_;    // [point, input channel, column of the panel]
  Scratch<float> staging_;  // A patch of cells, or a row of windows.
  Scratch<float> plain_;
};

double winograd_cycles(const Geometry& geometry, const Routines& simd, const Algorithm& algorithm,
                       bool has_fixed_filters) {
  const Tiles tiles(geometry.conv.window, geometry.out, algorithm.winograd->tile, algorithm.winograd->side);
  const int64_t depth = depth_of(geometry, algorithm);
  const int64_t channels = depth * geometry.conv.groups;
  const int64_t width = geometry.conv.groups * round_up(geometry.group_outputs(), simd.lanes);
  const double weights = double(tiles.points * depth) * double(width);
  // Each point's product is shallow, so starting and storing its sums counts for as much as some more depth.
  constexpr double kExtraDepth = 12;
  const double multiplies = multiply_cycles(simd, double(tiles.count) * weights) * (1 + kExtraDepth / double(depth));
  const double staging = algorithm.cell > 1 ? double(tiles.points * channels) / 2 : 0;
  const double transforms =
      double(tiles.count) * (staging + transform_cycles(simd, tiles, channels) + transform_cycles(simd, tiles, width));
  // Past this size, transformed filters would swell the process for little gain.
  constexpr double kMostKeptWeights = 15 << 18;  // 15 MiB.
  if (!algorithm.transforms_late && weights > kMostKeptWeights) return std::numeric_limits<double>::infinity();
  const double filter_cycles = kCyclesToTransformVector * weights / simd.lanes;
  if (!algorithm.transforms_late) {
    // Other filters are transformed in each run, and written out to a far cache.
    const double preparing = has_fixed_filters ? 0 : filter_cycles + weights * kCyclesToFetchFloat;
    return preparing + transforms + overlapped_cycles(multiplies, weights);
  }
  constexpr double kShallowPenalty = 1.15;
  return transforms + overlapped_cycles(multiplies * kShallowPenalty + filter_cycles,
                                        weights * double(taps_of(*algorithm.winograd)) / double(tiles.points));
}

}  // namespace

std::vector<Algorithm> winograd_algorithms(const Geometry& geometry, const Routines& simd, bool has_fixed_filters) {
  constexpr int64_t kLeastDepth = 8;
  const ops::Conv& conv = geometry.conv;
  const auto& [small, large, wide, strided] = simd.winograd;
  std::vector<Algorithm> algorithms;
  for (Algorithm algorithm : {Algorithm{&small}, {&large}, {&large, true}, {&wide}, {&strided}}) {
    const auto cell = cell_side(conv.window, conv.groups, algorithm.winograd->size, algorithm.winograd->stride);
    if (conv.kind != ops::Conv::Kind::Plain || !cell || (*cell > 1 && algorithm.transforms_late)) continue;
    algorithm.cell = *cell;
    const int64_t depth = depth_of(geometry, algorithm);
    if (depth < kLeastDepth || depth * conv.groups < kManyChannels) continue;
    algorithm.cycles = winograd_cycles(geometry, simd, algorithm, has_fixed_filters);
    algorithms.push_back(algorithm);
  }
  return algorithms;
}

Launch prepare_winograd(const Problem& problem, Workshop& workshop, const Algorithm& algorithm) {
  return launch<WinogradConvolution>(problem, workshop, algorithm);
}

}  // namespace convlite::cpu
