#include "cpu/conv/patches.hpp"

namespace convlite::cpu {

std::optional<int64_t> cell_side(const ops::Window& window, int64_t groups, int taps, int stride) {
  const auto both = [&](const auto& fits) { return fits(window.y) && fits(window.x); };
  if (both([&](const ops::WindowAxis& axis) {
        return axis.size == taps && axis.stride == stride && (stride == 1 || axis.dilation == 1);
      }))
    return 1;
  const int64_t cell = window.y.stride;
  const bool fits_cells = both([&](const ops::WindowAxis& axis) {
    return axis.stride == cell && axis.dilation == 1 && ceil_div(axis.size, cell) == taps;
  });
  return fits_cells && stride == 1 && groups == 1 ? std::optional(cell) : std::nullopt;
}

Patches::Patches(const Routines& simd, const Image& image, const ops::Window& window, int64_t outputs, int64_t side,
                 int64_t cell)
    : copy_(simd.copy),
      image_(image),
      window_(window),
      outputs_(outputs),
      side_(side),
      cell_(cell),
      zeros_(channels()) {}

Patch Patches::at(const float* data, Pixel output, float* staging) const {
  if (cell_ > 1) return stage_cells(data, output, staging);
  Patch patch;
  const float** next = patch.data();
  const Image image = image_;
  for (int64_t u = 0; u < side_; ++u) {
    const int64_t y = window_.y.source(output.y, u);
    for (int64_t v = 0; v < side_; ++v) {
      const int64_t x = window_.x.source(output.x, v);
      *next++ = image.contains(y, x) ? data + image.offset(output.n, y, x) : zeros_.data();
    }
  }
  return patch;
}

Patch Patches::of_zeros() const {
  Patch patch;
  patch.fill(zeros_.data());
  return patch;
}

/// The cells lie column by column, so that one copy makes a column.
Patch Patches::stage_cells(const float* data, Pixel output, float* staging) const {
  // Pixels past the tile's last window are left out. They would meet zeros, but change the rounding.
  const auto pixels_inside = [&](ops::WindowAxis axis, int64_t first, int64_t size) {
    axis.size += (outputs_ - 1) * cell_;
    return taps_inside(axis, first, size);
  };
  const Range rows = pixels_inside(window_.y, output.y, image_.height);
  const Range columns = pixels_inside(window_.x, output.x, image_.width);
  const int64_t depth = image_.channels;
  const bool is_dense = image_.channel_step == 1 && image_.pixel_step == depth;
  std::fill_n(staging, staging_floats(), 0.0F);
  for (int64_t x = columns.begin, count = 1; x < columns.end && rows.size() > 0; x += count) {
    if (is_dense) count = std::min(cell_ - x % cell_, columns.end - x);
    const float* from =
        data + image_.offset(output.n, window_.y.source(output.y, rows.begin), window_.x.source(output.x, x));
    const Sink column{staging + x / cell_ * side_ * channels(), cell_ * depth};
    copy_({from, image_.row_step}, image_.channel_step, column.from(rows.begin, x % cell_ * depth),
          {rows.size(), count * depth});
  }
  Patch patch;
  for (int64_t u = 0; u < side_; ++u) {
    for (int64_t v = 0; v < side_; ++v) patch[u * side_ + v] = staging + (v * side_ + u) * channels();
  }
  return patch;
}

}  // namespace convlite::cpu
