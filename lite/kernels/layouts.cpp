// Columns, quantised layouts and casts.
#include "graph/taps.hpp"
#include "lite/kernels/kernels.hpp"
#include "ops/columns.hpp"

namespace convlite::kernels {
namespace {

using build::Expr;
using build::make;

constexpr int64_t kWeightBlock = 4;

/// The taps of columns that have the images, the channels and taps, and the windows on an axis each.
Expr unmerged(Expr columns, Size output, const ops::Window& window) {
  const Shape grid = build::grid_of({1, 1, output.height, output.width}, window);
  require(columns.size(1) % window.taps() == 0 && columns.size(2) == grid.count(), "columns have ", columns.size(1),
          " rows of ", columns.size(2), ", but there are ", window.taps(), " taps for each channel, and ", grid.count(),
          " windows");
  return columns.reshape(
      {columns.size(0), columns.size(1) / window.taps(), window.y.size, window.x.size, grid[2], grid[3]});
}

/// Without strides or padding no tap is meant to be dropped.
void check_reach(const ops::WindowAxis& axis, int64_t windows, int64_t size) {
  const bool is_plain = axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
  require(!is_plain || windows == 0 || windows - 1 + axis.span() <= size, "output_size of ", size, " is too small for ",
          windows, " windows of ", axis.span());
}

int64_t block_of(Packing packing) { return packing == Packing::Nchw4 ? 4 : packing == Packing::Nchw64 ? 64 : 0; }

/// [N, C, H, W], of a stored source.
Shape logical_shape(const Shape& stored, const Quantised& from, Extents extents) {
  const int64_t last = stored.back() * (bit_width(from.numbers.dtype) == 4 ? 2 : 1);
  const Shape most = from.packing == Packing::Nchw ? stored.with(3, last)
                     : from.packing == Packing::Nhwc
                         ? Shape{stored[0], last, stored[1], stored[2]}
                         : Shape{stored[0], stored[1] * block_of(from.packing), stored[2], stored[3]};
  require(std::min({extents.channels, extents.width, extents.batch}) >= 0,
          "channels, width and batch must not be negative");
  return most.with(1, extents.channels != 0 ? extents.channels : most[1])
      .with(3, extents.width != 0 ? extents.width : most[3]);
}

}  // namespace

void deform_im2col(const Tensor& x, const Tensor& offset, const Tensor& mask, const ops::Window& window,
                   Target target) {
  Call("deform_im2col", {{"x", x}, {"offset", offset}, {"mask", mask}})
      .keyed(window)
      .run(target, [&](const Scope& scope) {
        return make(ops::DeformedTaps{window}, {scope.floats(0, 4), scope.floats(1, 4), scope.floats(2, 4)})
            .move_axis(0, 3)
            .merge(0, 3);
      });
}

void im2col(const Tensor& x, const ops::Window& window, Target target) {
  Call("im2col", {{"x", x}}).keyed(window).run(target, [&](const Scope& scope) {
    const int rank = scope[0].rank();
    require(rank == 3 || rank == 4, "x has shape ", scope[0].shape(), ", but must have 3 or 4 axes");
    const Expr pictures = rank == 3 ? scope[0].unsqueeze(0) : scope[0];
    // The CPU's kernel is for float32 planes. It copies any other taps from a view.
    const bool from_view = scope.on_host && (x.dtype != DType::F32 || x.strides.back() != 1);
    const Expr taps = from_view ? taps_of(pictures, window) : make(ops::Unfold{window}, {pictures});
    const Shape columns{taps.size(0), taps.shape().sub(1, 4).count(), taps.shape().sub(4, 6).count()};
    return taps.reshape(columns.sub(4 - rank, 3));
  });
}

void col2im(const Tensor& columns, Size output, const ops::Window& window, bool flip, double beta, Target target) {
  Call("col2im", {{"columns", columns}})
      .keyed(output, window, flip)
      .accumulating(beta)
      .run(target, [&](const Scope& scope) {
        const int rank = scope[0].rank();
        require(rank == 2 || rank == 3 || rank == 5 || rank == 6, "columns have shape ", scope[0].shape(),
                ", but must have 2, 3, 5 or 6 axes");
        require(output.height >= 0 && output.width >= 0, "output_size must not be negative");
        require(is_float(columns.dtype) || beta == 0 || beta == 1, "beta is ", beta, ", but must be 0 or 1 for ",
                columns.dtype);
        const bool is_single = rank == 2 || rank == 5;
        Expr taps = is_single ? scope[0].unsqueeze(0) : scope[0];
        if (taps.rank() == 3) taps = unmerged(taps, output, window);
        check_reach(window.y, taps.size(4), output.height);
        check_reach(window.x, taps.size(5), output.width);
        const auto unbatched = [&](Expr pictures) { return is_single ? pictures.at(0, 0) : pictures; };
        const ops::Fold op{window, output.height, output.width, flip};
        const Expr fresh = make(op, {taps});
        const Expr start = scope.previous(unbatched(fresh));
        return unbatched(start ? make(op, {taps, start.reshape(fresh.shape())}) : fresh);
      });
}

void relayout(const Tensor& x, const Quantised& from, const Quantised& to, int64_t groups, Extents extents,
              Target target) {
  Call("relayout", {{"x", x}}).keyed(from, to, groups, extents).run(target, [&](const Scope& scope) {
    const bool to_blocks = from.packing == Packing::Nchw;
    require(to_blocks != (to.packing == Packing::Nchw), "exactly one of the two layouts must be nchw");
    const Shape shape =
        logical_shape(scope[0].with_rank(block_of(from.packing) != 0 ? 5 : 4, "x").shape(), from, extents);
    const int64_t images = extents.batch != 0 ? extents.batch : shape[0];
    return make(ops::Relayout{shape, to_blocks, block_of(to_blocks ? to.packing : from.packing), groups, images,
                              from.numbers, to.numbers},
                {scope[0]});
  });
}

void relayout_weight(const Tensor& w, Target target) {
  Call("relayout_weight", {{"w", w}}).run(target, [&](const Scope& scope) {
    Expr filters = scope[0];
    require(filters.rank() == 4 || filters.rank() == 5, "w has shape ", filters.shape(), ", but must have 4 or 5 axes");
    require(bit_width(w.dtype) >= 8, "w is ", w.dtype, ", but must have whole bytes");
    for (const int axis : {-3, -4})
      filters = filters.pad(axis, 0, round_up(filters.size(axis), kWeightBlock) - filters.size(axis));
    return filters.split(-3, {filters.size(-3) / kWeightBlock, kWeightBlock}).move_axis(-3, -1);
  });
}

void cast(const Tensor& x, DType dtype, Target target) {
  Call("cast", {{"x", x}}).keyed(dtype).in_place().following_layout().run(target, [&](const Scope& scope) {
    return scope[0].cast(dtype);
  });
}

}  // namespace convlite::kernels
