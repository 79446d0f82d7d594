// From windows' taps back to pictures, and from pictures to deformed taps.
#include "ops/columns.hpp"

#include <cmath>

#include "cpu/kernels.hpp"
#include "cpu/kernels/blocks.hpp"

namespace convlite::cpu {
namespace {

using ops::DeformedTaps;

/// Adds `from` to `to`, or without `adds` copies it. The integers are unsigned, so that they wrap.
template <class T>
void merge(const Routines& simd, const Block& from, const Block& to, Extent extent, bool adds) {
  if (std::is_same_v<T, float> && to.step == 1 && (from.step == 1 || !adds)) {
    const Sink sums{to.row<float>(0), to.pitch};
    return adds ? simd.binary(ops::Binary::Kind::Add, sums, {from.row<const float>(0), from.pitch}, sums, extent)
                : gather(simd, from, sums, extent);
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* in = from.row<const T>(row);
    T* out = to.row<T>(row);
    for (int64_t i = 0; i < extent.columns; ++i)
      out[i * to.step] = adds ? T(out[i * to.step] + in[i * from.step]) : in[i * from.step];
  }
}

/// A task owns one plane, or where the taps are denser along the images or channels, one row of all of those.
class Folding {
 public:
  Folding(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        op_(*problem.op.as<ops::Fold>()),
        taps_(problem.input(ops::Fold::kTaps)),
        out_(problem.output()),
        start_strides_(problem.input(ops::Fold::kStart).strides) {
    const auto spacing = [&](int axis) { return taps_.shape[axis] > 1 ? std::abs(taps_.strides[axis]) : INT64_MAX; };
    inner_ = spacing(0) < spacing(1) ? 0 : 1;
    by_rows_ = spacing(inner_) < spacing(5);
    const int bits = bit_width(out_.dtype);
    merge_ = is_float(out_.dtype) ? (bits == 32 ? merge<float> : merge<double>)
             : bits == 8          ? merge<uint8_t>
             : bits == 16         ? merge<uint16_t>
             : bits == 32         ? merge<uint32_t>
                                  : merge<uint64_t>;
  }

  void operator()(const Call& call) const {
    const Shape tasks = by_rows_ ? out_.shape.with(inner_, 1).with(3, 1) : out_.shape.with(2, 1).with(3, 1);
    const int64_t cycles = 1 + (taps_.shape.count() + out_.shape.count()) / tasks.count() / 2;
    machine_.team.for_ranges(tasks.count(), cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) fold(call, index_at(tasks, task));
    });
  }

  static size_t scratch_bytes() { return 0; }
  std::string detail() const { return by_rows_ ? "rows" : "planes"; }

 private:
  void fold(const Call& call, const Shape& corner) const {
    const auto block = [&](const void* data, int64_t offset, int64_t inner, int64_t down, int64_t across) {
      return Block{out_.dtype, data, by_rows_ ? across : down, by_rows_ ? inner : across}.moved(offset);
    };
    const auto extent = [&](int64_t height, int64_t width) {
      return by_rows_ ? Extent{width, out_.shape[inner_]} : Extent{height, width};
    };
    const auto picture = [&](const void* data, const Shape& strides, const Shape& at, int64_t down, int64_t across) {
      return block(data, offset_of(at, strides), strides[inner_], down * strides[2], across * strides[3]);
    };
    const uint64_t zero = 0;
    const void* start = call.input(ops::Fold::kStart);
    merge_(machine_.simd, picture(start != nullptr ? start : &zero, start_strides_, corner, 1, 1),
           picture(call.output(), out_.strides, corner, 1, 1), extent(op_.height, op_.width), false);

    const ops::Window& window = op_.window;
    const Range rows = by_rows_ ? Range{corner[2], corner[2] + 1} : Range{0, op_.height};
    for (int64_t u = 0; u < window.y.size; ++u) {
      const int64_t down = op_.flip ? window.y.size - 1 - u : u;
      const Range is = windows_into(window.y, down, rows, taps_.shape[4]);
      for (int64_t v = 0; v < window.x.size && is.size() > 0; ++v) {
        const int64_t across = op_.flip ? window.x.size - 1 - v : v;
        const Range js = windows_into(window.x, across, {0, op_.width}, taps_.shape[5]);
        if (js.size() == 0) continue;
        const Shape& strides = taps_.strides;
        const Shape pixel{corner[0], corner[1], window.y.source(is.begin, down), window.x.source(js.begin, across)};
        merge_(machine_.simd,
               block(call.input(ops::Fold::kTaps), offset_of({corner[0], corner[1], u, v, is.begin, js.begin}, strides),
                     strides[inner_], strides[4], strides[5]),
               picture(call.output(), out_.strides, pixel, window.y.stride, window.x.stride),
               extent(is.size(), js.size()), true);
      }
    }
  }

