// Prepares launches of the Hopper kernel for filter gradients.
#include "cuda/conv/tensor_map.hpp"
#include "cuda/gradients/filter_kernel.cuh"
#include "cuda/gradients/kernels.hpp"
#include "cuda/gradients/planes.cuh"
#include "cuda/gradients/pointwise.hpp"

namespace convlite::cuda {
namespace {

using namespace filter_gradient;

/// The smallest products first, so that little is in the sums while most of the steps are added.
constexpr Pass kFloatPasses[] = {{2, 0}, {0, 2}, {1, 1}, {1, 0}, {0, 1}, {0, 0}};
/// Each step's truncation shrinks a sum by about 2⁻²⁵ of itself.
constexpr int kFloatSegmentSteps = 64;
constexpr int kHalfSegmentSteps = 4096;

/// x or dy as TMA reads it: in place, or as planes in scratch memory.
class Source {
 public:
  /// `pixels`, `box` and `spacing` are in images, rows and columns.
  Source(const Operand& tensor, const Shape& pixels, const Shape& box, const Shape& spacing, int64_t& scratch_bytes) {
    int64_t pitch = tensor.pixel_pitch();
    if (tensor.dtype == DType::F32) {
      split_.emplace(tensor);
      pitch = split_->pixel_vectors.value * PlaneSplit::kLanes;
      offset_ = std::exchange(scratch_bytes, scratch_bytes + round_up(split_->bytes(), kAllocationAlignment));
    }
    const auto axis = [&](int number) {
      return BoxMap::Axis{ceil_div(pixels[number], spacing[number]),
                          spacing[number] * pixels.sub(number + 1, 3).count() * pitch, int(box[number])};
    };
    const BoxMap::Axis planes{split_ ? kPlanes : 1, pixels.count() * pitch, 1};
    map_ = {sizeof(uint16_t), {{{tensor.shape[1], 1, kPanelChannels}, axis(0), axis(2), axis(1), planes}}};
  }

  CUtensorMap provide(const Call& call, int input) const {
    if (!split_) return map_.at(call.input(input));
    PlaneSplit split = *split_;
    split.source = call.input<float>(input);
    split.target = reinterpret_cast<uint16_t*>(static_cast<char*>(call.scratch) + offset_);
    launch(call.stream, split_planes_kernel, thread_for_each(split.plane_vectors), split);
    return map_.at(split.target);
  }

