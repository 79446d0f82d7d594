#include "cpu/conv/loaders.hpp"

#include <cmath>

#include "cpu/conv/algorithms.hpp"
#include "cpu/gemm/quads.hpp"

namespace convlite::cpu {
namespace {

/// Calls `visit(pixel, count)` for each stretch of `pixels` that lies in one output row.
template <class Visit>
void for_each_stretch(const Geometry& geometry, Range pixels, const Visit& visit) {
  Pixel pixel = geometry.out_pixel(pixels.begin);
  for (int64_t left = pixels.size(); left > 0;) {
    const int64_t count = std::min(left, geometry.out.width - pixel.x);
    visit(pixel, count);
    left -= count;
    pixel = pixel.y + 1 < geometry.out.height ? Pixel{pixel.n, pixel.y + 1, 0} : Pixel{pixel.n + 1, 0, 0};
  }
}

/// For pointwise filters on evenly spaced pixels, which are a matrix already. It is copied only to change its type.
class Pixels final : public Loader {
 public:
  Pixels(int64_t channels, int64_t pitch, CopyRows convert) : channels_(channels), pitch_(pitch), convert_(convert) {}

  std::string_view name() const override { return "pixels"; }
  Shape window_strides() const override { return {0, 0, 1}; }
  int64_t staging_floats(int64_t pixels) const override { return convert_ != nullptr ? pixels * channels_ : 0; }

  LeftRows load(const Call& call, Range pixels, float* staging, int64_t* /*offsets*/) const override {
    const Source rows = Source{call.input<float>(ops::kInput), pitch_}.from(pixels.begin);
    if (convert_ == nullptr) return {rows, nullptr, pixels.size()};
    convert_(rows, 1, {staging, channels_}, {pixels.size(), channels_});
    return {{staging, channels_}, nullptr, pixels.size()};
  }

 private:
  int64_t channels_;
  int64_t pitch_;
  CopyRows convert_;
};

/// For windows that never leave the input: reads them where they lie.
class InPlace final : public Loader {
 public:
  explicit InPlace(const Geometry& geometry) : geometry_(geometry) {}

  static bool can_load(const Geometry& geometry) {
    const auto stays = [](const ops::WindowAxis& axis, int64_t input, int64_t output) {
      return axis.source(0, 0) >= 0 && axis.source(output - 1, axis.size - 1) < input;
    };
    const ops::Window& window = geometry.conv.window;
    return stays(window.y, geometry.in.height, geometry.out.height) &&
           stays(window.x, geometry.in.width, geometry.out.width);
  }

  std::string_view name() const override { return "in place"; }
  Shape window_strides() const override {
    const ops::Window& window = geometry_.conv.window;
    return {geometry_.in.row_step * window.y.dilation, geometry_.in.pixel_step * window.x.dilation,
            geometry_.in.channel_step};
  }
  int64_t staging_floats(int64_t /*pixels*/) const override { return 0; }

  LeftRows load(const Call& call, Range pixels, float* /*staging*/, int64_t* offsets) const override {
    const ops::Window& window = geometry_.conv.window;
    const int64_t step = window.x.stride * geometry_.in.pixel_step;
    int64_t* next = offsets;
    for_each_stretch(geometry_, pixels, [&](Pixel pixel, int64_t count) {
      const int64_t first = geometry_.in.offset(pixel.n, window.y.source(pixel.y, 0), window.x.source(pixel.x, 0));
      for (int64_t i = 0; i < count; ++i) *next++ = first + i * step;
    });
    return {{call.input<float>(ops::kInput)}, offsets, pixels.size()};
  }

 private:
  Geometry geometry_;
};

/// Copies the input rows that a block touches, with their padding. Rows are numbered through the padded pictures of
/// the whole batch. Each is [W, C], or [C, W] if the input is planar, so that the copy never transposes.
class Band : public Loader {
 public:
  Band(const Geometry& geometry, CopyRows copy) : Band(geometry, copy, geometry.in.channel_step != 1) {}
  Band(const Geometry& geometry, CopyRows copy, bool planar)
      : geometry_(geometry),
        copy_(copy),
        height_(extent(geometry_.conv.window.y, geometry_.out.height)),
        width_(extent(geometry_.conv.window.x, geometry_.out.width)),
        planar_(planar) {}

