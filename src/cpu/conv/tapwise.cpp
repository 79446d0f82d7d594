// Convolutions in which each tap serves only some of the outputs: transposed ones with a stride, and those whose
// windows lie mostly in the padding. Each tap is a product of its own, over just the pixels that it joins.
#include "cpu/conv/algorithms.hpp"
#include "cpu/gemm/panels.hpp"
#include "cpu/kernels.hpp"

namespace convlite::cpu {
namespace {

/// Along one axis, the evenly spaced pairs of an input and an output that one tap joins.
struct Pairs {
  int64_t count;
  int64_t input;  // The first, and then the distance to the next. So for the output.
  int64_t input_step;
  int64_t output;
  int64_t output_step;

  static Pairs of(const ops::WindowAxis& axis, bool transposed, int64_t tap, int64_t inputs, Range outputs) {
    if (transposed) {
      const Range range = windows_into(axis, tap, outputs, inputs);
      return {range.size(), range.begin, 1, axis.source(range.begin, tap), axis.stride};
    }
    const Range range = windows_into(axis, tap, {0, inputs}, outputs.end);
    const int64_t first = std::max(range.begin, outputs.begin);
    return {std::max<int64_t>(range.end - first, 0), axis.source(first, tap), axis.stride, first, 1};
  }

  /// From positions to elements.
  Pairs scaled(int64_t input_pitch, int64_t output_pitch) const {
    return {count, input * input_pitch, input_step * input_pitch, output * output_pitch, output_step * output_pitch};
  }
};

bool is_transposed(const ops::Conv& conv) { return conv.kind == ops::Conv::Kind::Transposed; }

/// The problem with its weight as [O, I, Kh, Kw].
Problem with_plain_weight(Problem problem) {
  if (!is_transposed(*problem.op.as<ops::Conv>())) return problem;
  Operand& weight = problem.inputs[ops::kWeight];
  for (Layout* layout : std::array<Layout*, 2>{&weight, &weight.constant}) {
    std::swap(layout->shape[0], layout->shape[1]);
    std::swap(layout->strides[0], layout->strides[1]);
  }
  return problem;
}

class Tapwise {
 public:
  Tapwise(const Problem& problem, Workshop& workshop)
      : machine_(machine_of(workshop)),
        geometry_(problem),
        filters_(with_plain_weight(problem), workshop,
                 {machine_.simd, geometry_.conv.groups, geometry_.group_outputs()},
                 {"panels", 1 + geometry_.conv.window.taps() * geometry_.group_inputs()}, scratch_bytes_) {
    // A block's sums stay in the second-level cache while the taps add to them.
    const Image& out = geometry_.out;
    const int64_t most_pixels = machine_.level2_bytes / 4 / byte_size(DType::F32, filters_.panels().widest());
    const int64_t blocks = round_up(ceil_div(out.pixels(), most_pixels),
                                    ceil_div<int64_t>(machine_.team.size(), filters_.panels().count()));
    batches_ = std::min(blocks, out.batch);
    bands_ = std::min(ceil_div(blocks, batches_), out.height);
  }

