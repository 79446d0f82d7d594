// Filters' gradients by Winograd's method. A tile of the result's gradient is the filter that slides over a patch of
// the pictures, and the products at each point are summed over many tiles before they are transformed back. If
// they meet an infinity or NaN, all is computed again, directly.
#include <atomic>

#include "cpu/conv/patches.hpp"
#include "cpu/conv/tiles.hpp"
#include "cpu/gemm/panels.hpp"
#include "cpu/kernels.hpp"
#include "ops/gradients.hpp"

namespace convlite::cpu {
namespace {

using ops::FilterGradient;

/// The sums one tap at a time, from a few pixels at a time.
class DirectGradient {
 public:
  DirectGradient(const Problem& problem, const Machine& machine, size_t& scratch_bytes)
      : machine_(machine),
        op_(*problem.op.as<FilterGradient>()),
        pictures_(problem.input(FilterGradient::kPictures)),
        gradient_(problem.input(FilterGradient::kGradient)),
        gradient_pitch_(problem.input(FilterGradient::kGradient).pixel_pitch()),
        out_(problem.output()),
        panels_(machine.simd, op_.groups, out_.channels),
        pixels_(scratch_bytes, kDepth * panels_.widest(), machine.team.size()) {
    for (int64_t i = 0; i < kDepth; ++i) runs_[i] = {i * gradient_pitch_, i * gradient_pitch_ + 1};
  }

  void operator()(const Call& call) const {
    machine_.team.for_each(panels_.count() * op_.window.taps(), [&](int64_t task, int seat) {
      const int64_t tap = task / panels_.count();
      sum(call, panels_[task % panels_.count()], tap / out_.width, tap % out_.width, pixels_.in(call, seat));
    });
  }

 private:
  static constexpr int64_t kDepth = 64;

  void sum(const Call& call, const Panel& panel, int64_t u, int64_t v, float* pixels) const {
    const int64_t filters = out_.batch / op_.groups;
    const Sink sums{call.output<float>() + out_.offset(panel.group * filters, u, v) + panel.first % out_.channels,
                    out_.image_step};
    for (int64_t first = 0; first < gradient_.pixels(); first += kDepth) {
      const int64_t count = std::min(kDepth, gradient_.pixels() - first);
      std::fill_n(pixels, count * panel.width, 0.0F);
      for (int64_t i = 0; i < count; ++i) {
        const Pixel at = Pixel::at(first + i, gradient_.height, gradient_.width);
        const int64_t y = op_.window.y.source(at.y, u);
        const int64_t x = op_.window.x.source(at.x, v);
        if (!pictures_.contains(y, x)) continue;
        std::copy_n(call.input<float>(FilterGradient::kPictures) + pictures_.offset(at.n, y, x) + panel.first,
                    panel.columns, pixels + i * panel.width);
      }
      machine_.simd.multiply(
          {.a = {call.input<float>(FilterGradient::kGradient) + first * gradient_pitch_ + panel.group * filters, 1},
           .runs = std::span(runs_).first(count),
           .b = pixels,
           .addend = first > 0 ? sums : Sink{},
           .out = sums,
           .extent = {filters, panel.columns}});
    }
  }

  Machine machine_;
  FilterGradient op_;
  Image pictures_;
  Image gradient_;
  int64_t gradient_pitch_;
  Image out_;
  Panels panels_;
  std::array<Run, kDepth> runs_{};
  Scratch<float> pixels_;
};

/// The taps along each side, the stride, and the side of a cell, for which there are transforms.
struct Method {
  int taps;
  int stride;
  int64_t cell;

  static std::optional<Method> of(const FilterGradient& op) {
    for (const auto& [taps, stride] : {std::pair(3, 1), {5, 1}, {3, 2}}) {
      if (const auto cell = cell_side(op.window, op.groups, taps, stride)) return Method{taps, stride, *cell};
    }
    return std::nullopt;
  }

