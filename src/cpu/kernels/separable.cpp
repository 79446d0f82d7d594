// Pooling and resampling. Both are separable: input rows are blended into one, and then that row's pixels. With few
// taps it is quicker to take each pair of a row and a column in one pass.
#include "cpu/kernels.hpp"
#include "cpu/kernels/blocks.hpp"
#include "ops/spatial.hpp"

namespace convlite::cpu {
namespace {

/// The taps of each output position along one axis.
struct Table {
  std::vector<Tap> taps;
  std::vector<int64_t> starts{0};

  void end_position() { starts.push_back(int64_t(taps.size())); }
  TapTable from(int64_t position) const { return {taps.data(), &starts[position]}; }
  std::span<const Tap> at(int64_t position) const {
    return {taps.data() + starts[position], taps.data() + starts[position + 1]};
  }
};

Table pool_table(const ops::Pool& pool, const ops::WindowAxis& axis, int64_t input, int64_t output) {
  Table table;
  for (int64_t position = 0; position < output; ++position, table.end_position()) {
    const Range inside = taps_inside(axis, position, input);
    const bool counts_padding = pool.kind == ops::Pool::Kind::AverageWithPadding;
    const int64_t divisor = counts_padding ? taps_inside(axis, position, input + axis.pad_end).end : inside.size();
    for (int64_t tap = inside.begin; tap < inside.end; ++tap) {
      table.taps.push_back({axis.source(position, tap), 1 / float(divisor)});
    }
    // The mean of nothing.
    if (divisor == 0 && pool.kind != ops::Pool::Kind::Max)
      table.taps.push_back({0, std::numeric_limits<float>::quiet_NaN()});
  }
  return table;
}

Table resample_table(const Tensor& positions, const Tensor& weights) {
  Table table;
  for (int64_t position = 0; position < positions.shape[0]; ++position, table.end_position()) {
    for (int64_t tap = 0; tap < positions.shape[1]; ++tap) {
      table.taps.push_back({positions.integer({position, tap}), float(weights.real({position, tap}))});
    }
  }
  return table;
}

void blend(const Routines& simd, Fold fold, const float* in, TapTable table, Sink out, Extent extent) {
  simd.blend(fold, in, table, out, extent);
}

/// Bytes are only pooled to their maximum, or resampled with one tap.
void blend(const Routines& simd, Fold /*fold*/, const uint8_t* in, TapTable table, ByteSink out, Extent extent) {
  simd.bytes.largest(in, table, out, extent);
}

template <class T>
class Separable {
 public:
  /// The tables' offsets are positions.
  Separable(const Problem& problem, const Workshop& workshop, Fold fold, Table rows, Table columns)
      : machine_(machine_of(workshop)),
        fold_(fold),
        rows_(std::move(rows)),
        columns_(std::move(columns)),
        in_(problem.input(0)),
        out_(problem.output()),
        cached_bytes_(streams_output(problem, workshop) ? cached_share() : kStripeBytes) {
    if (keeps_columns()) {
      for (Operand* image : {&in_, &out_}) {
        const int64_t row = image->shape[1] * image->shape[3];
        image->shape = image->shape.with(1, row).with(3, 1);
        image->strides = image->strides.with(1, 1).with(2, row);
      }
      columns_ = {{{0, 1}}, {0, 1}};
    }
    const double row_taps = double(rows_.taps.size()) / double(out_.shape[2]);
    const auto column_taps = double(columns_.taps.size());
    const double together = row_taps * column_taps;
    const double apart = (row_taps + 2) * double(in_.shape[3]) + column_taps;
    in_one_pass_ = kOfFloats && (together <= apart) == (workshop.choose(2) == 0);
    row_cycles_ = (int64_t(in_one_pass_ ? together : apart) + 4 * out_.shape[3]) *
                  ceil_div(in_.shape[1], machine_.simd.lanes * int64_t{kOfFloats ? 1 : 4});
    blended_ = {scratch_bytes_, in_one_pass_ ? 0 : in_.shape[3] * in_.shape[1], machine_.team.size()};
    for (Tap& tap : rows_.taps) tap.offset *= in_.shape[3] * in_.pixel_pitch();
    for (Tap& tap : columns_.taps) tap.offset *= in_one_pass_ ? in_.pixel_pitch() : in_.shape[1];
  }