  std::string_view name() const override { return "band"; }
  Shape window_strides() const override {
    const ops::Window& window = geometry_.conv.window;
    return {row_floats() * window.y.dilation, pixel_step() * window.x.dilation, planar_ ? width_ : 1};
  }
  int64_t staging_floats(int64_t pixels) const override { return most_rows(pixels) * row_floats(); }
  /// As `staging_floats`, for windows so sparse that it would overflow.
  double size(int64_t pixels) const {
    return double(most_rows(pixels)) * double(width_) * double(geometry_.in.channels);
  }

  LeftRows load(const Call& call, Range pixels, float* staging, int64_t* offsets) const override {
    const ops::Window& window = geometry_.conv.window;
    const int64_t first_row = top_row(geometry_.out_pixel(pixels.begin));
    const int64_t end_row = top_row(geometry_.out_pixel(pixels.end - 1)) + window.y.span();
    for (int64_t row = first_row; row < end_row; ++row) {
      copy_row(call.input(ops::kInput), row / height_, row % height_ - window.y.pad_begin,
               staging + (row - first_row) * row_floats());
    }
    const int64_t step = window.x.stride * pixel_step();
    int64_t* next = offsets;
    for_each_stretch(geometry_, pixels, [&](Pixel pixel, int64_t count) {
      const int64_t first = (top_row(pixel) - first_row) * row_floats() + pixel.x * step;
      for (int64_t i = 0; i < count; ++i) *next++ = first + i * step;
    });
    return {{staging}, offsets, pixels.size()};
  }

 protected:
  /// Copies `count` pixels from `first` on. The planes of `to`, if it has them, are a pitch apart.
  virtual void copy_pixels(const void* input, Pixel first, int64_t count, Sink to) const {
    const Image& in = geometry_.in;
    const float* from = static_cast<const float*>(input) + in.offset(first.n, first.y, first.x);
    planar_ ? copy_({from, in.channel_step}, in.pixel_step, to, {in.channels, count})
            : copy_({from, in.pixel_step}, 1, {to.data, in.channels}, {count, in.channels});
  }

 private:
  static int64_t extent(const ops::WindowAxis& axis, int64_t outputs) {
    return (outputs - 1) * axis.stride + axis.span();
  }
  int64_t row_floats() const { return width_ * geometry_.in.channels; }
  int64_t pixel_step() const { return planar_ ? 1 : geometry_.in.channels; }
  int64_t top_row(Pixel pixel) const { return pixel.n * height_ + pixel.y * geometry_.conv.window.y.stride; }

  int64_t most_rows(int64_t pixels) const {
    const ops::WindowAxis& axis = geometry_.conv.window.y;
    const int64_t row_changes = ceil_div(pixels - 1, geometry_.out.width);
    const int64_t picture_changes = std::min(ceil_div(row_changes, geometry_.out.height), geometry_.out.batch - 1);
    return std::min(
        geometry_.out.batch * height_,
        row_changes * axis.stride + picture_changes * std::max<int64_t>(axis.span() - axis.stride, 0) + axis.span());
  }

  void copy_row(const void* input, int64_t n, int64_t y, float* to) const {
    const Image& in = geometry_.in;
    const int64_t pad = geometry_.conv.window.x.pad_begin;
    const Range inside{std::clamp<int64_t>(pad, 0, width_), std::clamp<int64_t>(pad + in.width, 0, width_)};
    if (y < 0 || y >= in.height || inside.size() == 0) return void(std::fill_n(to, row_floats(), geometry_.padding));
    const int64_t step = pixel_step();
    for (int64_t plane = 0; plane < (planar_ ? in.channels : 1); ++plane) {
      std::fill_n(to + plane * width_, inside.begin * step, geometry_.padding);
      std::fill_n(to + plane * width_ + inside.end * step, (width_ - inside.end) * step, geometry_.padding);
    }
    copy_pixels(input, {n, y, inside.begin - pad}, inside.size(), {to + inside.begin * step, width_});
  }

  Geometry geometry_;
  CopyRows copy_;
  int64_t height_;
  int64_t width_;
  bool planar_;
};

/// A band of quads, from a few channels of bytes that do not lie in quads.
class BandOfBytes final : public Band {
 public:
  BandOfBytes(const Geometry& geometry, const Operand& input, const Routines& simd)
      : Band(geometry, simd.copy, true),
        bytes_(input),
        simd_(simd),
        zeros_(simd.bytes.widen != nullptr ? bytes_.width : 0) {}

  std::string_view name() const override { return "band of bytes"; }

