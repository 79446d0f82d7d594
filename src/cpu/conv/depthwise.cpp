// Convolutions with one filter for each channel, or with groups so narrow that a vector holds them whole.
#include "cpu/conv/algorithms.hpp"
#include "cpu/gemm/product.hpp"
#include "cpu/gemm/quads.hpp"
#include "cpu/gemm/tiling.hpp"
#include "cpu/kernels.hpp"

namespace convlite::cpu {
namespace {

/// Makes some channels of one or two output rows, in float32.
class FloatRows {
 public:
  FloatRows(const Problem& problem, const Machine& machine, size_t& /*scratch_bytes*/)
      : simd_(machine.simd), geometry_(problem), finish_(geometry_.conv.epilogue, false) {}

  PackedFilters::Form form() const {
    const int64_t taps = geometry_.conv.window.taps();
    const int64_t group = geometry_.group_inputs();
    if (group == 1) return {"depthwise", 1 + taps};
    return {"rotated", 1 + taps * group, [=](const Panel& panel, const float* plain, float* to) {
              const Source weights{plain + panel.width, panel.width};
              to = std::copy_n(plain, panel.width, to);
              for (int64_t round = 0; round < group; ++round) {
                std::array<int64_t, kWidestPanel> offsets{};
                for (int64_t lane = 0; lane < panel.width; ++lane)
                  offsets[lane] = lane % group * panel.width + rotated_filter(lane, round, group);
                for (int64_t tap = 0; tap < taps; ++tap) {
                  for (int64_t lane = 0; lane < panel.width; ++lane)
                    *to++ = weights.from(tap * group).data[offsets[lane]];
                }
              }
            }};
  }

  /// `filters` are those of the range's first channel. Returns how many of `rows` it has made.
  int64_t compute(const Call& call, const float* filters, Range rows, Range range, int /*seat*/) const {
    const int64_t row = rows.begin;
    const ops::Window& window = geometry_.conv.window;
    const Image& in = geometry_.in;
    const int64_t width = geometry_.out.width;
    const int64_t y = row % geometry_.out.height;
    const int64_t channel = range.begin;
    const int64_t channels = range.size();
    const Range taps = taps_inside(window.y, y, in.height);
    const float* top = call.input<float>(ops::kInput) +
                       in.offset(row / geometry_.out.height, window.y.source(y, taps.begin), 0) + channel;
    const Sink out = geometry_.output(call).from(row * width, channel);
    const int64_t count = rows.size() > 1 && pairs_with_next(y) ? 2 : 1;
    // Outputs a dilation apart share their inputs, as adjacent ones do without it.
    const int64_t phases = window.x.stride == 1 ? window.x.dilation : 1;
    for (int64_t phase = 0; phase < std::min(phases, width); ++phase) {
      simd_.depthwise({.in = {top, in.pixel_step},
                       .row_pitch = in.row_step * window.y.dilation,
                       .kernel_rows = taps.size(),
                       .kernel_columns = window.x.size,
                       .first_column = window.x.source(phase, 0),
                       .stride = window.x.stride * phases,
                       .dilation = window.x.dilation,
                       .width = in.width,
                       .filters = filters,
                       .taps = window.taps(),
                       .first_tap = taps.begin * window.x.size,
                       .out = {out.from(phase).data, out.pitch * phases},
                       .extent = {ceil_div(width - phase, phases), channels},
                       .clamp = finish_.clamp(),
                       .group = int(geometry_.group_inputs()),
                       .second_row = (count - 1) * width * out.pitch});
    }
    finish_.apply(simd_, geometry_.residual(call).from(row * width, channel), out, {count * width, channels});
    return count;
  }

 private:
  /// Each output gets the same sum either way.
  bool pairs_with_next(int64_t y) const {
    const auto& [down, across] = geometry_.conv.window;
    return simd_.pairs_rows && geometry_.group_inputs() == 1 && down.size == 3 && across.size == 3 &&
           across.stride == 1 && down.stride == down.dilation && y + 1 < geometry_.out.height &&
           down.source(y, 0) >= 0 && down.source(y + 1, down.size - 1) < geometry_.in.height;
  }

  const Routines& simd_;
  Geometry geometry_;
  Finish finish_;
};

/// The same in integers. Each four input rows of the windows are first made one row of quads, with their padding.
class IntegerRows {
 public:
  /// Past this, the rows of quads would not fit the cache.
  static constexpr int64_t kWidestWindow = 256;