  const Winograd& transforms(const Routines& simd) const {
    return *std::ranges::find_if(simd.winograd_gradient,
                                 [&](const Winograd& each) { return each.tile == taps && each.stride == stride; });
  }
};

/// One of the two factors, as [panel, point, tile, column of the panel].
struct Factor {
  Patches patches;
  Panels panels;
  Scratch<float> points = {};
};

class WinogradGradient {
 public:
  WinogradGradient(const Problem& problem, Workshop& workshop, const Method& method)
      : machine_(machine_of(workshop)),
        op_(*problem.op.as<FilterGradient>()),
        transforms_(method.transforms(machine_.simd)),
        cell_(method.cell),
        pictures_(factor(problem.input(FilterGradient::kPictures), op_.window, transforms_.side, cell_,
                         machine_.simd.panel_vectors)),
        gradient_(factor(problem.input(FilterGradient::kGradient), dilations_of(op_.window), transforms_.size, 1,
                         kBlockFilters / machine_.simd.lanes)),
        out_(problem.output()),
        result_(cell_ > 1 ? filters_of_cells() : out_),
        tiles_(op_.window, Image(problem.input(FilterGradient::kGradient)), transforms_.size, transforms_.side),
        blocks_(gradient_.panels.count() * pictures_.panels.count() / op_.groups),
        parts_(count_parts()),
        rounds_(ceil_div(tiles_.count, parts_ * kMostTiles)),
        depth_(ceil_div(tiles_.count, parts_ * rounds_)),
        zeros_(kWidestPanel),
        sum_pitch_(point_pitch(gradient_.panels.widest() * pictures_.panels.widest())),
        sums_(scratch_bytes_, tiles_.points * sum_pitch_, machine_.team.size()),
        partials_(scratch_bytes_, result_.batch * result_.image_step, int(parts_ - parts_in_place())),
        staging_(scratch_bytes_, pictures_.patches.staging_floats(), machine_.team.size()),
        direct_(problem, machine_, scratch_bytes_) {
    for (Factor* each : {&pictures_, &gradient_})
      each->points = {scratch_bytes_, tiles_.points * pitch_of(*each), int(parts_ * each->panels.count())};
    for (int64_t tile = 0; tile < depth_; ++tile)
      runs_.push_back({tile * gradient_.panels.widest(), tile * gradient_.panels.widest() + 1});
  }