 private:
  void copy_pixels(const void* input, Pixel first, int64_t count, Sink to) const override {
    const uint8_t* from = static_cast<const uint8_t*>(input) + bytes_.offset(first.n, first.y, first.x);
    const int64_t channels = channels_in_element(simd_);
    for (int64_t first_channel = 0; first_channel < bytes_.channels; first_channel += channels, to.data += to.pitch) {
      // The last channel fills its element, and meets weights of zero there.
      std::array<const uint8_t*, kQuad> planes{};
      for (int i = 0; i < kQuad; ++i)
        planes[i] = from + std::min(first_channel + i * channels / kQuad, bytes_.channels - 1) * bytes_.channel_step;
      if (bytes_.pixel_step != 1) {
        gather(planes, count, to.data);
        continue;
      }
      if (!zeros_.empty()) planes[1] = planes[3] = zeros_.data();
      simd_.bytes.interleave(planes, 0, to, {1, count});
    }
  }

  void gather(const std::array<const uint8_t*, kQuad>& planes, int64_t count, float* to) const {
    const auto [a, b, c, d] = planes;
    const int64_t step = bytes_.pixel_step;
    const uint32_t kept = zeros_.empty() ? ~0U : kLowBytes;
    for (int64_t x = 0, at = 0; x < count; ++x, at += step)
      to[x] = std::bit_cast<float>((a[at] | b[at] << 8U | c[at] << 16U | uint32_t{d[at]} << 24U) & kept);
  }

  Image bytes_;
  const Routines& simd_;
  std::vector<uint8_t> zeros_;  // The high bytes of a row that is widened.
};

/// Writes each window out as [Kh, Kw, C].
class Windows : public Loader {
 public:
  Windows(const Geometry& sizes, CopyRows copy) : geometry(sizes), copy_(copy) {}

  std::string_view name() const override { return "windows"; }
  Shape window_strides() const override {
    return {geometry.conv.window.x.size * geometry.in.channels, geometry.in.channels, 1};
  }
  int64_t staging_floats(int64_t pixels) const override {
    return pixels * geometry.conv.window.taps() * geometry.in.channels;
  }

  LeftRows load(const Call& call, Range pixels, float* staging, int64_t* /*offsets*/) const override {
    const int64_t pitch = staging_floats(1);
    float* next = staging;
    for_each_stretch(geometry, pixels, [&](Pixel pixel, int64_t count) {
      for (; count > 0; --count, ++pixel.x, next += pitch) write(call, pixel, next);
    });
    return {{staging, pitch}, nullptr, pixels.size()};
  }

 protected:
  virtual void write(const Call& call, Pixel pixel, float* to) const {
    copy_window(copy_, geometry, call.input<float>(ops::kInput), pixel, to);
  }

  Geometry geometry;

 private:
  CopyRows copy_;
};

/// Samples each tap bilinearly at its offset position.
class DeformedWindows final : public Windows {
 public:
  DeformedWindows(const Problem& problem, const Routines& simd)
      : Windows(Geometry(problem), simd.copy),
        simd_(simd),
        offsets_(problem.input(ops::kOffset)),
        mask_(problem.input(ops::kMask) ? Image(problem.input(ops::kMask)) : Image()),
        groups_(offsets_.channels / (2 * geometry.conv.window.taps())) {}

  std::string_view name() const override { return "deformed windows"; }

 private:
  void write(const Call& call, Pixel pixel, float* to) const override {
    const ops::Window& window = geometry.conv.window;
    const int64_t channels = geometry.in.channels / groups_;
    const float* offsets = call.input<float>(ops::kOffset) + offsets_.offset(pixel.n, pixel.y, pixel.x);
    const float* mask = call.input<float>(ops::kMask);
    for (int64_t group = 0, index = 0; group < groups_; ++group) {
      const float* image = call.input<float>(ops::kInput) + geometry.in.offset(pixel.n, 0, 0) + group * channels;
      float* next = to + group * channels;
      for (int64_t u = 0; u < window.y.size; ++u) {
        for (int64_t v = 0; v < window.x.size; ++v, ++index, next += geometry.in.channels) {
          const double y = double(window.y.source(pixel.y, u)) + offsets[2 * index * offsets_.channel_step];
          const double x = double(window.x.source(pixel.x, v)) + offsets[(2 * index + 1) * offsets_.channel_step];
          const float gain =
              mask != nullptr ? mask[mask_.offset(pixel.n, pixel.y, pixel.x) + index * mask_.channel_step] : 1;
          std::array<Tap, 4> taps{};
          const std::array<int64_t, 2> starts{0, find_corners(y, x, gain, taps)};
          simd_.blend(Fold::Sum, image, {taps.data(), starts.data()}, {next}, {1, channels});
        }
      }
    }
  }