  void operator()(const Call& call) const {
    const float* packed = filters_.all(call);
    const int64_t panels = filters_.panels().count();
    machine_.team.for_each(batches_ * bands_ * panels, [&](int64_t task, int /*seat*/) {
      const int64_t block = task / panels;
      compute(call, Range::part(geometry_.out.batch, batches_, block / bands_),
              Range::part(geometry_.out.height, bands_, block % bands_), filters_.panels()[task % panels],
              filters_.panel(packed, task % panels));
    });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  std::string detail() const { return text(batches_ * bands_, " blocks"); }

 private:
  /// The block is some rows of one picture, or else whole pictures.
  void compute(const Call& call, Range pictures, Range rows, const Panel& panel, const float* packed) const {
    const Routines& simd = machine_.simd;
    const ops::Conv& conv = geometry_.conv;
    const Image& in = geometry_.in;
    const Image& image = geometry_.out;
    const int64_t first = (pictures.begin * image.height + rows.begin) * image.width;
    const Sink out = geometry_.output(call).from(first, panel.first);
    const Extent extent{pictures.size() * rows.size() * image.width, panel.columns};
    simd.copy({packed}, 1, out, extent);

    const Run run{0, geometry_.group_inputs()};
    Product product{.a = {call.input<float>(ops::kInput) + panel.group * run.end},
                    .runs = {&run, 1},
                    .b = packed + panel.width,
                    .out = {call.output<float>() + panel.first},
                    .extent = extent};
    const Pairs batch{pictures.size(), pictures.begin, 1, pictures.begin, 1};
    for (int64_t u = 0; u < conv.window.y.size; ++u) {
      const Pairs y = Pairs::of(conv.window.y, is_transposed(conv), u, in.height, rows);
      for (int64_t v = 0; v < conv.window.x.size; ++v, product.b += run.end * panel.width) {
        const Pairs x = Pairs::of(conv.window.x, is_transposed(conv), v, in.width, {0, image.width});
        add_tap(product, run.end * panel.width,
                {batch.scaled(in.image_step, image.image_step), y.scaled(in.row_step, image.row_step),
                 x.scaled(in.pixel_step, image.pixel_step)});
      }
    }

    if (!conv.epilogue.activation.is_identity()) simd.unary(conv.epilogue.activation, out, out, extent);
    if (const Source residual = geometry_.residual(call).from(first, panel.first); residual.data != nullptr)
      simd.binary(ops::Binary::Kind::Add, out, residual, out, extent);
    if (!conv.epilogue.after_residual.is_identity()) simd.unary(conv.epilogue.after_residual, out, out, extent);
  }

  /// The products run along the longest axis, and each fetches a share of the next tap's `weights`.
  void add_tap(const Product& origin, int64_t weights, std::array<Pairs, 3> axes) const {
    std::swap(axes[2], *std::max_element(axes.rbegin(), axes.rend(),
                                         [](const Pairs& a, const Pairs& b) { return a.count < b.count; }));
    const auto& [outer, inner, along] = axes;
    const int64_t count = along.count > 0 ? outer.count * inner.count : 0;
    Product product = origin;
    product.extent.rows = along.count;
    product.next_divisor = uint32_t(count);
    for (int64_t index = 0; index < count; ++index) {
      const int64_t i = index / inner.count;
      const int64_t j = index % inner.count;
      product.a = {
          origin.a.data + outer.input + i * outer.input_step + inner.input + j * inner.input_step + along.input,
          along.input_step};
      product.addend = product.out = {
          origin.out.data + outer.output + i * outer.output_step + inner.output + j * inner.output_step + along.output,
          along.output_step};
      product.next_b = origin.b + weights + weights * index / count;
      machine_.simd.multiply(product);
    }
  }

  size_t scratch_bytes_ = 0;
  Machine machine_;
  Geometry geometry_;
  PackedFilters filters_;
  int64_t batches_ = 1;
  int64_t bands_ = 1;
};

/// The share of the windows' taps along one axis that lie inside the input.
double share_inside(const ops::WindowAxis& axis, int64_t inputs, int64_t outputs) {
  double pairs = 0;
  for (int64_t tap = 0; tap < axis.size; ++tap) pairs += double(windows_into(axis, tap, {0, inputs}, outputs).size());
  return pairs / double(axis.size) / double(outputs);
}

bool accepts(const Problem& problem) {
  constexpr int64_t kLeastDepth = 32;  // To pay for adding to the sums in memory.
  constexpr double kMostInside = 0.6;  // Past this, Winograd's method saves more.
  if (!is_f32_convolution(problem)) return false;
  const Geometry geometry(problem);
  const ops::Window& window = geometry.conv.window;
  if (geometry.group_inputs() < kLeastDepth) return false;
  if (is_transposed(geometry.conv)) {
    // As a plain convolution for each phase, it would fill narrow panels better, and longer filters suit Winograd's.
    const auto is_short = [](const ops::WindowAxis& axis) { return axis.size <= 2 * axis.stride; };
    return geometry.conv.groups == 1 && geometry.out.channels >= kManyChannels && is_short(window.y) &&
           is_short(window.x) && window.y.stride * window.x.stride > 1;
  }
  return geometry.conv.kind == ops::Conv::Kind::Plain &&
         share_inside(window.y, geometry.in.height, geometry.out.height) *
                 share_inside(window.x, geometry.in.width, geometry.out.width) <=
             kMostInside;
}

}  // namespace

const Kernel kTapwiseKernel{"tapwise", accepts, convolution_format, [](const Problem& problem, Workshop& workshop) {
                              return launch<Tapwise>(problem, workshop);
                            }};

}  // namespace convlite::cpu