  IntegerRows(const Problem& problem, const Machine& machine, size_t& scratch_bytes)
      : simd_(machine.simd),
        geometry_(problem),
        finish_(problem, false),
        form_(finish_.form(simd_, problem.input(ops::kWeight).shape, 2, kQuad)),
        quad_rows_(ceil_div(geometry_.conv.window.y.size, kQuad)),
        most_channels_(std::min(geometry_.in.channels, IntegerFinish::kMostColumns)),
        most_outputs_(outputs_that_fit()),
        zero_row_((geometry_.in.width - 1) * geometry_.in.pixel_step + most_channels_,
                  problem.op.as<ops::IntegerConv>()->input_zero),
        quads_(scratch_bytes, quad_rows_ * columns_for(most_outputs_ + kStrip) * most_channels_ + kWidestPanel,
               machine.team.size()) {}

  PackedFilters::Form form() const { return form_; }

  int64_t compute(const Call& call, const float* filters, Range rows, Range range, int seat) const {
    const int64_t width = geometry_.out.width;
    for (int64_t channel = range.begin; channel < range.end; channel += most_channels_) {
      const Range channels{channel, std::min(channel + most_channels_, range.end)};
      for (int64_t x = 0; x < width; x += most_outputs_) {
        compute_piece(call, filters + (channel - range.begin) * form_.rows, rows.begin,
                      {x, std::min(x + most_outputs_, width)}, channels, quads_.in(call, seat));
      }
    }
    return 1;
  }

 private:
  int64_t columns_for(int64_t outputs) const {
    return (outputs - 1) * geometry_.conv.window.x.stride + geometry_.conv.window.x.span();
  }

  int64_t outputs_that_fit() const {
    constexpr int64_t kLevel1Quads = 4096;
    const int64_t fitting = kLevel1Quads / (quad_rows_ * most_channels_ * geometry_.conv.window.x.stride);
    return std::min(round_up(std::max<int64_t>(fitting, 1), kStrip), geometry_.out.width);
  }

  void compute_piece(const Call& call, const float* filters, int64_t row, Range outputs, Range channels,
                     float* quads) const {
    const ops::WindowAxis& axis = geometry_.conv.window.x;
    const int64_t columns = columns_for(outputs.size());
    make_quads(call, row, axis.source(outputs.begin, 0), columns, channels, {quads, channels.size()});
    const auto sum = [&](Range part, Sink floats, const ByteResults& bytes) {
      simd_.bytes.depthwise({.in = {quads, channels.size()},
                             .row_pitch = columns * channels.size(),
                             .kernel_rows = quad_rows_,
                             .kernel_columns = axis.size,
                             .first_column = part.begin * axis.stride,
                             .stride = axis.stride,
                             .dilation = axis.dilation,
                             .width = columns,
                             .filters = filters,
                             .taps = quad_rows_ * axis.size,
                             .first_tap = 0,
                             .out = floats,
                             .extent = {part.size(), channels.size()},
                             .bytes = bytes});
    };
    finish_.apply(simd_, call, row * geometry_.out.width + outputs.begin, channels.begin,
                  {outputs.size(), channels.size()}, sum);
  }

  void make_quads(const Call& call, int64_t row, int64_t left, int64_t columns, Range channels, Sink to) const {
    const Image& in = geometry_.in;
    const ops::WindowAxis& axis = geometry_.conv.window.y;
    const Range inside{std::clamp<int64_t>(-left, 0, columns), std::clamp<int64_t>(in.width - left, 0, columns)};
    const int64_t picture = row / geometry_.out.height;
    const int64_t top = axis.source(row % geometry_.out.height, 0);
    for (int64_t first = 0; first < axis.size; first += kQuad, to = to.from(columns)) {
      std::array<const uint8_t*, kQuad> rows{};
      for (int i = 0; i < kQuad; ++i) {
        // The last row fills its quad, and meets weights of zero there.
        const int64_t y = top + std::min(first + i, axis.size - 1) * axis.dilation;
        rows[i] = y >= 0 && y < in.height
                      ? call.input<uint8_t>(ops::kInput) + in.offset(picture, y, left + inside.begin) + channels.begin
                      : zero_row_.data();
      }
      simd_.copy({&geometry_.padding, 0}, 0, to, {inside.begin, to.pitch});
      simd_.bytes.interleave(rows, in.pixel_step, to.from(inside.begin), {inside.size(), channels.size()});
      simd_.copy({&geometry_.padding, 0}, 0, to.from(inside.end), {columns - inside.end, to.pitch});
    }
  }