  void operator()(const Call& call) const {
    const int64_t height = out_.shape[2];
    const Extent extent{out_.shape[3], in_.shape[1]};
    machine_.team.for_ranges(out_.shape[0] * height, row_cycles_, [&](int64_t begin, int64_t end, int seat) {
      const Rows<T> all{call.output<T>(), out_.pixel_pitch()};
      for (int64_t row = begin; row < end; ++row) {
        const T* image = call.input<T>(0) + row / height * in_.strides[0];
        const Rows<T> out = all.from(row * extent.rows);
        if (in_one_pass_) {
          if constexpr (kOfFloats) {
            const bool streams =
                byte_size(DType::F32, row * extent.rows * extent.columns) % kStripeBytes >= cached_bytes_;
            machine_.simd.blend_grid(fold_, image, rows_.at(row % height), columns_.from(0), out, extent, streams,
                                     next_inputs(image, row % height));
          }
        } else {
          blend_rows(image, row % height, blended_.in(call, seat));
          blend(machine_.simd, fold_, blended_.in(call, seat), columns_.from(0), out, extent);
        }
      }
    });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const { return in_one_pass_ ? "one pass" : "two passes"; }

 private:
  static constexpr bool kOfFloats = std::is_same_v<T, float>;

  static constexpr int64_t kStripeBytes = int64_t{2} << 20;

  /// Of each stripe of a result that is too large for the caches, as much stays there as the input leaves room for.
  /// Writes to memory are the limit, and the others overlap with them.
  int64_t cached_share() const {
    const int64_t room = kMostCachedBytes - byte_size(in_.dtype, in_.shape.count());
    const int64_t bytes = byte_size(out_.dtype, out_.shape.count());
    return room > 0 && bytes > room ? kStripeBytes * room / bytes : 0;
  }

  /// The input rows that output row `y + 1` reads beyond those of `y`, unless they are likely to be near.
  std::span<const float> next_inputs(const float* image, int64_t y) const {
    const bool is_far =
        byte_size(DType::F32, in_.shape.count()) > machine_.level2_bytes / 2 && in_.pixel_pitch() == in_.shape[1];
    if (!is_far || y + 1 == out_.shape[2] || rows_.at(y).empty() || rows_.at(y + 1).empty()) return {};
    const int64_t row = in_.shape[3] * in_.shape[1];
    const int64_t end = rows_.at(y + 1).back().offset + row;
    const int64_t begin = std::max(rows_.at(y).back().offset + row, end - std::ssize(rows_.at(y + 1)) * row);
    return {image + std::min(begin, end), image + end};
  }

  /// Whether a row may as well be one pixel of many channels.
  bool keeps_columns() const {
    const int64_t width = in_.shape[3];
    bool keeps = out_.shape[3] == width && in_.pixel_pitch() == in_.shape[1] && out_.pixel_pitch() == in_.shape[1];
    for (int64_t x = 0; keeps && x < width; ++x)
      keeps = columns_.at(x).size() == 1 && columns_.at(x)[0].offset == x && columns_.at(x)[0].weight == 1;
    return keeps;
  }

  void blend_rows(const T* image, int64_t y, T* blended) const {
    const int64_t pitch = in_.pixel_pitch();
    const int64_t pieces = pitch == in_.shape[1] ? 1 : in_.shape[3];
    const int64_t length = in_.shape[3] * in_.shape[1] / pieces;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      blend(machine_.simd, fold_, image + piece * pitch, rows_.from(y), {blended + piece * length}, {1, length});
    }
  }

  Machine machine_;
  Fold fold_;
  Table rows_;
  Table columns_;
  Operand in_;
  Operand out_;
  int64_t cached_bytes_;  // At the start of each stripe. The rest is written past the caches.
  bool in_one_pass_ = false;
  int64_t row_cycles_ = 0;
  size_t scratch_bytes_ = 0;
  Scratch<T> blended_;
};

Launch launch_separable(const Problem& problem, const Workshop& workshop, Fold fold, Table rows, Table columns) {
  return is_f32(problem.output())
             ? launch<Separable<float>>(problem, workshop, fold, std::move(rows), std::move(columns))
             : launch<Separable<uint8_t>>(problem, workshop, fold, std::move(rows), std::move(columns));
}

Launch prepare_pool(const Problem& problem, Workshop& workshop) {
  const ops::Pool& pool = *problem.op.as<ops::Pool>();
  const Shape& in = problem.input(0).shape;
  const Shape& out = problem.output().shape;
  return launch_separable(problem, workshop, pool.kind == ops::Pool::Kind::Max ? Fold::Max : Fold::Sum,
                          pool_table(pool, pool.window.y, in[2], out[2]),
                          pool_table(pool, pool.window.x, in[3], out[3]));
}

Launch prepare_resample(const Problem& problem, Workshop& workshop) {
  const auto table = [&](int index) {
    return resample_table(problem.input(index).constant, problem.input(index + 1).constant);
  };
  return launch_separable(problem, workshop, Fold::Sum, table(ops::Resample::kRows), table(ops::Resample::kColumns));
}

bool has_image(const Problem& problem) {
  const Operand& image = problem.input(0);
  return (is_f32(image) || image.dtype == DType::U8) && image.shape.count() > 0;
}

Format format(const Problem& /*problem*/, int index) { return {index > 0 ? Format::Packed : Format::ChannelsLast}; }

}  // namespace

const Kernel kPoolKernel{
    .name = "pool",
    .accepts = [](const Problem& problem) { return problem.op.as<ops::Pool>() != nullptr && has_image(problem); },
    .format = format,
    .prepare = prepare_pool,
};

const Kernel kResampleKernel{
    .name = "resample",
    .accepts =
        [](const Problem& problem) {
          return problem.op.as<ops::Resample>() != nullptr && has_image(problem) &&
                 std::all_of(problem.inputs.begin() + 1, problem.inputs.end(),
                             [](const Operand& table) { return bool(table.constant); });
        },
    .format = format,
    .prepare = prepare_resample,
};

}  // namespace convlite::cpu