 private:
  BoxMap map_{};
  std::optional<PlaneSplit> split_;
  int64_t offset_ = 0;
};

int overrun_taps(const GradientShape& shape, const FilterSchedule& s) {
  const GradientShape::Axis& x = shape.x;
  const int64_t pixels_left = ceil_div(x.input, x.spacing) - x.window.source(x.output, 0);
  return x.output % s.step_columns() != 0 && pixels_left > 0 ? int(ceil_div(pixels_left, x.window.dilation)) : 0;
}

Result describe_result(const Problem& problem, const GradientShape& shape, const FilterSchedule& s) {
  const Operand& out = problem.output();
  const Shape& strides = out.strides;
  bool in_pairs = strides[1] == 1 && shape.channels % 2 == 0 && is_aligned_for(out, 2);
  for (const int axis : {0, 2, 3}) in_pairs = in_pairs && (out.shape[axis] == 1 || strides[axis] % 2 == 0);
  return {.tiles = StripGrid(s.tiles),
          .strips = StripGrid(s.strips),
          .strip_channels = (shape.panels_are_taps() ? 1 : s.panels) * kPanelChannels,
          .strip_taps = shape.panels_are_taps() ? s.panels : 1,
          .filters = shape.filters,
          .channels = shape.channels,
          .window_height = int(out.shape[2]),
          .window_width = int(out.shape[3]),
          .scale = problem.op.as<ops::FilterGradient>()->scale,
          .in_pairs = in_pairs,
          .strides = {strides[0], strides[1], strides[2], strides[3]},
          .overrun_taps = overrun_taps(shape, s),
          .plain = PlainFilterGradient(problem)};
}

/// Without addresses.
Parameters describe(const Problem& problem, const GradientShape& shape, const FilterSchedule& s) {
  Parameters p{};
  p.result = describe_result(problem, shape, s);
  p.ring = {0, kBarrierBytes, s.stages, s.stage_bytes()};
  p.tiles = Divisor(s.tiles.product() * shape.groups);
  p.warpgroups = s.warpgroups();

  p.boxes_across = Divisor(s.boxes_across);
  p.boxes_down = Divisor(s.boxes_down);
  p.boxes = s.boxes;
  p.part_boxes = ceil_div(s.boxes, s.parts);
  const int longest = (shape.is_float ? kFloatSegmentSteps : kHalfSegmentSteps) / (s.box_rows * s.box_steps);
  p.segment_boxes = ceil_div(p.part_boxes, ceil_div(p.part_boxes, longest));
  p.pass_count = shape.is_float ? int(std::size(kFloatPasses)) : 1;
  if (shape.is_float) std::ranges::copy(kFloatPasses, p.passes);

  p.box_images = s.box_images;
  p.box_rows = s.box_rows;
  p.box_columns = s.box_steps * s.step_columns();
  p.box_steps = s.box_steps;
  p.rows = shape.y.output;
  p.row_steps = s.row_steps;
  p.y = DeviceAxis(shape.y.window, shape.y.input);
  p.x = DeviceAxis(shape.x.window, shape.x.input);

  p.gradient_box_bytes = s.gradient_box_bytes();
  p.picture_box_pitch = s.picture_box_pitch();
  p.picture_boxes = s.picture_boxes;
  p.loaded_bytes = s.strips.filters * s.gradient_box_bytes() + s.picture_boxes * s.picture_box_bytes();
  const int column = s.box_images * kRowBytes / 16;
  const int row = s.picture_columns * column;
  p.panel_step = s.panels == 1 ? 0 : shape.panels_are_taps() ? p.x.dilation * column : p.picture_box_pitch / 16;
  p.half_step = (s.step_columns() == 2 ? p.x.stride : 1) * kStepPositions / 2 * kRowBytes / 16;
  p.column_step = s.step_columns() * p.x.stride * column;
  p.row_step = p.y.stride * row;
  p.tap_row_step = s.strips.tap_rows == 1 ? 0 : p.y.dilation * row;
  p.channel_step = s.picture_boxes / s.strips.channels * p.picture_box_pitch / 16;
  return p;
}

template <class T>
auto multiply_kernel_for(int panels) {
  return std::array{multiply_kernel<T, 1>, multiply_kernel<T, 2>, multiply_kernel<T, 3>, multiply_kernel<T, 4>,
                    multiply_kernel<T, 5>}[panels - 1];
}

/// A thread takes about as many parts as it can load at once.
LaunchShape join_shape(const Join& join) {
  constexpr int kPartsAThread = 8;
  constexpr int kMostRows = 16;
  const unsigned rows = std::min<unsigned>(std::bit_ceil(unsigned(ceil_div(join.parts, kPartsAThread))), kMostRows);
  const unsigned width = std::min<unsigned>(kBlockSize / rows, kWarpgroupThreads);
  return {unsigned(join.part_quads / width), {width, rows}};
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  if (const std::optional<Launch> foreign = prepare_pointwise_in_cublas(problem, workshop)) return *foreign;
  using Op = ops::FilterGradient;
  const GradientShape shape = *GradientShape::of(problem);
  const std::vector<FilterSchedule> schedules = filter_schedules(shape, card(workshop.place.index));
  const FilterSchedule& s = schedules[workshop.choose(schedules.size())];
  // Held by pointer, since a closure does not keep the maps' alignment.
  const auto fixed = std::make_shared<Parameters>(describe(problem, shape, s));
  const int thread_quads = s.panels * kPanelQuads;
  const Join joining{{},
                     s.parts,
                     int64_t(fixed->tiles.value) * s.warpgroups() * thread_quads * kWarpgroupThreads,
                     Divisor(thread_quads),
                     Divisor(s.warpgroups())};
  const bool joins = shape.is_float || fixed->segment_boxes < s.boxes || !fixed->result.in_pairs;

  int64_t scratch_bytes = joins ? s.parts * joining.part_quads * int64_t(sizeof(Quad)) : 0;
  const Source pictures(problem.input(Op::kPictures), {shape.images, shape.y.input, shape.x.input},
                        {s.box_images, s.picture_rows, s.picture_columns}, {1, shape.y.spacing, shape.x.spacing},
                        scratch_bytes);
  const Source gradient(problem.input(Op::kGradient), {shape.images, shape.y.output, shape.x.output},
                        {s.box_images, s.box_rows, fixed->box_columns}, {1, 1, 1}, scratch_bytes);

  const DType dtype = problem.output().dtype;
  const auto multiply = dtype == DType::F16 ? multiply_kernel_for<f16>(s.panels) : multiply_kernel_for<bf16>(s.panels);
  const auto join = visit_float(dtype, []<class T>(T) { return join_kernel<T>; });
  allow_shared_memory(reinterpret_cast<const void*>(multiply), workshop.place);
  const LaunchShape size{unsigned(fixed->tiles.value * s.parts),
                         unsigned(s.warpgroups() * kWarpgroupThreads + kWarpSize), s.shared_bytes()};
  const auto run = [=](const Call& call) {
    Parameters p = *fixed;
    p.pictures = pictures.provide(call, Op::kPictures);
    p.gradient = gradient.provide(call, Op::kGradient);
    p.result.data = call.output();
    p.result.plain.bind(call);
    p.result.partial = joins ? static_cast<Quad*>(call.scratch) : nullptr;
    launch(call.stream, multiply, size, p);
    if (!joins) return;
    Join sums = joining;
    sums.result = p.result;
    launch(call.stream, join, join_shape(sums), sums);
  };
  return {run, size_t(scratch_bytes), to_string(s)};
}

}  // namespace

const Kernel kFilterGradientKernel{
    .name = "filter_gradient_wgmma",
    .accepts = [](const Problem& problem) { return GradientShape::of(problem).has_value(); },
    .format =
        [](const Problem&, int index) {
          return Format{Format::ChannelsLast, index == Kernel::kOutput ? 1 : kVectorAlignment,
                        index != Kernel::kOutput};
        },
    .prepare = prepare,
};

}  // namespace convlite::cuda
