// Convolutions with one filter for each channel.
#include "cpu/conv/algorithms.hpp"
#include "cpu/gemm/product.hpp"
#include "cpu/gemm/quads.hpp"
#include "cpu/kernels.hpp"

namespace convlite::cpu {
namespace {

/// Makes some channels of one output row, in float32.
class FloatRows {
 public:
  FloatRows(const Problem& problem, const Machine& machine, size_t& /*scratch_bytes*/)
      : simd_(machine.simd), geometry_(problem), finish_(geometry_.conv.epilogue, false) {}

  PackedFilters::Form form() const { return {"depthwise", 1 + geometry_.conv.window.taps()}; }

  /// `filters` are those of the range's first channel.
  void compute(const Call& call, const float* filters, int64_t row, Range range, int /*seat*/) const {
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
                       .clamp = finish_.clamp()});
    }
    finish_.apply(simd_, geometry_.residual(call).from(row * width, channel), out, {width, channels});
  }

 private:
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

  void compute(const Call& call, const float* filters, int64_t row, Range range, int seat) const {
    const int64_t width = geometry_.out.width;
    for (int64_t channel = range.begin; channel < range.end; channel += most_channels_) {
      const Range channels{channel, std::min(channel + most_channels_, range.end)};
      for (int64_t x = 0; x < width; x += most_outputs_) {
        compute_piece(call, filters + (channel - range.begin) * form_.rows, row,
                      {x, std::min(x + most_outputs_, width)}, channels, quads_.in(call, seat));
      }
    }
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
    const int64_t row_cycles = geometry_.out.width * vectors * (4 + geometry_.conv.window.taps() / 2) / column_parts_;
    machine_.team.for_ranges(column_parts_ * rows, row_cycles, [&](int64_t begin, int64_t end, int seat) {
      for (int64_t task = begin; task < end; ++task) {
        const Range part = Range::part(vectors, column_parts_, task / rows);
        rows_.compute(call, filters_.panel(packed, part.begin), task % rows,
                      {part.begin * lanes, std::min(part.end * lanes, geometry_.out.channels)}, seat);
      }
    });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  static std::string detail() { return {}; }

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

const Kernel kDepthwiseKernel{"depthwise", accepts, convolution_format, prepare};

}  // namespace convlite::cpu
