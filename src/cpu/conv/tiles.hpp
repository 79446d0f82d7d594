// How Winograd's method cuts pictures into tiles.
#pragma once

#include "cpu/conv/geometry.hpp"

namespace convlite::cpu {

/// The tiles along one axis. With a dilation d, each of the d interleaved grids of outputs is tiled by itself.
struct TileAxis {
  TileAxis(const ops::WindowAxis& axis, int64_t size, int side) : dilation(axis.dilation), outputs(size), tile(side) {
    const int64_t span = dilation * tile;
    count = outputs / span * dilation + std::min(outputs % span, dilation);
  }
  int64_t first_output(int64_t index) const { return index / dilation * dilation * tile + index % dilation; }
  int64_t outputs_from(int64_t first) const { return std::min(tile, ceil_div(outputs - first, dilation)); }

  int64_t dilation;
  int64_t outputs;
  int64_t tile;
  int64_t count;
};

struct Tiles {
  Tiles(const ops::Window& window, const Image& out, int tile, int patch_side)
      : y(window.y, out.height, tile),
        x(window.x, out.width, tile),
        count(out.batch * y.count * x.count),
        side(patch_side),
        points(side * side) {}

  Pixel first_output(int64_t index) const {
    const Pixel tile = Pixel::at(index, y.count, x.count);
    return {tile.n, y.first_output(tile.y), x.first_output(tile.x)};
  }

  TileAxis y;
  TileAxis x;
  int64_t count;
  int64_t side;  // Of an input patch.
  int64_t points;
};

/// Room for each point's rows, spaced so that a tile's points fall into different cache sets.
inline int64_t point_pitch(int64_t floats) {
  constexpr int64_t kLineFloats = 16;
  return (ceil_div(floats, kLineFloats) | 1) * kLineFloats;
}

}  // namespace convlite::cpu
