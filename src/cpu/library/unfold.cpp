// From pictures to their windows' taps. Each tap's plane is a shifted copy of the picture's, with zeros around it.
#include "cpu/conv/geometry.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/blocks.hpp"
#include "ops/columns.hpp"

namespace convlite::cpu {
namespace {

void unfold_tap(const Routines& simd, const ops::Window& window, const Image& in, const float* plane, int64_t u,
                int64_t v, Sink out, int64_t height, bool streams) {
  const int64_t width = out.pitch;
  const Range columns = windows_into(window.x, v, {0, in.width}, width);
  const Range rows = columns.size() > 0 ? windows_into(window.y, u, {0, in.height}, height) : Range{};
  std::fill(out.data, out.from(rows.begin).data, 0.0F);
  std::fill(out.from(rows.end).data, out.from(height).data, 0.0F);
  if (rows.size() == 0) return;
  const Source from{plane + in.offset(0, window.y.source(rows.begin, u), window.x.source(columns.begin, v)),
                    in.row_step * window.y.stride};
  const int64_t step = in.pixel_step * window.x.stride;
  // Bands of rows are still in a near cache when their edges are zeroed. The C library copies long ones best.
  constexpr int64_t kBandFloats = 16384;
  const bool stages = streams && width <= Staged::kCapacity;
  Staged staged;
  const int64_t band = std::max<int64_t>((stages ? Staged::kCapacity : kBandFloats) / width, 1);
  for (int64_t row = 0; row < rows.size(); row += band) {
    const Extent whole{std::min(band, rows.size() - row), width};
    const Sink to = stages ? staged.buffer(whole) : out.from(rows.begin + row);
    if (step == 1 && from.pitch == width) {
      // The C library's copy of a long run writes whole lines without first fetching them.
      std::copy_n(from.from(row).data, (whole.rows - 1) * width + columns.size(), to.data + columns.begin);
    } else {
      simd.copy(from.from(row), step, to.from(0, columns.begin), {whole.rows, columns.size()});
    }
    for (const Range edge : {Range{0, columns.begin}, Range{columns.end, width}}) {
      for (int64_t x = edge.begin; x < edge.end; ++x) {
        for (int64_t y = 0; y < whole.rows; ++y) to.data[y * width + x] = 0;
      }
    }
    if (stages) simd.stream(to, out.from(rows.begin + row), whole, from.data);
  }
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ops::Window window = problem.op.as<ops::Unfold>()->window;
  const Image in(problem.input(0));
  const Shape planes = problem.output().shape.sub(0, 4);
  const int64_t height = problem.output().shape[4];
  const int64_t width = problem.output().shape[5];
  return {[=, machine = machine_of(workshop), streams = streams_output(problem, workshop)](const Call& call) {
    machine.team.for_ranges(planes.count(), 100 + height * width / 4, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const Shape at = index_at(planes, index);
        unfold_tap(machine.simd, window, in, call.input<float>(0) + at[0] * in.image_step + at[1] * in.channel_step,
                   at[2], at[3], {call.output<float>() + index * height * width, width}, height, streams);
      }
    });
  }};
}

}  // namespace

const Kernel kUnfoldKernel{
    .name = "unfold",
    .accepts =
        [](const Problem& problem) { return problem.op.as<ops::Unfold>() != nullptr && is_f32(problem.output()); },
    .format = [](const Problem&, int index) { return index == Kernel::kOutput ? Format{Format::RowMajor} : Format{}; },
    .prepare = prepare,
};

}  // namespace convlite::cpu