  /// Each round takes some more tiles. Threads may sum parts of a round apart.
  void operator()(const Call& call) const {
    const int64_t tile_cycles =
        8 * tiles_.points * (pictures_.patches.channels() + gradient_.patches.channels()) / kWidestPanel;
    std::atomic<bool> is_finite = true;
    for (int64_t round = 0; round < rounds_ && is_finite; ++round) {
      machine_.team.for_ranges(parts_ * depth_, tile_cycles, [&](int64_t begin, int64_t end, int seat) {
        for (int64_t slot = begin; slot < end; ++slot) transform(call, round * parts_ * depth_ + slot, slot, seat);
      });
      machine_.team.for_each(parts_ * blocks_, [&](int64_t task, int seat) {
        if (!multiply(call, task / blocks_, task % blocks_, round > 0, sums_.in(call, seat))) is_finite = false;
      });
    }
    if (!is_finite) direct_(call);
    const bool gathers = is_finite && parts_ > parts_in_place();
    if (!gathers && op_.scale == 1) return;
    machine_.team.for_ranges(out_.batch, parts_ * result_.image_step / 4, [&](int64_t begin, int64_t end, int) {
      if (gathers) gather_parts(call, {begin, end});
      if (op_.scale != 1) scale(call, {begin, end});
    });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const { return text(rounds_, " rounds, ", parts_, " parts"); }

 private:
  static constexpr int kBlockFilters = 48;
  static constexpr int64_t kMostTiles = 96;

  static ops::Window dilations_of(const ops::Window& window) {
    return {{.dilation = window.y.dilation}, {.dilation = window.x.dilation}};
  }
  Factor factor(const Operand& operand, const ops::Window& window, int side, int64_t cell, int panel_vectors) const {
    const Patches patches(machine_.simd, Image(operand), window, transforms_.size, side, cell);
    return {patches, {machine_.simd, op_.groups, patches.channels() / op_.groups, panel_vectors}};
  }
  Image filters_of_cells() const {
    const int64_t channels = pictures_.patches.channels();
    const int64_t side = transforms_.tile;
    return Image(Layout{{DType::F32, {out_.batch, channels, side, side}},
                        {side * side * channels, 1, side * channels, channels}});
  }
  /// Threads that share a part read each other's points. Those that have one each must add their results instead.
  int64_t count_parts() const {
    const int64_t threads = machine_.team.size();
    const int64_t points = tiles_.count * tiles_.points * (pictures_.patches.channels() + gradient_.patches.channels());
    const bool has_one_each = 4 * threads * result_.batch * result_.image_step <= points;
    return std::min(has_one_each ? threads : ceil_div(threads, blocks_), tiles_.count);
  }
  /// The first part's sums go straight to the output, unless they are those of cells.
  int64_t parts_in_place() const { return cell_ == 1 ? 1 : 0; }
  int64_t pitch_of(const Factor& each) const { return point_pitch(depth_ * each.panels.widest()); }
  float* points_of(const Call& call, const Factor& each, int64_t part, int64_t panel) const {
    return each.points.in(call, int(part * each.panels.count() + panel));
  }
  float* result_of(const Call& call, int64_t part) const {
    return part < parts_in_place() ? call.output<float>() : partials_.in(call, int(part - parts_in_place()));
  }

  /// Tiles past the last are zeros.
  void transform(const Call& call, int64_t tile, int64_t slot, int seat) const {
    const Pixel first = tiles_.first_output(tile);
    for (const bool is_gradient : {false, true}) {
      const Factor& each = is_gradient ? gradient_ : pictures_;
      const float* data = call.input<float>(is_gradient ? FilterGradient::kGradient : FilterGradient::kPictures);
      const Patch whole =
          tile < tiles_.count ? each.patches.at(data, first, staging_.in(call, seat)) : each.patches.of_zeros();
      const int side = is_gradient ? transforms_.size : transforms_.side;
      for (int64_t index = 0; index < each.panels.count(); ++index) {
        const Panel& panel = each.panels[index];
        Patch patch;
        for (int i = 0; i < side * side; ++i) patch[i] = whole[i] + panel.first;
        const int64_t row = slot % depth_ * (is_gradient ? each.panels.widest() : panel.width);
        (is_gradient ? transforms_.filters : transforms_.input)(
            patch.data(), panel.columns, {points_of(call, each, slot / depth_, index) + row, pitch_of(each)});
      }
    }
  }

  /// False if the sums have met an infinity or NaN.
  bool multiply(const Call& call, int64_t part, int64_t block, bool adds, float* sums) const {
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
    bool is_finite = true;
    for (int64_t row = 0; row < filters.columns; ++row) {
      const Sink taps{
          result_of(call, part) + (filters.first + row) * result_.image_step + channels.first % result_.channels,
          result_.pixel_step};
      is_finite &= transforms_.output({sums + row * channels.width, sum_pitch_},
                                      {zeros_.data(), taps, result_.row_step, adds ? taps : Sink{}, result_.row_step,
                                       Extent{result_.height, result_.width}, channels.columns, Clamp{}});
    }
    return is_finite;
  }

  void gather_parts(const Call& call, Range filters) const {
    const auto rows = [&](int64_t part) {
      return Sink{result_of(call, part) + filters.begin * result_.image_step, result_.pixel_step};
    };
    const Extent all{filters.size() * result_.height * result_.width, result_.channels};
    for (int64_t part = 1; part < parts_; ++part)
      machine_.simd.binary(ops::Binary::Kind::Add, rows(0), rows(part), rows(0), all);
    for (int64_t u = 0; cell_ > 1 && u < out_.height; ++u) {
      for (int64_t v = 0; v < out_.width; ++v) {
        const int64_t from = result_.offset(0, u / cell_, v / cell_) + (u % cell_ * cell_ + v % cell_) * out_.channels;
        machine_.simd.copy({rows(0).data + from, result_.image_step}, 1,
                           {call.output<float>() + out_.offset(filters.begin, u, v), out_.image_step},
                           {filters.size(), out_.channels});
      }
    }
  }

  void scale(const Call& call, Range filters) const {
    const Sink taps{call.output<float>() + filters.begin * out_.image_step, out_.pixel_step};
    for (int64_t row = 0; row < filters.size() * out_.height * out_.width; ++row)
      std::for_each_n(taps.from(row).data, out_.channels, [factor = op_.scale](float& sum) { sum *= factor; });
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  FilterGradient op_;
  Winograd transforms_;
  int64_t cell_;
  Factor pictures_;
  Factor gradient_;
  Image out_;
  Image result_;  // What each part sums: the filters, or those of cells.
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
  Scratch<float> staging_;
  DirectGradient direct_;
};

bool accepts(const Problem& problem) {
  constexpr int64_t kLeastChannels = 16;
  constexpr int64_t kLeastPixels = 144;  // To pay for transforming the sums back.
  const auto* op = problem.op.as<FilterGradient>();
  if (op == nullptr || !is_f32(problem.output())) return false;
  const auto& [y, x] = op->window;
  const Image gradient(problem.input(FilterGradient::kGradient));
  const std::optional<Method> method = Method::of(*op);
  return method &&
         std::min(problem.output().shape[1] * method->cell * method->cell, gradient.channels / op->groups) >=
             kLeastChannels &&
         gradient.pixels() >= kLeastPixels && std::min(gradient.height / y.dilation, gradient.width / x.dilation) >= 3;
}

}  // namespace

const Kernel kFilterGradientKernel{
    .name = "filter gradient",
    .accepts = accepts,
    .format = [](const Problem&, int) { return Format{Format::ChannelsLast}; },
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          return launch<WinogradGradient>(problem, workshop, *Method::of(*problem.op.as<FilterGradient>()));
        },
};

}  // namespace convlite::cpu
