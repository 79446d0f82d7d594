// Labels pixels a row at a time. Where the cells on both sides of a pixel agree on the best class, so does any blend of
// them, so only the pixels at a class's edge look at every score.
#include "cpu/kernels.hpp"
#include "cpu/machine.hpp"
#include "graph/kernel_rules.hpp"
#include "ops/pictures.hpp"

namespace convlite::cpu {
namespace {

using ops::LabelPixels;
using ops::MapPosition;

class PixelLabeller {
 public:
  PixelLabeller(const Problem& problem, const Machine& machine)
      : op_(*problem.op.as<LabelPixels>()),
        scores_(problem.input(LabelPixels::kScores)),
        classes_(scores_.shape[1]),
        cells_(scores_.shape[3]),
        machine_(machine),
        columns_(bytes_, ops::kLargestPictureSide),
        blended_(bytes_, cells_ * classes_, machine.team.size()),
        best_(bytes_, cells_, machine.team.size()) {}

  size_t scratch_bytes() const { return bytes_; }
  static std::string detail() { return {}; }

  void operator()(const Call& call) const {
    for (int64_t index = 0; index < scores_.shape[0]; ++index) {
      const ops::PictureRow& picture = call.input<ops::PictureRow>(LabelPixels::kPictures)[index];
      const ops::Frame& frame = call.input<ops::Frame>(LabelPixels::kFrames)[index];
      const std::span columns(columns_.in(call), picture.width);
      for (int64_t x = 0; x < picture.width; ++x) columns[x] = {x, picture.width, frame.left, frame.width, cells_};
      const float* scores = call.input<float>(LabelPixels::kScores) + index * scores_.strides[0];
      const int64_t cycles = 2 * (cells_ * classes_ + picture.width);
      machine_.team.for_ranges(picture.height, cycles, [&](int64_t begin, int64_t end, int seat) {
        for (int64_t row = begin; row < end; ++row) {
          const MapPosition y(row, picture.height, frame.top, frame.height, scores_.shape[2]);
          uint8_t* labels = call.output<uint8_t>() + index * op_.capacity + row * picture.width;
          op_.holds_labels ? copy_labels(scores + y.nearest() * scores_.strides[2], columns, labels)
                           : choose_labels(scores, y, columns, blended_.in(call, seat), best_.in(call, seat), labels);
        }
      });
    }
  }

 private:
  void copy_labels(const float* row, std::span<const MapPosition> columns, uint8_t* labels) const {
    for (const MapPosition& x : columns) {
      const float label = row[x.nearest() * scores_.strides[3]];
      *labels++ = uint8_t(label > 0 ? std::min(label, 255.0F) : 0);
    }
  }

  template <class Score>
  uint8_t best_class(Score score) const {
    int64_t best = 0;
    float highest = score(0);
    for (int64_t label = 1; label < classes_; ++label) {
      if (const float value = score(label); value > highest) {
        highest = value;
        best = label;
      }
    }
    return uint8_t(best);
  }

  void choose_labels(const float* scores, const MapPosition& y, std::span<const MapPosition> columns, float* blended,
                     uint8_t* best, uint8_t* labels) const {
    const std::array taps{Tap{y.before * scores_.strides[2], 1 - y.fraction},
                          Tap{y.after * scores_.strides[2], y.fraction}};
    const std::array<int64_t, 2> starts{0, 2};
    for (int64_t cell = 0; cell < cells_; ++cell) {
      float* own = blended + cell * classes_;
      machine_.simd.blend(Fold::Sum, scores + cell * scores_.strides[3], {taps.data(), starts.data()}, {own},
                          {1, classes_});
      best[cell] = best_class([&](int64_t label) { return own[label]; });
    }
    for (const MapPosition& x : columns) {
      *labels++ = best[x.before] == best[x.after] ? best[x.before] : best_class([&](int64_t label) {
        return (1 - x.fraction) * blended[x.before * classes_ + label] +
               x.fraction * blended[x.after * classes_ + label];
      });
    }
  }

  LabelPixels op_;
  Operand scores_;
  int64_t classes_;
  int64_t cells_;
  Machine machine_;
  size_t bytes_ = 0;
  Scratch<MapPosition> columns_;
  Scratch<float> blended_;
  Scratch<uint8_t> best_;
};

bool accepts(const Problem& problem) {
  return is_op<LabelPixels>(problem) && is_f32(problem.input(LabelPixels::kScores));
}

Format format(const Problem& /*problem*/, int index) {
  return {index == LabelPixels::kScores ? Format::ChannelsLast : Format::RowMajor};
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  return launch<PixelLabeller>(problem, machine_of(workshop));
}

}  // namespace

const Kernel kLabelPixelsKernel{"label pixels", accepts, format, prepare};

}  // namespace convlite::cpu
