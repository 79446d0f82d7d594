// Reads pictures a row at a time: the source rows are blended into one of floats, which is then resized along its
// length. Bilinear sampling of packed pixels is one step, which skips the pixels that it does not need.
#include <cstring>

#include "cpu/kernels.hpp"
#include "cpu/machine.hpp"
#include "graph/kernel_rules.hpp"
#include "ops/pictures.hpp"

namespace convlite::cpu {
namespace {

using ops::ReadPictures;

constexpr int64_t kColours = 3;
constexpr int64_t kWidestPixel = 4;

float total_weight(const ops::Taps& taps) {
  float total = 0;
  for (int tap = 0; tap < taps.count; ++tap) total += taps.weight(tap);
  return total;
}

/// The part of one picture that shows in the result.
struct Visible {
  ops::PictureRow picture;
  Range rows;  ///< Of the result.
  Range columns;
  Range source = {};               ///< The picture's columns that those read.
  const uint8_t* first = nullptr;  ///< The first channel of the first of them, in the top row.
  PixelRow resize = {};
  bool is_bilinear = false;  ///< And interleaved.

  /// Each row's bytes can be blended as they lie.
  bool is_interleaved() const {
    return std::abs(picture.channel_stride) <= 1 && picture.pixel_stride > 2 * std::abs(picture.channel_stride) &&
           picture.pixel_stride <= kWidestPixel;
  }
  /// Of an interleaved row: its first byte's offset from `first`, and the bytes up to its last.
  int64_t lowest_byte() const { return std::min<int64_t>(0, 2 * picture.channel_stride); }
  int64_t row_bytes() const {
    return (source.size() - 1) * picture.pixel_stride + 2 * std::abs(picture.channel_stride) + 1;
  }
};

/// The picture's rows that make one of the result.
class SourceRows {
 public:
  SourceRows(const Visible& part, ops::Sampling sampling, int64_t placed_row)
      : part_(part),
        taps_(sampling, placed_row, part.picture.height, part.picture.placed_height),
        total_(total_weight(taps_)),
        skip_(ops::Taps(sampling, placed_row + 1, part.picture.height, part.picture.placed_height).first -
              taps_.first) {}

  int count() const { return taps_.count; }
  /// Past the last, a row that weighs nothing.
  ByteRow row(int tap, int64_t offset) const {
    const int64_t y = taps_.first + std::min(tap, taps_.count - 1);
    const auto address = [&](int64_t at) {
      return part_.first + std::min(at, part_.picture.height - 1) * part_.picture.row_stride + offset;
    };
    return {address(y), tap < taps_.count ? taps_.weight(tap) / total_ : 0, address(y + skip_)};
  }

 private:
  const Visible& part_;
  ops::Taps taps_;
  float total_;
  int64_t skip_;  // Shrinking skips rows, which the processor's own prefetching does not follow.
};

class PictureReader {
 public:
  PictureReader(const Problem& problem, const Machine& machine)
      : op_(*problem.op.as<ReadPictures>()),
        result_(problem.output()),
        machine_(machine),
        starts_(bytes_, op_.width),
        // Taps are spread over at most four source pixels for each one that the result steps over.
        weights_(bytes_, 4 * ops::kLargestPictureSide + 6 * op_.width),
        blended_(bytes_, (ops::kLargestPictureSide + 1) * kWidestPixel, machine.team.size()),
        resized_(bytes_, op_.width * kColours + 1, machine.team.size()) {
    for (int64_t channel = 0; channel < kColours; ++channel) {
      const int64_t own = op_.channels == 1 ? 0 : channel;
      scale_[channel] = 1 / op_.deviation[own];
      shift_[channel] = -op_.mean[own] / op_.deviation[own];
    }
  }

  size_t scratch_bytes() const { return bytes_; }
  static std::string detail() { return {}; }

  void operator()(const Call& call) const {
    for (int64_t index = 0; index < result_.shape[0]; ++index) {
      const Visible part = lay_out(call, call.input<ops::PictureRow>(ReadPictures::kPictures)[index]);
      const int64_t cycles = part.source.size() + op_.width * (2 + part.resize.taps);
      machine_.team.for_ranges(op_.height, cycles, [&](int64_t begin, int64_t end, int seat) {
        for (int64_t y = begin; y < end; ++y) {
          float* const to = call.output<float>() + index * result_.strides[0] + y * result_.strides[2];
          const bool is_direct = part.is_bilinear && op_.channels == kColours && result_.pixel_pitch() == kColours;
          make_row(call, seat, part, y, is_direct ? to : resized_.in(call, seat));
          if (!is_direct) store(resized_.in(call, seat), to);
        }
      });
    }
  }