  Machine machine_;
  ops::Fold op_;
  Layout taps_;
  Layout out_;
  Shape start_strides_;  // Zeros where there is no picture to start from.
  int inner_ = 1;
  bool by_rows_ = false;
  decltype(&merge<float>) merge_ = nullptr;
};

/// For planes of floats whose windows are one pixel apart along a row. Each output row sums its taps' rows in one pass.
class RowFolding {
 public:
  RowFolding(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        op_(*problem.op.as<ops::Fold>()),
        taps_(problem.input(ops::Fold::kTaps)),
        out_(problem.output()),
        middle_(middle_of(problem)) {
    const ops::Window& window = op_.window;
    for (int64_t v = 0; v < window.x.size; ++v)
      lefts_.push_back(window.x.source(0, op_.flip ? window.x.size - 1 - v : v));
    for (int64_t y = 0; y < op_.height; ++y, starts_.push_back(int64_t(sources_.size()))) {
      for (int64_t u = 0; u < window.y.size; ++u) {
        const Range row = windows_into(window.y, op_.flip ? window.y.size - 1 - u : u, {y, y + 1}, taps_.shape[4]);
        for (int64_t v = 0; v < window.x.size && row.size() > 0; ++v)
          sources_.push_back({offset_of({0, 0, u, v, row.begin}, taps_.strides) - lefts_[v], 1});
      }
    }
  }

  static bool suits(const Problem& problem) {
    const Operand& taps = problem.input(ops::Fold::kTaps);
    const Operand& out = problem.output();
    return is_f32(out) && !problem.input(ops::Fold::kStart) && problem.op.as<ops::Fold>()->window.x.stride == 1 &&
           taps.shape.count() > 0 && taps.strides[5] == 1 && out.strides[3] == 1 &&
           4 * middle_of(problem).size() > 3 * out.shape[3];
  }

  void operator()(const Call& call) const {
    const int64_t height = op_.height;
    const Range joined = joined_rows();
    const int64_t cycles = op_.width * (1 + op_.window.taps()) / 4;
    machine_.team.for_ranges(out_.shape.sub(0, 3).count(), cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t plane = begin / height; plane * height < end; ++plane) {
        const Shape at = index_at(out_.shape.sub(0, 2), plane);
        const float* taps = call.input<float>(ops::Fold::kTaps) + offset_of(at, taps_.strides);
        const Sink rows{call.output<float>() + offset_of(at, out_.strides), out_.strides[2]};
        const int64_t last = std::min(height, end - plane * height);
        for (int64_t y = std::max<int64_t>(begin - plane * height, 0), next = 0; y < last; y = next) {
          next = y >= joined.begin && y < joined.end ? std::min({y + kMostRows, joined.end, last}) : y + 1;
          fold_rows(taps, {y, next}, rows.from(y).data);
        }
      }
    });
  }

  static size_t scratch_bytes() { return 0; }
  static std::string detail() { return "one pass"; }

 private:
  static constexpr int64_t kMostRows = 128;

  /// The outputs along one axis that every tap reaches, at a stride of one.
  static Range reached_by_all(const ops::WindowAxis& axis, int64_t windows, int64_t outputs) {
    return {std::max<int64_t>(axis.source(0, axis.size - 1), 0), std::min(axis.source(windows, 0), outputs)};
  }

  static Range middle_of(const Problem& problem) {
    const ops::Fold& op = *problem.op.as<ops::Fold>();
    return reached_by_all(op.window.x, problem.input(ops::Fold::kTaps).shape[5], op.width);
  }

  /// The output rows that every row of taps reaches, if they and their taps follow each other without a gap.
  Range joined_rows() const {
    const bool joins = op_.window.y.stride == 1 && taps_.strides[4] == op_.width && out_.strides[2] == op_.width;
    return joins ? reached_by_all(op_.window.y, taps_.shape[4], op_.height) : Range{};
  }

  /// Several rows are summed as one, and then their edges again.
  void fold_rows(const float* taps, Range rows, float* out) const {
    const int64_t width = op_.width;
    const TapTable table{sources_.data(), &starts_[rows.begin]};
    machine_.simd.blend(Fold::Sum, taps + middle_.begin, table, {out + middle_.begin},
                        {1, (rows.size() - 1) * width + middle_.size()});
    for (const Range edge : {Range{0, middle_.begin}, Range{middle_.end, width}}) {
      for (int64_t x = edge.begin; x < edge.end; ++x) {
        std::array<float, kMostRows> sums;
        std::fill_n(sums.begin(), rows.size(), 0.0F);
        for (const Tap* tap = table.taps + table.starts[0]; tap < table.taps + table.starts[1];) {
          for (const int64_t left : lefts_) {
            const int64_t offset = tap++->offset + x;
            if (x < left || x >= left + taps_.shape[5]) continue;
            for (int64_t y = 0; y < rows.size(); ++y) sums[y] += taps[offset + y * width];
          }
        }
        for (int64_t y = 0; y < rows.size(); ++y) out[y * width + x] = sums[y];
      }
    }
  }

