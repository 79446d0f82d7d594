#include "cpu/gemm/quads.hpp"

#include <bit>
#include <cmath>

#include "core/unaligned.hpp"

namespace convlite::cpu {
namespace {

using Kind = ops::Function::Kind;

/// The grid in whose steps the routine's scaled sums are.
const ops::Quantisation& first_grid(const ops::IntegerConv& conv) {
  return conv.before_residual ? *conv.before_residual : *conv.result;
}

/// The bounds that `function` sets, in steps of `grid`; none unless that is all that it does.
std::optional<Clamp> bounds_of(const ops::Function& function, const ops::Quantisation& grid) {
  if (function.is_identity()) return Clamp{};
  if (function.kind == Kind::Relu) return Clamp{.low = 0};
  if (function.kind != Kind::Clip || !(function.alpha <= function.beta)) return std::nullopt;
  return Clamp{function.alpha / grid.scale, function.beta / grid.scale};
}

Clamp within(Clamp bounds, const ops::Quantisation& grid) {
  const auto lowest = float(-grid.zero_point);
  return {std::clamp(bounds.low, lowest, lowest + 255), std::clamp(bounds.high, lowest, lowest + 255)};
}

/// Whether no result can be so many steps from zero that its rounding overflows.
bool stays_in_int32(const Problem& problem, const ops::IntegerConv& conv) {
  const auto largest = [&](int index) -> double {
    const Operand& vector = problem.input(index);
    if (vector && !vector.constant) return INFINITY;
    double most = 0;
    for (int64_t i = 0; vector && i < vector.shape[0]; ++i)
      most = std::max(most, std::abs(vector.constant.real(i * vector.constant.strides[0])));
    return most;
  };
  const double sum = 255.0 * 128 * double(problem.input(ops::kWeight).shape.sub(1, 4).count());
  double bound = sum * largest(ops::kScale) + largest(ops::kBias);
  if (conv.epilogue.activation.kind == Kind::Clip)
    bound = std::max<double>({bound, conv.epilogue.activation.alpha, -conv.epilogue.activation.beta});
  for (const std::optional<ops::Quantisation>& grid : {conv.before_residual, conv.residual})
    bound += grid ? 255.0 * grid->scale : 0;
  return bound / std::min(conv.result->scale, first_grid(conv).scale) < 0x1p30;
}

std::optional<Requantisation> requantisation_of(const Problem& problem, bool routine_adds) {
  const ops::IntegerConv& conv = *problem.op.as<ops::IntegerConv>();
  if (!conv.result || !stays_in_int32(problem, conv)) return std::nullopt;
  const auto& [activation, after_residual] = conv.epilogue;
  if (conv.residual ? !routine_adds : conv.before_residual || !after_residual.is_identity()) return std::nullopt;
  const bool leaks = activation.kind == Kind::LeakyRelu && activation.alpha >= 0 && activation.alpha <= 1;
  const std::optional<Clamp> first = leaks ? Clamp{} : bounds_of(activation, first_grid(conv));
  const std::optional<Clamp> last = conv.residual ? bounds_of(after_residual, *conv.result) : first;
  if (!first || !last) return std::nullopt;

  const ops::Quantisation& result = *conv.result;
  const Clamp bounds = within(*last, result);
  const auto byte_at = [&](float bound) { return uint8_t(std::nearbyint(bound) + float(result.zero_point)); };
  Requantisation steps{.slope = leaks ? activation.alpha : 1,
                       .zero_point = int16_t(result.zero_point),
                       .lowest = byte_at(bounds.low),
                       .highest = byte_at(bounds.high)};
  if (!conv.residual) return steps;
  steps.rounds = conv.before_residual.has_value();
  steps.rescales = steps.rounds || !activation.is_identity();
  steps.clamp = steps.rounds ? within(*first, *conv.before_residual) : *first;
  steps.gain = first_grid(conv).scale / result.scale;
  steps.residual_gain = conv.residual->scale / result.scale;
  steps.shift = -steps.residual_gain * float(conv.residual->zero_point);
  return steps;
}

/// Packs integer filters. A panel has the rows of `IntegerHeader`, and then one for each element. Its y counts
/// `step`s, and has `shift` added.
class QuadPacker {
 public:
  QuadPacker(const Shape& weight, int axis, int64_t count, int32_t input_zero, float step, float shift)
      : axis_(axis),
        count_(count),
        elements_(channels_last(weight.with(0, 1).with(axis, ceil_div(weight[axis], count)))),
        input_zero_(input_zero),
        step_(step),
        shift_(shift) {}

  int64_t rows() const { return kHeaderRows + elements_.count(); }

