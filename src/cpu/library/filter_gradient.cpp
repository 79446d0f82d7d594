// Filters' gradients by Winograd's method. A tile of the result's gradient is the filter that slides over a patch of
// the pictures, and the products at each point are summed over many tiles before they are transformed back.
#include "cpu/conv/tiles.hpp"
#include "cpu/gemm/panels.hpp"
#include "cpu/kernels.hpp"
#include "ops/gradients.hpp"

namespace convlite::cpu {
namespace {

using ops::FilterGradient;

/// One of the two factors, as [panel, point, tile, column of the panel].
struct Factor {
  Image image;
  Panels panels;
  Scratch<float> points = {};
};

class WinogradGradient {
 public:
  WinogradGradient(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        op_(*problem.op.as<FilterGradient>()),
        transforms_(*std::ranges::find(machine_.simd.winograd_gradient, op_.window.y.size, &Winograd::tile)),
        pictures_(factor(problem.input(FilterGradient::kPictures), machine_.simd.panel_vectors)),
        gradient_(factor(problem.input(FilterGradient::kGradient), kBlockFilters / machine_.simd.lanes)),
        out_(problem.output()),
        tiles_(op_.window, gradient_.image, transforms_.size, transforms_.side()),
        blocks_(gradient_.panels.count() * pictures_.panels.count() / op_.groups),
        parts_(std::min(ceil_div<int64_t>(machine_.team.size(), blocks_), tiles_.count)),
        rounds_(ceil_div(tiles_.count, parts_ * kMostTiles)),
        depth_(ceil_div(tiles_.count, parts_ * rounds_)),
        zeros_(kWidestPanel),
        sum_pitch_(point_pitch(gradient_.panels.widest() * pictures_.panels.widest())),
        sums_(scratch_bytes_, tiles_.points * sum_pitch_, machine_.team.size()),
        partials_(scratch_bytes_, out_.batch * out_.image_step, int(parts_ - 1)) {
    for (Factor* each : {&pictures_, &gradient_})
      each->points = {scratch_bytes_, tiles_.points * pitch_of(*each), int(parts_ * each->panels.count())};
    for (int64_t tile = 0; tile < depth_; ++tile)
      runs_.push_back({tile * gradient_.panels.widest(), tile * gradient_.panels.widest() + 1});
  }

  /// Each round takes some more tiles. Where there are few filters, threads sum parts of a round apart.
  void operator()(const Call& call) const {
    const int64_t tile_cycles =
        8 * tiles_.points * (pictures_.image.channels + gradient_.image.channels) / kWidestPanel;
    for (int64_t round = 0; round < rounds_; ++round) {
      machine_.team.for_ranges(parts_ * depth_, tile_cycles, [&](int64_t begin, int64_t end, int) {
        for (int64_t slot = begin; slot < end; ++slot) transform(call, round * parts_ * depth_ + slot, slot);
      });
      machine_.team.for_each(parts_ * blocks_, [&](int64_t task, int seat) {
        multiply(call, task / blocks_, task % blocks_, round > 0, sums_.in(call, seat));
      });
    }
    if (parts_ > 1 || op_.scale != 1) finish(call);
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const { return text(rounds_, " rounds, ", parts_, " parts"); }

 private:
  static constexpr int kBlockFilters = 48;
  static constexpr int64_t kMostTiles = 96;

  Factor factor(const Operand& operand, int panel_vectors) const {
    return {Image(operand), {machine_.simd, op_.groups, operand.shape[1] / op_.groups, panel_vectors}};
  }
  int64_t pitch_of(const Factor& each) const { return point_pitch(depth_ * each.panels.widest()); }
  float* points_of(const Call& call, const Factor& each, int64_t part, int64_t panel) const {
    return each.points.in(call, int(part * each.panels.count() + panel));
  }
  float* result_of(const Call& call, int64_t part) const {
    return part == 0 ? call.output<float>() : partials_.in(call, int(part - 1));
  }

  /// Tiles past the last are zeros.
  void transform(const Call& call, int64_t tile, int64_t slot) const {
    const Pixel first = tiles_.first_output(tile);
    for (const bool is_gradient : {false, true}) {
      const Factor& each = is_gradient ? gradient_ : pictures_;
      const float* data = call.input<float>(is_gradient ? FilterGradient::kGradient : FilterGradient::kPictures);
      ops::Window window = op_.window;
      if (is_gradient) window.y.pad_begin = window.x.pad_begin = 0;
      const Image image = tile < tiles_.count ? each.image : Image();
      for (int64_t index = 0; index < each.panels.count(); ++index) {
        const Panel& panel = each.panels[index];
        const Patch patch = patch_at(image, data + panel.first, window, first,
                                     is_gradient ? transforms_.size : tiles_.side, zeros_.data());
        const int64_t row = slot % depth_ * (is_gradient ? each.panels.widest() : panel.width);
        (is_gradient ? transforms_.filters : transforms_.input)(
            patch.data(), panel.columns, {points_of(call, each, slot / depth_, index) + row, pitch_of(each)});
      }
    }
  }

  void multiply(const Call& call, int64_t part, int64_t block, bool adds, float* sums) const {
    const int64_t group_blocks = gradient_.panels.count() / op_.groups;
    const int64_t group_panels = pictures_.panels.count() / op_.groups;
    const int64_t right = block / group_blocks;
    const int64_t left = right / group_panels * group_blocks + block % group_blocks;
    const Panel& filters = gradient_.panels[left];
    const Panel& channels = pictures_.panels[right];
    Product product{.a = {points_of(call, gradient_, part, left), 1},
                    .runs = runs_,
                    .b = points_of(call, pictures_, part, right),
                    .out = {sums, channels.width},
                    .extent = {filters.columns, channels.width}};
    for (int64_t point = 0; point < tiles_.points; ++point) {
      product.next_b = product.b + pitch_of(pictures_);
      machine_.simd.multiply(product);
      product.a.data += pitch_of(gradient_);
      product.b = product.next_b;
      product.out.data += sum_pitch_;
    }
    for (int64_t row = 0; row < filters.columns; ++row) {
      const Sink taps{result_of(call, part) + (filters.first + row) * out_.image_step + channels.first % out_.channels,
                      out_.pixel_step};
      transforms_.output({sums + row * channels.width, sum_pitch_},
                         {zeros_.data(), taps, out_.row_step, adds ? taps : Sink{}, out_.row_step,
                          Extent{out_.height, out_.width}, channels.columns, Clamp{}});
    }
  }

  void finish(const Call& call) const {
    const Extent extent{out_.height * out_.width, out_.channels};
    const int64_t cycles = parts_ * extent.rows * extent.columns / 4;
    machine_.team.for_ranges(out_.batch, cycles, [&](int64_t begin, int64_t end, int) {
      const auto rows = [&](int64_t part) {
        return Sink{result_of(call, part) + begin * out_.image_step, out_.pixel_step};
      };
      const Extent all{(end - begin) * extent.rows, extent.columns};
      for (int64_t part = 1; part < parts_; ++part)
        machine_.simd.binary(ops::Binary::Kind::Add, rows(0), rows(part), rows(0), all);
      for (int64_t row = 0; op_.scale != 1 && row < all.rows; ++row)
        std::for_each_n(rows(0).from(row).data, all.columns, [scale = op_.scale](float& sum) { sum *= scale; });
    });
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  FilterGradient op_;
  Winograd transforms_;
  Factor pictures_;
  Factor gradient_;
  Image out_;
  Tiles tiles_;
  int64_t blocks_;  // Pairs of a panel of each factor, within one group.
  int64_t parts_;
  int64_t rounds_;
  int64_t depth_;  // The tiles of one part in one round.
  std::vector<Run> runs_;
  std::vector<float> zeros_;
  int64_t sum_pitch_;
  Scratch<float> sums_;  // [point, filter, channel]
  Scratch<float> partials_;
};

bool accepts(const Problem& problem) {
  constexpr int64_t kLeastChannels = 16;
  constexpr int64_t kLeastPixels = 144;  // To pay for transforming the sums back.
  const auto* op = problem.op.as<FilterGradient>();
  if (op == nullptr || !is_f32(problem.output())) return false;
  const auto& [y, x] = op->window;
  const Image gradient(problem.input(FilterGradient::kGradient));
  return y.size == x.size && (y.size == 3 || y.size == 5) && y.stride == 1 && x.stride == 1 &&
         std::min(problem.output().shape[1], gradient.channels / op->groups) >= kLeastChannels &&
         gradient.pixels() >= kLeastPixels && std::min(gradient.height / y.dilation, gradient.width / x.dilation) >= 3;
}

}  // namespace

const Kernel kFilterGradientKernel{
    .name = "filter gradient",
    .accepts = accepts,
    .format = [](const Problem&, int) { return Format{Format::ChannelsLast}; },
    .prepare = [](const Problem& problem, Workshop& workshop) { return launch<WinogradGradient>(problem, workshop); },
};

}  // namespace convlite::cpu
