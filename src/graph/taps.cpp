#include "graph/taps.hpp"

#include "ops/contraction.hpp"

namespace convlite::build {

Shape grid_of(const Shape& pictures, const ops::Window& window) {
  return {pictures[0], pictures[1], window.y.output_size(pictures[2]), window.x.output_size(pictures[3])};
}

Expr taps_of(Expr x, const ops::Window& window) {
  const Shape grid = grid_of(x.shape(), window);
  const std::array axes{std::pair(3, window.x), std::pair(2, window.y)};
  // Padding comes before cropping, since either may exceed the picture.
  for (const auto& [axis, along] : axes) {
    const int64_t end = along.source(grid[axis] - 1, along.size - 1) + 1;
    x = x.pad(axis, std::max<int64_t>(along.pad_begin, 0), std::max<int64_t>(end - x.size(axis), 0));
  }
  for (const auto& [axis, along] : axes) {
    const int64_t cropped = std::max<int64_t>(-along.pad_begin, 0);
    x = make(ops::Windows{axis, grid[axis], along.stride, along.size, along.dilation},
             {x.slice(axis, cropped, x.size(axis) - cropped)});
  }
  return x.transpose({0, 1, 3, 5, 2, 4});
}

Expr as_contraction(const ops::FilterGradient& op, Expr x, Expr dy) {
  const auto grouped = [&](Expr each) { return each.split(1, {op.groups, each.size(1) / op.groups}); };
  return make(ops::Contract{1, 3, op.scale},
              {grouped(dy).transpose({1, 2, 0, 3, 4}), grouped(taps_of(x, op.window)).transpose({1, 0, 5, 6, 2, 3, 4})})
      .merge(0, 2);
}

}  // namespace convlite::build
