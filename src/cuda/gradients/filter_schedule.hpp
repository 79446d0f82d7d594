// How the Hopper kernel divides a filter gradient, and the cost model that chooses among the ways.
//
// The sum runs over *boxes* of output positions. In shared memory a box has a row of 64 channels for each position,
// ordered [row][column][image], and sixteen rows make one *step* of the sum. Such a *panel* of dy is one operand. The
// other is up to five panels of x. They are the same box, moved on by one tap each, so x is loaded once for all of
// them; where the window is one tap wide, they are further channels.
//
// A warpgroup's share of the result is a *strip*, and a thread block's strips are a *tile*. The boxes are dealt out to
// `parts` thread blocks for each tile, whose sums a second kernel adds in order.
#pragma once

#include "cuda/runtime/card.hpp"
#include "graph/kernel.hpp"
#include "ops/gradients.hpp"

namespace convlite::cuda {

inline constexpr int kPanelChannels = 64;
inline constexpr int kStepPositions = 16;
inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kMostPanels = 5;

/// As many as a multiprocessor has registers for.
constexpr int most_warpgroups(int panels) { return std::min(kMostPanels + 1 - panels, 3); }

struct GradientShape {
  /// None unless it is a `FilterGradient` that the kernel can do, and is good at.
  static std::optional<GradientShape> of(const Problem& problem);

  struct Axis {
    ops::WindowAxis window;
    int input = 0;
    int output = 0;
    int spacing = 1;  ///< Of the pixels that a lone tap reads, which `window` then takes for all there are.

    /// The pixels that so many positions read through so many taps.
    int reach(int positions, int taps) const {
      return int((positions - 1) * window.stride + (taps - 1) * window.dilation + 1);
    }
  };

  // Under a pointwise window, all the pixels count as one row.
  Axis y;
  Axis x;
  int images = 0;
  int groups = 1;
  int channels = 0;  ///< Of one group, as are the filters.
  int filters = 0;
  bool is_float = false;

  bool panels_are_taps() const { return x.window.size > 1; }
};

struct FilterSchedule {
  /// How many there are along each axis of the result.
  struct Counts {
    int filters = 1;
    int tap_columns = 1;
    int tap_rows = 1;
    int channels = 1;

    int64_t product() const { return int64_t(filters) * tap_columns * tap_rows * channels; }
  };

  int panels = 1;
  Counts strips;  ///< In a tile, which has only one along the tap columns.
  int box_images = 1;
  int box_steps = 1;  ///< In a row.
  int box_rows = 1;
  int parts = 1;

  // What follows from those.
  Counts tiles = {};  ///< In a group.
  int row_steps = 0;
  int boxes_across = 0;
  int boxes_down = 0;
  int boxes = 0;
  int picture_columns = 0;  ///< Of a box of x.
  int picture_rows = 0;
  int picture_boxes = 0;  ///< In a stage.
  int stages = 0;
  double cycles = 0;  ///< The estimate.

  int warpgroups() const { return int(strips.product()); }
  int step_columns() const { return kStepPositions / box_images; }
  int gradient_box_bytes() const;
  int picture_box_bytes() const;
  /// From one box of x to the next.
  int picture_box_pitch() const;
  int stage_bytes() const { return strips.filters * gradient_box_bytes() + picture_boxes * picture_box_pitch(); }
  int shared_bytes() const;
};

std::string to_string(const FilterSchedule& schedule);

/// The fastest first, and never empty.
std::vector<FilterSchedule> filter_schedules(const GradientShape& shape, const Card& card);

}  // namespace convlite::cuda