  const Routines& simd_;
  Geometry geometry_;
  IntegerFinish finish_;
  PackedFilters::Form form_;
  int64_t quad_rows_;
  int64_t most_channels_;
  int64_t most_outputs_;
  std::vector<uint8_t> zero_row_;
  Scratch<float> quads_;
};

template <class Rows>
class Depthwise {
 public:
  Depthwise(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        geometry_(problem),
        rows_(problem, machine_, scratch_bytes_),
        filters_(problem, workshop, {machine_.simd, 1, geometry_.out.channels, 1}, rows_.form(), scratch_bytes_) {
    // The layers around this one split their work by columns when those outnumber the pixels. Doing the same leaves
    // each thread with the data that it has in cache.
    if (geometry_.out.channels > geometry_.out.pixels())
      column_parts_ = std::min<int64_t>(machine_.team.size(), filters_.panels().count());
  }

  void operator()(const Call& call) const {
    const float* packed = filters_.all(call);
    const int64_t rows = geometry_.out.batch * geometry_.out.height;
    const int64_t vectors = filters_.panels().count();
    const int64_t lanes = machine_.simd.lanes;
    const int64_t row_cycles = geometry_.out.width * vectors *
                               (4 + geometry_.conv.window.taps() * geometry_.group_inputs() / 2) / column_parts_;
    machine_.team.for_ranges(column_parts_ * rows, row_cycles, [&](int64_t begin, int64_t end, int seat) {
      for (int64_t task = begin; task < end;) {
        const Range part = Range::part(vectors, column_parts_, task / rows);
        task += rows_.compute(call, filters_.panel(packed, part.begin), {task % rows, task % rows + end - task},
                              {part.begin * lanes, std::min(part.end * lanes, geometry_.out.channels)}, seat);
      }
    });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const { return geometry_.group_inputs() > 1 ? "groups in lanes" : ""; }

 private:
  size_t scratch_bytes_ = 0;
  Machine machine_;
  Geometry geometry_;
  Rows rows_;
  PackedFilters filters_;
  int64_t column_parts_ = 1;
};

bool accepts(const Problem& problem) {
  if (!is_f32_convolution(problem) && !is_u8_convolution(problem)) return false;
  const ops::Conv conv = *conv_of(problem.op);
  if (is_integer_conv(problem) && std::max(conv.window.x.span(), conv.window.x.stride) > IntegerRows::kWidestWindow)
    return false;
  return conv.kind == ops::Conv::Kind::Plain && conv.groups == problem.input(ops::kInput).shape[1] &&
         conv.groups == problem.output().shape[1];
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  return is_integer_conv(problem) ? launch<Depthwise<IntegerRows>>(problem, workshop)
                                  : launch<Depthwise<FloatRows>>(problem, workshop);
}

}  // namespace

bool suits_lanes(const Geometry& geometry, const Routines& simd) {
  return geometry.conv.kind == ops::Conv::Kind::Plain && geometry.conv.groups > 1 &&
         geometry.in.channels == geometry.out.channels && geometry.in.channels >= kManyChannels &&
         simd.lanes % geometry.group_inputs() == 0;
}

Launch prepare_in_lanes(const Problem& problem, Workshop& workshop) { return prepare(problem, workshop); }

double cycles_in_lanes(const Geometry& geometry, const Routines& simd) {
  const ops::Window& window = geometry.conv.window;
  const Image& out = geometry.out;
  // Each input vector is loaded for as few as one multiply, unless the taps of a row share it.
  const double penalty = window.x.size == 3 && window.x.stride <= 2 ? 1.3 : 2;
  const double weights = double(window.taps() * geometry.group_inputs()) * double(round_up(out.channels, simd.lanes));
  const auto outputs = double(out.batch * out.height * round_up<int64_t>(out.width, kStrip));
  return overlapped_cycles(penalty * multiply_cycles(simd, outputs * weights), weights);
}

const Kernel kDepthwiseKernel{"depthwise", accepts, convolution_format, prepare};

}  // namespace convlite::cpu
