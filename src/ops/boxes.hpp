// A detector's last two steps. Every kind of head is reshaped into K boxes with C class scores, and then takes these.
#pragma once

#include <cmath>

#include "ops/op.hpp"
#include "ops/pictures.hpp"

namespace convlite::ops {

/// Corners, in fractions of the picture.
struct Box {
  float x1;
  float y1;
  float x2;
  float y2;
};

/// A row of the table that gives each box's numbers their meaning, in fractions of the network's input.
struct Prior {
  float x;  ///< The centre is x + gain_x·tx.
  float y;
  float gain_x;
  float gain_y;
  float width;  ///< The size is width·f(tw).
  float height;
};
inline constexpr int64_t kPriorColumns = sizeof(Prior) / sizeof(float);

/// A row of `SelectBoxes`' result.
struct SelectedBox {
  float x1;
  float y1;
  float x2;
  float y2;
  float score;
  float label;
};
inline constexpr int64_t kSelectedColumns = sizeof(SelectedBox) / sizeof(float);

// The kernels of every device share the arithmetic below. Templates may be constexpr, which lets device code call them.

template <class Real>
constexpr Real logistic_if(bool wanted, Real x) {
  return wanted ? 1 / (1 + std::exp(-x)) : x;
}

/// Turns [N, K, 4] numbers (tx, ty, tw, th) into `Box`es, float32 [N, K, 4], with K `Prior`s and N `Frame`s.
struct DecodeBoxes {
  static constexpr std::string_view kName = "DecodeBoxes";
  enum Input : int { kNumbers, kPriors, kFrames };
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1 << kPriors | 1 << kFrames};
  enum class Size : int32_t {
    Linear,
    Exponential,
    Square,
    Corner,  ///< The numbers are two corners, each placed as a centre is.
  };
  Size size = Size::Linear;
  bool logistic_centres = false;

  auto attributes() const { return std::tie(size, logistic_centres); }
  static Types infer(InputTypes in);
  void reference(const Tensors& in, const Tensors& out) const;

  template <class Real>
  constexpr Box decode(Real tx, Real ty, Real tw, Real th, const Prior& prior, const Frame& frame) const {
    const auto extent = [&](Real t) {
      return size == Size::Exponential ? std::exp(t) : size == Size::Square ? t * t : t;
    };
    const Real x = prior.x + prior.gain_x * logistic_if(logistic_centres, tx) - frame.left;
    const Real y = prior.y + prior.gain_y * logistic_if(logistic_centres, ty) - frame.top;
    if (size == Size::Corner) {
      return {x / frame.width, y / frame.height, (prior.x + prior.gain_x * tw - frame.left) / frame.width,
              (prior.y + prior.gain_y * th - frame.top) / frame.height};
    }
    const Real half_width = prior.width * extent(tw) / 2;
    const Real half_height = prior.height * extent(th) / 2;
    return {(x - half_width) / frame.width, (y - half_height) / frame.height, (x + half_width) / frame.width,
            (y + half_height) / frame.height};
  }
};

/// Thresholds and suppresses `Box`es [N, K, 4] with class scores [N, K, C] and optional objectness [N, K].
/// A box is a candidate for each class whose score, times the objectness, exceeds the threshold. Within a class, by
/// falling score and then by index, each survivor removes the later boxes that it overlaps too much.
/// Gives float32 [N, capacity, 6] `SelectedBox`es, by falling score, then class, then index, and zeros after them; and
/// int32 [N], the number of survivors, which may exceed the capacity.
struct SelectBoxes {
  static constexpr std::string_view kName = "SelectBoxes";
  enum Input : int { kBoxes, kScores, kObjectness };
  enum Output : int { kSelected, kCounts };
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1 << kBoxes};
  int64_t capacity = 0;
  float threshold = 0.25F;
  float overlap = 0.45F;  ///< The most IoU that is tolerated. One suppresses nothing.
  /// If positive, (centres' distance² / enclosing diagonal²) to this power is taken from the IoU.
  float distance_power = 0;
  bool logistic_scores = false;
  bool logistic_objectness = false;
  bool objectness_gates = true;  ///< The objectness must exceed the threshold too.
  bool best_class_only = false;  ///< A box is a candidate only for the first of its classes with the highest score.

  auto attributes() const {
    return std::tie(capacity, threshold, overlap, distance_power, logistic_scores, logistic_objectness,
                    objectness_gates, best_class_only);
  }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;

  template <class Real = float>
  constexpr bool suppresses(const Box& a, const Box& b) const {
    const Real width = std::min(a.x2, b.x2) - std::max(a.x1, b.x1);
    const Real height = std::min(a.y2, b.y2) - std::max(a.y1, b.y1);
    if (!(width > 0 && height > 0)) return false;
    const Real shared = width * height;
    const Real iou = shared / ((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - shared);
    if (!(iou > overlap) || distance_power <= 0) return iou > overlap;
    const auto squared = [](Real x, Real y) { return x * x + y * y; };
    const Real distance = squared(a.x1 + a.x2 - b.x1 - b.x2, a.y1 + a.y2 - b.y1 - b.y2) / 4;
    const Real diagonal =
        squared(std::max(a.x2, b.x2) - std::min(a.x1, b.x1), std::max(a.y2, b.y2) - std::min(a.y1, b.y1));
    return iou - std::pow(distance / diagonal, Real(distance_power)) > overlap;
  }
};

}  // namespace convlite::ops
