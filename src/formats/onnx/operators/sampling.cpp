// GridSample and RoiAlign.
#include "formats/onnx/operators/table.hpp"
#include "ops/indexing.hpp"
#include "ops/regions.hpp"

namespace convlite::onnx {
namespace {

using Mode = ops::GridSample::Mode;

/// A volume is sampled one axis at a time. The two-dimensional operator finds each axis's taps: sampling a row of
/// positions gives where a point lands after padding, and sampling a row of ones gives how much of it is inside.
Expr sample_volume(const ops::GridSample& op, Expr x, Expr grid) {
  if (op.mode == Mode::Cubic) fail(ErrorCode::Unsupported, "cubic sampling is supported only in two dimensions");
  require(grid.rank() == 5 && grid.size(0) == x.size(0) && grid.size(4) == 3, "grid ", grid.shape(),
          " does not fit input ", x.shape());
  const Expr points = grid.merge(1, 4).unsqueeze(1);
  struct Corner {
    Expr position;
    Expr weight;
  };
  std::vector<Corner> corners;
  for (int axis = 2; axis < 5; ++axis) {
    const auto last = double(x.size(axis) - 1);
    const Expr coordinate = points.at(3, 4 - axis);
    const Expr row = build::iota(x.graph(), x.size(axis)).cast(DType::F32);
    const Expr rows = build::stack({row, row.filled(1)}, 0).unsqueeze(1).expand({x.size(0), 2, 1, x.size(axis)});
    const Expr taps = make(op, {rows, build::stack({coordinate, coordinate.filled(0)}, 3)}).at(2, 0);
    const Expr inside = taps.slice(1, 1, 1);
    const Expr landed = (taps.slice(1, 0, 1) / maximum(inside, 1e-30)).apply(Function::Clip, 0, last);
    const Expr below = landed.apply(Function::Floor);
    std::vector<Corner> sides{{below.cast(DType::I64), inside * (below + 1 - landed)}};
    if (op.mode == Mode::Linear) sides.push_back({minimum(sides[0].position + 1, last), inside * (landed - below)});
    std::vector<Corner> combined;
    for (const Corner& corner : corners) {
      for (const Corner& side : sides)
        combined.push_back({corner.position * (last + 1) + side.position, corner.weight * side.weight});
    }
    corners = corners.empty() ? sides : combined;
  }
  const Expr voxels = x.merge(2, 5);
  Expr sum;
  for (const auto& [position, weight] : corners) {
    const Expr term =
        make(ops::Gather{2}, {voxels, position.expand(position.shape().with(1, x.size(1)))}) * weight.cast(x.dtype());
    sum = sum ? sum + term : term;
  }
  return sum.split(2, grid.shape().sub(1, 4));
}

Formula sampler(const ops::GridSample& op) {
  return [=](const Operands& in) {
    const Expr grid = in[1].widened().cast(DType::F32);
    if (in[0].rank() == 5) return sample_volume(op, in[0], grid);
    if (in[0].rank() != 4) fail(ErrorCode::Unsupported, "only two and three dimensions are supported");
    return make(op, {in[0], grid});
  };
}

Formula grid_sample(NodeSpec& node) {
  constexpr std::array kModes{Mode::Linear, Mode::Linear, Mode::Nearest, Mode::Cubic, Mode::Cubic};
  return sampler({kModes[node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
                  ops::GridSample::Padding(node.choice("padding_mode", {"zeros", "border", "reflection"})),
                  node.flag("align_corners")});
}

/// MMCV's and MMDeploy's operator has PyTorch's numbers for the modes.
Formula mmcv_grid_sampler(NodeSpec& node) {
  const auto among_three = [&](std::string_view name) {
    const int64_t number = node.integer(name, 0);
    require(number >= 0 && number <= 2, name, " is ", number, ", but must be 0, 1 or 2");
    return number;
  };
  return sampler({std::array{Mode::Linear, Mode::Nearest, Mode::Cubic}[among_three("interpolation_mode")],
                  ops::GridSample::Padding(among_three("padding_mode")), node.flag("align_corners")});
}

Formula roi_align(NodeSpec& node) {
  constexpr std::string_view kCoordinates = "coordinate_transformation_mode";
  const bool half_pixel = node.choice(kCoordinates, {"half_pixel", "output_half_pixel"}) == 0;
  const ops::RoiAlign op{node.integer("output_height", 1),
                         node.integer("output_width", 1),
                         std::max<int64_t>(node.integer("sampling_ratio", 0), 0),
                         float(node.real("spatial_scale", 1)),
                         half_pixel && (node.opset >= 16 || node.has(kCoordinates)),
                         node.choice("mode", {"avg", "max"}) == 1};
  return
      [=](const Operands& in) { return make(op, {in[0], in[1].widened().cast(DType::F32), in[2].cast(DType::I64)}); };
}

constexpr auto kRows = std::to_array<Row>({
    {"GridSample", 2, grid_sample},
    {"RoiAlign", 3, roi_align},
    {"com.microsoft.GridSample", 2, grid_sample},
    {"mmcv.grid_sampler", 2, mmcv_grid_sampler},
    {"mmdeploy.grid_sampler", 2, mmcv_grid_sampler},
});

}  // namespace

Rows sampling_rows() { return kRows; }

}  // namespace convlite::onnx
