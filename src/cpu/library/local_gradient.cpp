// The gradient of a locally connected layer's input, with the images across the lanes. A task owns some channels of
// some images, and adds each position's product to them while it is in cache, so no buffer holds all the taps.
#include "cpu/conv/geometry.hpp"
#include "cpu/gemm/product.hpp"
#include "cpu/kernels.hpp"
#include "ops/gradients.hpp"

namespace convlite::cpu {
namespace {

using ops::LocalInputGradient;

class LocalGradient {
 public:
  LocalGradient(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        op_(*problem.op.as<LocalInputGradient>()),
        banks_(problem.input(LocalInputGradient::kBanks)),
        gradient_(problem.input(LocalInputGradient::kGradient)),
        out_(problem.output()),
        filters_(gradient_.channels / op_.groups),
        images_(machine_.simd, 1, out_.batch),
        reduction_(machine_.simd.multiply, {1, 1, filters_}, {0, 0, banks_.strides[2]}) {
    constexpr int64_t kMostRows = 384;
    const int64_t channels = banks_.shape[3];
    const int64_t threads = ceil_div<int64_t>(machine_.team.size(), op_.groups * images_.count());
    parts_ = std::min(round_up(ceil_div(channels * op_.window.taps(), kMostRows), threads), channels);
    const Shape part = banks_.shape.sub(3, 6).with(0, ceil_div(channels, parts_));
    for_each_index(part, [&](const Shape& at) { rows_.push_back(offset_of(at, banks_.strides.sub(3, 6))); });
    const int seats = machine_.team.size();
    packed_ = {scratch_bytes_, filters_ * images_.widest(), seats};
    taps_ = {scratch_bytes_, part.count() * images_[0].columns, seats};
    sums_ = {scratch_bytes_, part[0] * out_.height * out_.width * images_[0].columns, seats};
  }

  void operator()(const Call& call) const {
    const Shape tasks{op_.groups, parts_, images_.count()};
    machine_.team.for_each(tasks.count(), [&](int64_t task, int seat) {
      const Shape at = index_at(tasks, task);
      compute(call, at[0], Range::part(banks_.shape[3], parts_, at[1]), images_[at[2]], seat);
    });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  static std::string detail() { return {}; }

 private:
  void compute(const Call& call, int64_t group, Range channels, const Panel& images, int seat) const {
    const Sink packed{packed_.in(call, seat), images.width};
    const Sink taps{taps_.in(call, seat), images.columns};
    const Sink sums{sums_.in(call, seat), out_.height * out_.width * images.columns};
    std::fill_n(packed.data, filters_ * packed.pitch, 0.0F);
    std::fill_n(sums.data, channels.size() * sums.pitch, 0.0F);
    const Block upstream =
        Block{DType::F32, call.input(LocalInputGradient::kGradient), gradient_.channel_step, gradient_.image_step}
            .moved(group * filters_ * gradient_.channel_step);
    for (int64_t i = 0; i < gradient_.height; ++i) {
      for (int64_t j = 0; j < gradient_.width; ++j) {
        gather(machine_.simd, upstream.moved(gradient_.offset(images.first, i, j)), packed, {filters_, images.columns});
        const int64_t bank = offset_of({i, j, group * filters_, channels.begin}, banks_.strides);
        reduction_.multiply({.a = {call.input<float>(LocalInputGradient::kBanks) + bank},
                             .row_offsets = rows_.data(),
                             .b = packed.data,
                             .out = taps,
                             .extent = {channels.size() * op_.window.taps(), images.columns}},
                            images.width);
        add_window(i, j, taps, sums, channels.size());
      }
    }
    if (op_.scale != 1) std::for_each_n(sums.data, channels.size() * sums.pitch, [&](float& sum) { sum *= op_.scale; });
    const Block out = Block{DType::F32, call.output(), out_.pixel_step, out_.image_step}.moved(
        (group * banks_.shape[3] + channels.begin) * out_.channel_step);
    for_each_index({channels.size(), out_.height}, [&](const Shape& at) {
      scatter(machine_.simd, {sums.from(at[0], at[1] * out_.width * images.columns).data, images.columns},
              out.moved(at[0] * out_.channel_step + out_.offset(images.first, at[1], 0)), {out_.width, images.columns});
    });
  }

  /// From [channel, tap, image] to [channel, y, x, image]. Without a dilation, a row of taps is one run in both.
  void add_window(int64_t i, int64_t j, Source taps, Sink sums, int64_t channels) const {
    const auto& [y, x] = op_.window;
    const Range rows = taps_inside(y, i, out_.height);
    const Range columns = taps_inside(x, j, out_.width);
    const int64_t run = x.dilation == 1 ? columns.size() : 1;
    for (int64_t u = rows.begin; u < rows.end; ++u) {
      for (int64_t v = columns.begin; v < columns.end; v += run) {
        const Sink to = sums.from(0, (y.source(i, u) * out_.width + x.source(j, v)) * taps.pitch);
        const Source from{taps.from(u * x.size + v).data, op_.window.taps() * taps.pitch};
        machine_.simd.binary(ops::Binary::Kind::Add, to, from, to, {channels, run * taps.pitch});
      }
    }
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  LocalInputGradient op_;
  Layout banks_;
  Image gradient_;
  Image out_;
  int64_t filters_;  // Of one group.
  Panels images_;
  Reduction reduction_;
  int64_t parts_ = 1;          // Of a group's channels.
  std::vector<int64_t> rows_;  // Where a part's [channel, Kh, Kw] lie in a bank.
  Scratch<float> packed_;
  Scratch<float> taps_;
  Scratch<float> sums_;
};

bool accepts(const Problem& problem) {
  constexpr int64_t kLeastChannels = 4;  // Threads share them out.
  return problem.op.as<LocalInputGradient>() != nullptr && is_f32(problem.output()) &&
         problem.input(LocalInputGradient::kGradient).shape.count() > 0 && problem.output().shape.count() > 0 &&
         problem.output().shape[1] >= kLeastChannels;
}

}  // namespace

const Kernel kLocalGradientKernel{"local gradient", accepts, nullptr, [](const Problem& problem, Workshop& workshop) {
                                    return launch<LocalGradient>(problem, workshop);
                                  }};

}  // namespace convlite::cpu