  Machine machine_;
  ops::Fold op_;
  Layout taps_;
  Layout out_;
  Range middle_;
  std::vector<int64_t> lefts_;  // For each tap of a window's row, the output column of the first window.
  std::vector<Tap> sources_;    // For each output row, where the taps of its column 0 would lie.
  std::vector<int64_t> starts_{0};
};

/// A task finds the corners for one tap of a row of windows, and then reads them from each channel of its group.
class Deforming {
 public:
  Deforming(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        window_(problem.op.as<DeformedTaps>()->window),
        image_(problem.input(DeformedTaps::kImage)),
        offsets_(problem.input(DeformedTaps::kOffsets)),
        mask_strides_(problem.input(DeformedTaps::kMask).strides),
        out_(problem.output()),
        tasks_{out_.shape[0], offsets_.shape[1] / (2 * window_.taps()), out_.shape[4], window_.y.size, window_.x.size},
        samples_(scratch_bytes_, out_.shape[5], machine_.team.size()) {}

  void operator()(const Call& call) const {
    machine_.team.for_ranges(tasks_.count(), 4 * out_.shape.count() / tasks_.count(),
                             [&](int64_t begin, int64_t end, int seat) {
                               for (int64_t task = begin; task < end; ++task)
                                 sample_row(call, index_at(tasks_, task), samples_.in(call, seat));
                             });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  static std::string detail() { return {}; }

 private:
  /// The corners that lie inside the picture.
  struct Sample {
    int count;
    float mask;
    std::array<int64_t, 4> offsets;
    std::array<float, 4> weights;
  };

  Sample locate(double y, double x, float mask) const {
    Sample sample{0, mask, {}, {}};
    if (!(y > -1 && x > -1 && y < double(image_.shape[2]) && x < double(image_.shape[3]))) return sample;
    const auto top = int64_t(std::floor(y));
    const auto left = int64_t(std::floor(x));
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + 2, image_.shape[2]); ++row) {
      for (int64_t column = std::max<int64_t>(left, 0); column < std::min(left + 2, image_.shape[3]); ++column) {
        sample.offsets[sample.count] = row * image_.strides[2] + column * image_.strides[3];
        sample.weights[sample.count++] = float((1 - std::abs(y - double(row))) * (1 - std::abs(x - double(column))));
      }
    }
    return sample;
  }

  /// `at` is the image, the group, the row of windows, and the tap's row and column.
  void sample_row(const Call& call, const Shape& at, Sample* samples) const {
    const int64_t tap = (at[1] * window_.y.size + at[3]) * window_.x.size + at[4];
    const auto* mask = call.input<float>(DeformedTaps::kMask);
    for (int64_t j = 0; j < out_.shape[5]; ++j) {
      const float* offset =
          call.input<float>(DeformedTaps::kOffsets) + offset_of({at[0], 2 * tap, at[2], j}, offsets_.strides);
      samples[j] = locate(double(window_.y.source(at[2], at[3])) + offset[0],
                          double(window_.x.source(j, at[4])) + offset[offsets_.strides[1]],
                          mask != nullptr ? mask[offset_of({at[0], tap, at[2], j}, mask_strides_)] : 1);
    }
    const Range channels = Range::part(image_.shape[1], tasks_[1], at[1]);
    for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
      const float* plane = call.input<float>(DeformedTaps::kImage) + offset_of({at[0], channel}, image_.strides);
      float* row = call.output<float>() + offset_of({at[0], channel, at[3], at[4], at[2]}, out_.strides);
      for (int64_t j = 0; j < out_.shape[5]; ++j) {
        float sum = 0;
        for (int i = 0; i < samples[j].count; ++i) sum += samples[j].weights[i] * plane[samples[j].offsets[i]];
        row[j * out_.strides[5]] = sum * samples[j].mask;
      }
    }
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  ops::Window window_;
  Layout image_;
  Layout offsets_;
  Shape mask_strides_;
  Layout out_;
  Shape tasks_;
  Scratch<Sample> samples_;
};

}  // namespace

const Kernel kFoldKernel{
    .name = "fold",
    .accepts =
        [](const Problem& problem) {
          return problem.op.as<ops::Fold>() != nullptr && !is_half(problem.output().dtype);
        },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          return RowFolding::suits(problem) ? launch<RowFolding>(problem, workshop)
                                            : launch<Folding>(problem, workshop);
        },
};

const Kernel kDeformedTapsKernel{
    .name = "deformed_taps",
    .accepts =
        [](const Problem& problem) { return problem.op.as<DeformedTaps>() != nullptr && is_f32(problem.output()); },
    .format = nullptr,
    .prepare = [](const Problem& problem, Workshop& workshop) { return launch<Deforming>(problem, workshop); },
};

}  // namespace convlite::cpu