 private:
  Visible lay_out(const Call& call, const ops::PictureRow& picture) const {
    const auto clipped = [](int64_t start, int64_t size, int64_t limit) {
      return Range{std::max<int64_t>(start, 0), std::min(start + size, limit)};
    };
    Visible part{picture, clipped(picture.top, picture.placed_height, op_.height),
                 clipped(picture.left, picture.placed_width, op_.width)};
    const auto taps_at = [&](int64_t x) {
      return ops::Taps(op_.sampling, part.columns.begin + x - picture.left, picture.width, picture.placed_width);
    };
    // Every pixel gets as many taps as the one with most, the extra ones weighing nothing.
    const int64_t width = part.columns.size();
    int64_t most = 1;
    for (int64_t x = 0; x < width; ++x) most = std::max<int64_t>(most, taps_at(x).count);
    const auto start_of = [&](const ops::Taps& taps) { return std::min<int64_t>(taps.first, picture.width - most); };
    part.source = {start_of(taps_at(0)), start_of(taps_at(width - 1)) + most};
    const int64_t step = part.is_interleaved() ? picture.pixel_stride : kColours;
    for (int64_t x = 0; x < width; ++x) {
      const ops::Taps taps = taps_at(x);
      const float total = total_weight(taps);
      starts_.in(call)[x] = int32_t((start_of(taps) - part.source.begin) * step);
      for (int64_t i = 0; i < most; ++i) {
        const int64_t tap = start_of(taps) + i - taps.first;
        weights_.in(call)[x * most + i] = tap >= 0 && tap < taps.count ? taps.weight(int(tap)) / total : 0;
      }
    }
    const uintptr_t origin = reinterpret_cast<uintptr_t>(call.input(ReadPictures::kOrigin)) + picture.address;
    part.first = reinterpret_cast<const uint8_t*>(origin) + part.source.begin * picture.pixel_stride;
    const auto channel_step = int32_t(part.is_interleaved() ? picture.channel_stride : 1);
    const int32_t lowest = std::min(0, 2 * channel_step);
    part.resize = {nullptr,
                   step,
                   starts_.in(call),
                   weights_.in(call),
                   most,
                   width,
                   {-lowest, channel_step - lowest, 2 * channel_step - lowest, 0},
                   scale_,
                   shift_,
                   nullptr};
    part.is_bilinear = part.is_interleaved() && most == 2 && op_.sampling <= ops::Sampling::Linear;
    return part;
  }

  void blend_rows(const Visible& part, const SourceRows& rows, float* blended) const {
    const ops::PictureRow& picture = part.picture;
    if (part.is_interleaved()) {
      const int64_t lowest = part.lowest_byte();
      const int64_t count = part.row_bytes();
      for (int tap = 0; tap < rows.count(); tap += 2) {
        machine_.simd.vision.blend_bytes(rows.row(tap, lowest), rows.row(tap + 1, lowest), tap > 0, count, blended);
      }
      std::fill_n(blended + count, kColours, 0.0F);
      return;
    }
    std::fill_n(blended, part.source.size() * kColours + 1, 0.0F);
    for (int tap = 0; tap < rows.count(); ++tap) {
      for (int64_t channel = 0; channel < kColours; ++channel) {
        const ByteRow source = rows.row(tap, channel * picture.channel_stride);
        for (int64_t x = 0; x < part.source.size(); ++x) {
          blended[x * kColours + channel] += source.weight * float(source.data[x * picture.pixel_stride]);
        }
      }
    }
  }

  void make_row(const Call& call, int seat, const Visible& part, int64_t y, float* resized) const {
    const auto fill = [&](int64_t begin, int64_t end) {
      for (int64_t x = begin; x < end; ++x) {
        for (int64_t c = 0; c < kColours; ++c) resized[x * kColours + c] = op_.fill * scale_[c] + shift_[c];
      }
    };
    if (y < part.rows.begin || y >= part.rows.end) return fill(0, op_.width);
    const SourceRows rows(part, op_.sampling, y - part.picture.top);
    PixelRow row = part.resize;
    row.out = resized + part.columns.begin * kColours;
    if (part.is_bilinear) {
      machine_.simd.vision.sample_row(rows.row(0, part.lowest_byte()), rows.row(1, part.lowest_byte()),
                                      part.row_bytes(), row);
    } else {
      blend_rows(part, rows, blended_.in(call, seat));
      row.in = blended_.in(call, seat);
      machine_.simd.vision.resize_row(row);
    }
    fill(0, part.columns.begin);
    fill(part.columns.end, op_.width);
  }

  void store(const float* resized, float* to) const {
    const int64_t pitch = result_.pixel_pitch();
    if (op_.channels == kColours && pitch == kColours) {
      std::memcpy(to, resized, op_.width * kColours * sizeof(float));
      return;
    }
    for (int64_t x = 0; x < op_.width; ++x, resized += kColours, to += pitch) {
      if (op_.channels == 1) {
        *to = ops::kLumaRed * resized[0] + ops::kLumaGreen * resized[1] + ops::kLumaBlue * resized[2];
      } else {
        std::copy_n(resized, kColours, to);
      }
    }
  }

  ReadPictures op_;
  Operand result_;
  Machine machine_;
  size_t bytes_ = 0;
  Scratch<int32_t> starts_;
  Scratch<float> weights_;
  Scratch<float> blended_;
  Scratch<float> resized_;
  std::array<float, 4> scale_{};
  std::array<float, 4> shift_{};
};

Format format(const Problem& /*problem*/, int index) {
  return {index == Kernel::kOutput ? Format::ChannelsLast : Format::RowMajor};
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  return launch<PictureReader>(problem, machine_of(workshop));
}

}  // namespace

const Kernel kReadPicturesKernel{"read pictures", is_op<ReadPictures>, format, prepare};

}  // namespace convlite::cpu