  void operator()(const Filters& filters, const Panel& panel, float* to) const {
    std::fill_n(to, rows() * panel.width, 0.0F);
    std::array<int32_t, kWidestPanel> totals{};
    const int8_t* first = filters.weight.row<const int8_t>(0) + panel.first * filters.strides[0];
    const Shape strides = channels_last(filters.strides.with(axis_, count_ * filters.strides[axis_]));
    const Shape positions = channels_last(Shape::filled(4, 0).with(axis_, count_));
    const int64_t filter_step = filters.strides[0];
    const int64_t step = filters.strides[axis_];
    const auto pack = count_ == kQuad ? pack_row<int8_t> : pack_row<int16_t>;
    float* row = to + kHeaderRows * panel.width;
    for_each_index(elements_, [&](const Shape& at) {
      const int64_t count = std::min(count_, filters.shape[axis_] - offset_of(at, positions));
      pack(first + offset_of(at, strides), filter_step, step, {panel.columns, count}, row, totals.data());
      row += panel.width;
    });
    for (int64_t column = 0; column < panel.columns; ++column) {
      const auto of = [&](const Block& vector) {
        return vector.data != nullptr
                   ? load_unaligned(vector.row<const float>(0) + (panel.first + column) * vector.step)
                   : 0;
      };
      to[kStartRow * panel.width + column] = std::bit_cast<float>(-input_zero_ * totals[column]);
      to[kScaleRow * panel.width + column] = of(filters.scale) / step_;
      to[kBiasRow * panel.width + column] = of(filters.bias) / step_ + shift_;
    }
  }

 private:
  /// From [O, I, Kh, Kw] to the order of the packed rows.
  static Shape channels_last(const Shape& axes) { return axes.permuted({0, 2, 3, 1}); }

  /// An element, or its first numbers, from each of the extent's rows. It adds each one's weights to its total.
  template <class Number>
  static void pack_row(const int8_t* from, int64_t pitch, int64_t step, Extent extent, float* to, int32_t* totals) {
    for (int64_t filter = 0; filter < extent.rows; ++filter, from += pitch) {
      constexpr int64_t kCount = kQuad / sizeof(Number);
      std::array<Number, kCount> element{};
      int32_t total = 0;
      _Pragma("GCC unroll 4") for (int64_t i = 0; i < kCount; ++i) {
        if (i < extent.columns) total += element[i] = Number{from[i * step]};
      }
      to[filter] = std::bit_cast<float>(element);
      totals[filter] += total;
    }
  }

  int axis_;
  int64_t count_;
  Shape elements_;
  int32_t input_zero_;
  float step_;
  float shift_;
};

}  // namespace

IntegerFinish::IntegerFinish(const Problem& problem, bool routine_adds)
    : conv_(*problem.op.as<ops::IntegerConv>()),
      out_pitch_(problem.output().pixel_pitch()),
      residual_pitch_(conv_.residual ? problem.input(ops::kResidual).pixel_pitch() : 0),
      steps_(requantisation_of(problem, routine_adds)) {}

PackedFilters::Form IntegerFinish::form(const Routines& simd, const Shape& weight, int axis, int64_t count) const {
  const int32_t input_zero = conv_.input_zero - simd.bytes.input_shift;
  const float step = steps_ ? first_grid(conv_).scale : 1;
  const float shift = steps_ && !steps_->rescales ? steps_->shift : 0;
  const QuadPacker packer(weight, axis, count, input_zero, step, shift);
  return {.name = text("quads ", axis, " ", count, " ", input_zero, " ", step, " ", shift),
          .rows = packer.rows(),
          .pack = packer};
}

void IntegerFinish::finish_floats(const Routines& simd, Sink y, ByteSource residual, ByteSink out,
                                  Extent extent) const {
  const auto& [activation, after_residual] = conv_.epilogue;
  if (!activation.is_identity()) simd.unary(activation, y, y, extent);
  if (conv_.before_residual) {
    uint8_t rounded[Staged::kCapacity];
    simd.bytes.quantise(y, *conv_.before_residual, false, {rounded, extent.columns}, extent);
    simd.bytes.dequantise({rounded, extent.columns}, *conv_.before_residual, y, extent);
  }
  if (conv_.residual) {
    alignas(64) float addend[Staged::kCapacity];
    simd.bytes.dequantise(residual, *conv_.residual, {addend, extent.columns}, extent);
    simd.binary(ops::Binary::Kind::Add, y, {addend, extent.columns}, y, extent);
  }
  if (!after_residual.is_identity()) simd.unary(after_residual, y, y, extent);
  if (conv_.result) simd.bytes.quantise(y, *conv_.result, false, out, extent);
}

}  // namespace convlite::cpu