  /// The pixels around (y, x) that lie inside the picture, and how many they are.
  int64_t find_corners(double y, double x, float gain, std::array<Tap, 4>& taps) const {
    const Image& in = geometry.in;
    if (!(y > -1 && y < double(in.height) && x > -1 && x < double(in.width))) return 0;
    const int64_t top = int64_t(y + 1) - 1;
    const int64_t left = int64_t(x + 1) - 1;
    int64_t count = 0;
    for (int64_t row = top; row <= top + 1; ++row) {
      for (int64_t column = left; column <= left + 1; ++column) {
        const double weight = (1 - std::abs(y - double(row))) * (1 - std::abs(x - double(column)));
        if (in.contains(row, column)) taps[count++] = {in.offset(0, row, column), float(weight) * gain};
      }
    }
    return count;
  }

  const Routines& simd_;
  Image offsets_;
  Image mask_;
  int64_t groups_;
};

}  // namespace

void copy_window(CopyRows copy, const Geometry& geometry, const float* input, Pixel pixel, float* to) {
  const ops::Window& window = geometry.conv.window;
  const Image& in = geometry.in;
  const Range rows = taps_inside(window.y, pixel.y, in.height);
  const Range columns = taps_inside(window.x, pixel.x, in.width);
  if (rows.size() * columns.size() < window.taps()) std::fill_n(to, window.taps() * in.channels, geometry.padding);
  for (int64_t u = rows.begin; u < rows.end && columns.size() > 0; ++u) {
    const float* from =
        input + in.offset(pixel.n, window.y.source(pixel.y, u), window.x.source(pixel.x, columns.begin));
    copy({from, in.pixel_step * window.x.dilation}, in.channel_step,
         {to + (u * window.x.size + columns.begin) * in.channels, in.channels}, {columns.size(), in.channels});
  }
}

bool takes_any_layout(const Problem& problem) {
  const ops::Conv conv = *conv_of(problem.op);
  if (conv.kind != ops::Conv::Kind::Plain || problem.input(ops::kInput).shape[1] >= kManyChannels) return false;
  // Bytes in other layouts are copied in whole rows, which would be wasteful around sparse windows.
  const auto is_dense = [](const ops::WindowAxis& axis) { return axis.dilation == 1 && axis.stride <= 2 * axis.size; };
  return !is_integer_conv(problem) || (is_dense(conv.window.y) && is_dense(conv.window.x));
}

std::unique_ptr<Loader> choose_loader(const Problem& problem, const Geometry& geometry, const Routines& simd,
                                      bool in_pairs, int64_t pixels) {
  if (geometry.conv.kind == ops::Conv::Kind::Deformable) return std::make_unique<DeformedWindows>(problem, simd);
  const Operand& input = problem.input(ops::kInput);
  const bool in_quads = is_integer_conv(problem);
  const CopyRows convert = in_pairs ? simd.pairs.pair_columns : in_quads ? simd.bytes.widen : nullptr;
  const CopyRows copy = convert != nullptr ? convert : simd.copy;
  // Unless the planner was asked for quads, the input's memory may end inside its last one.
  const bool may_be_cut_short = input.shape[1] % kQuad != 0 && takes_any_layout(problem);
  if (in_quads && (may_be_cut_short || !satisfies(input, {Format::ChannelsLast, kQuad})))
    return std::make_unique<BandOfBytes>(geometry, input, simd);
  if (geometry.conv.window.is_pointwise() && satisfies(input, {Format::ChannelsLast})) {
    const int64_t pitch = input.pixel_pitch() / (in_quads ? kQuad : 1);
    return std::make_unique<Pixels>(geometry.in.channels, pitch, convert);
  }
  if (convert == nullptr && InPlace::can_load(geometry)) return std::make_unique<InPlace>(geometry);
  auto band = std::make_unique<Band>(geometry, copy);
  // A window is copied in short pieces, each of which costs as much as a few vectors more.
  const int64_t window_floats = geometry.conv.window.y.size * (geometry.conv.window.x.size * geometry.in.channels + 64);
  if (band->size(pixels) <= double(pixels) * double(window_floats)) return band;
  return std::make_unique<Windows>(geometry, copy);
}

}  // namespace convlite::cpu
