#include "estimate.hpp"

#include <cmath>
#include <unordered_set>

#include "ops/boxes.hpp"
#include "ops/conv.hpp"
#include "ops/gradients.hpp"
#include "ops/indexing.hpp"
#include "ops/integer.hpp"
#include "ops/matmul.hpp"
#include "ops/norm.hpp"
#include "ops/reduce.hpp"
#include "ops/spatial.hpp"
#include "ops/views.hpp"

namespace convlite::test {
namespace {

/// Float32's unit roundoff. One rounding deviates by 0.4 of it, and the rest allows for fast division and the like.
constexpr double kSingle = 0x1p-24;

/// The deviation of storing a number.
struct Rounding {
  double relative = kSingle;
  double absolute = 0x1p-126;
  double largest = 1e30;

  void include(DType dtype) {
    if (is_half(dtype)) relative = std::max(relative, 0.4 * (dtype == DType::F16 ? 0x1p-11 : 0x1p-8));
    if (dtype != DType::F16) return;
    absolute = 0.6 * 0x1p-25;
    largest = 0x1p15;
  }
  double of(double x) const { return std::isfinite(x) ? relative * std::abs(x) + absolute : 0; }
};

Tensor as_tensor(const Shape& shape, const Reals& reals) {
  Tensor tensor = Tensor::empty({DType::F64, shape});
  std::copy_n(std::begin(reals), reals.size(), tensor.as<double>());
  return tensor;
}

Reals reals_of(const Tensor& tensor) {
  const std::vector<double> reals = tensor.reals();
  return {reals.data(), reals.size()};
}

Estimate exactly(const Tensor& tensor) { return {tensor.shape, reals_of(tensor), Reals(tensor.shape.count())}; }

double largest(const Reals& x) { return x.size() > 0 ? Reals(abs(x)).max() : 0; }

Reals squared(const Reals& x) { return x * x; }

/// Of a float32 sum, relative to the size of its partial sums, each of which is rounded.
double summing(double terms) { return kSingle * std::sqrt(terms) / 2; }

/// Of two independent errors.
Reals combined(const Reals& a, const Reals& b) { return sqrt(a * a + b * b); }

template <class Each>
Reals tabulated(size_t count, Each each) {
  Reals result(count);
  for (size_t i = 0; i < count; ++i) result[i] = each(i);
  return result;
}

/// One node, with its operands as it reads them.
class Step {
 public:
  Step(const Op& op, std::vector<std::optional<Estimate>> operands, const Shape& shape)
      : op_(op), operands_(std::move(operands)), shape_(shape), value_(with(op, {})) {}

  const Reals& value() const { return value_; }

  bool is_product() const { return is<ops::Conv, ops::MatMul, ops::FilterGradient, ops::IntegerConv>(); }

  double open_terms() const {
    if (is_product()) return independent_terms();
    return is<ops::Binary>() ? std::max(in(0).open_terms, in(1).open_terms) : op_.is_view() ? in(0).open_terms : 0;
  }

  /// Before the result is rounded.
  Reals error() const {
    if (is_product()) return of_product();
    if (const auto* unary = op_.as<ops::Unary>()) return of_function(unary->function);
    if (const auto* binary = op_.as<ops::Binary>()) return binary->is_comparison() ? of_comparison() : of_arithmetic();
    if (const auto* softmax = op_.as<ops::Softmax>()) return of_softmax(*softmax);
    if (const auto* norm = op_.as<ops::LayerNorm>()) return of_norm(*norm);
    if (const auto* quantise = op_.as<ops::Quantise>()) return of_quantising(quantise->to);
    if (const auto* dequantise = op_.as<ops::Dequantise>()) return (in(0).error + kByteError) * dequantise->from.scale;
    if (is<ops::Select>()) return of_choice();
    if (is<ops::DequantiseConstant>()) return Reals(value_.size());
    if (is<ops::Scatter>()) return with(op_, {in(0).error, in(1).value, in(2).error});
    if (is<ops::Concat>()) {
      std::vector<Reals> errors;
      for (const std::optional<Estimate>& part : operands_) errors.push_back(part->error);
      return with(op_, errors);
    }
    if (op_.is_view() || is<ops::Copy, ops::Gather, ops::Resample>()) return with(op_, {in(0).error});
    if (const auto* sum = op_.as<ops::CumSum>()) return of_sum(op_, in(0).shape[sum->axis]);
    if (const auto* pool = op_.as<ops::Pool>()) return of_sum(op_, pool->window.taps());
    if (const auto* reduce = op_.as<ops::Reduce>(); reduce != nullptr && reduce->kind != ops::Reduce::Kind::Product) {
      const ops::Reduce::Kind kind = reduce->kind == ops::Reduce::Kind::Min ? ops::Reduce::Kind::Max : reduce->kind;
      return of_sum(ops::Reduce{kind, reduce->axis}, in(0).shape[reduce->axis]);
    }
    fail(ErrorCode::Internal, "there is no rule for the error of ", op_);
  }

 private:
  /// In steps of a grid. Kernels may hold a byte and its zero point apart, in float32.
  static constexpr double kByteError = 128 * kSingle;
  /// Of a result that may fall on either side of a threshold, in units of the jump.
  static constexpr double kJumpError = 0.5;

  template <class... Ops>
  bool is() const {
    return ((op_.as<Ops>() != nullptr) || ...);
  }
  bool has(size_t index) const { return index < operands_.size() && operands_[index]; }
  const Estimate& in(size_t index) const { return *operands_[index]; }

  /// The reference of `op`, on `first` in place of the leading operands. It gets no more than `count` operands.
  Reals with(const Op& op, const std::vector<Reals>& first, size_t count = SIZE_MAX) const {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < std::min(count, operands_.size()); ++i)
      tensors.push_back(has(i) ? as_tensor(in(i).shape, i < first.size() ? first[i] : in(i).value) : Tensor{});
    if (op.is_view()) return reals_of(evaluate(op, tensors)[0]);
    const std::vector results{Tensor::empty({DType::F64, shape_})};
    op.reference(tensors, results);
    return reals_of(results[0]);
  }

  /// A reduction of numbers that have the result's shape, broadcast to that again.
  Reals along(int axis, ops::Reduce::Kind kind, const Reals& reals) const {
    return reals_of(evaluate(ops::Expand{shape_}, evaluate(ops::Reduce{kind, axis}, {as_tensor(shape_, reals)}))[0]);
  }

  /// A vector, broadcast along `axis` of the result.
  Reals spread(const Reals& vector, int axis) const {
    const Tensor tensor = as_tensor(Shape::filled(shape_.rank(), 1).with(axis, shape_[axis]), vector);
    return reals_of(evaluate(ops::Expand{shape_}, {tensor})[0]);
  }

  /// What is not piecewise linear is approximated, to a few roundings of its argument, its result or one.
  Reals of_function(const ops::Function& function) const {
    const bool is_exact = function.kind <= ops::Function::Kind::Clip || function.kind >= ops::Function::Kind::Neg;
    return tabulated(value_.size(), [&](size_t i) {
      const double x = in(0).value[i];
      if (!std::isfinite(x)) return is_exact ? 0 : kSingle;
      double reach = 0;
      for (const double side : {-kDeviations, kDeviations})
        reach = std::fmax(reach, std::abs(function.reference(x + side * in(0).error[i]) - value_[i]));
      return reach / kDeviations + (is_exact ? 0 : kSingle * std::max({1.0, std::abs(x), std::abs(value_[i])}));
    });
  }

  Reals of_arithmetic() const {
    Reals reach(value_.size());
    for (const double left : {-kDeviations, kDeviations}) {
      for (const double right : {-kDeviations, kDeviations}) {
        const Reals corner = with(op_, {in(0).value + left * in(0).error, in(1).value + right * in(1).error});
        for (size_t i = 0; i < reach.size(); ++i) reach[i] = std::fmax(reach[i], std::abs(corner[i] - value_[i]));
      }
    }
    const ops::Binary::Kind kind = op_.as<ops::Binary>()->kind;
    const bool adds = kind == ops::Binary::Kind::Add || kind == ops::Binary::Kind::Sub;
    if (!adds || open_terms() == 0) return reach / kDeviations;
    return combined(reach / kDeviations, summing(open_terms()) * combined(in(0).value, in(1).value));
  }

  Reals of_comparison() const {
    return tabulated(value_.size(), [&](size_t i) {
      const double doubt = kDeviations * (in(0).error[i] + in(1).error[i]);
      return std::abs(in(0).value[i] - in(1).value[i]) < doubt ? kJumpError : 0;
    });
  }

  Reals of_choice() const {
    return tabulated(value_.size(), [&](size_t i) {
      if (in(0).error[i] == 0) return in(in(0).value[i] != 0 ? 1 : 2).error[i];
      return kJumpError * std::abs(in(1).value[i] - in(2).value[i]) + in(1).error[i] + in(2).error[i];
    });
  }

  /// Only what lies near a tie has any error.
  Reals of_quantising(const ops::Quantisation& grid) const {
    return tabulated(value_.size(), [&](size_t i) {
      const double doubt = kDeviations * (in(0).error[i] + kByteError * grid.scale);
      const double steps = std::max(grid.quantise(in(0).value[i] + doubt) - value_[i],
                                    value_[i] - grid.quantise(in(0).value[i] - doubt));
      return steps > 0 ? std::max(kJumpError, steps / kDeviations) : 0;
    });
  }

  /// For sums with positive weights, and for maxima. The terms' errors may all have one sign.
  Reals of_sum(const Op& op, int64_t terms) const {
    const Reals carried = with(op, {in(0).error});
    return tabulated(value_.size(), [&](size_t i) {
      return std::isfinite(value_[i]) ? carried[i] + summing(double(terms)) * std::abs(value_[i]) : 0;
    });
  }

  /// The number of products in each sum.
  double terms() const {
    const Shape& second = in(1).shape;
    if (is<ops::MatMul>()) return double(in(0).shape.back());
    if (is<ops::FilterGradient>()) return double(second.with(1, 1).count());
    const auto* conv = op_.as<ops::Conv>();
    if (conv != nullptr && conv->kind == ops::Conv::Kind::Transposed) return double(second.with(1, 1).count());
    return double(second.sub(second.rank() - 3, second.rank()).count());
  }

  /// Equal products, as of two broadcasts, are all rounded the same way. That takes as much room as far more others.
  double independent_terms() const {
    if (!is<ops::MatMul>()) return terms();
    const std::unordered_set<double> distinct(std::begin(in(1).value), std::end(in(1).value));
    return 2 * distinct.size() > in(1).value.size() ? terms() : terms() * std::max(1.0, terms() / 8);
  }

  /// Products have random signs, so their errors add as squares.
  Reals of_product() const {
    const auto* integer = op_.as<ops::IntegerConv>();
    const Op op = integer != nullptr ? ops::Conv{.window = integer->window, .groups = integer->groups} : op_;
    const Reals a = in(0).value - (integer != nullptr ? double(integer->input_zero) : 0);
    const Reals& b = in(1).value;
    const Reals a_error = in(0).error + (integer != nullptr ? kByteError : 0);
    const auto sums = [&](const Reals& left, const Reals& right) { return sums_of(op, left, right); };

    // The partial sums have the size of all products together, of the bias or of the result.
    const double partial = std::pow(summing(independent_terms()), 2);
    // The weights' least relative error goes to the other side. For constants, that saves a second sum.
    const Reals ratios = tabulated(b.size(), [&](size_t i) { return b[i] != 0 ? in(1).error[i] / std::abs(b[i]) : 1; });
    const double shared = b.size() > 0 ? 1.5 * ratios.min() : 0;
    const Reals rest = tabulated(b.size(), [&](size_t i) { return ratios[i] > shared ? in(1).error[i] : 0; });
    Reals variance = sums(a_error * a_error + (shared * shared + partial) * a * a, b * b);
    if (largest(rest) > kSingle * kSingle) variance += sums(a * a + a_error * a_error, rest * rest);
    // A matrix may be all positive, as in attention, and the other's errors all alike.
    if (is<ops::MatMul>()) variance += squared(sums(a_error, b)) + squared(sums(a, in(1).error));
    variance += std::pow(spilled(a, a_error, b), 2);

    const int channels = is<ops::MatMul>() ? shape_.rank() - 1 : 1;
    if (has(ops::kScale)) variance *= squared(spread(in(ops::kScale).value, channels));
    if (has(ops::kBias))
      variance += spread(squared(in(ops::kBias).error) + partial * squared(in(ops::kBias).value), channels);
    return sqrt(variance + partial * value_ * value_);
  }

  /// A product of these two, without bias or scale.
  Reals sums_of(const Op& op, const Reals& left, const Reals& right) const {
    if (!has(ops::kOffset)) return with(op, {left, right}, 2);
    const Reals zeros(has(ops::kBias) ? in(ops::kBias).value.size() : 0);
    return with(op, {left, right, zeros});
  }

  /// The error that reaches a convolution's sum from what it does not hold.
  double spilled(const Reals& a, const Reals& a_error, const Reals& b) const {
    if (is<ops::MatMul>() || a.size() == 0 || b.size() == 0) return 0;
    // Padding is no more exact than the input's best element, since in bytes it is a zero point too.
    double error = a_error.min();
    // Winograd's transforms mix a whole tile's pixels and taps.
    constexpr double kGrowth = 8;
    const auto* conv = op_.as<ops::Conv>();
    if (is<ops::FilterGradient>() || has(ops::kOffset) || (conv != nullptr && conv->window.taps() >= 9))
      error += kGrowth * kSingle * largest(a);
    // An offset's error, in pixels, meets the difference between two neighbours.
    if (has(ops::kOffset)) error += largest(in(ops::kOffset).error) / 2 * largest(a);
    return error * std::sqrt(squared(b).sum() / double(b.size()) * terms());
  }

  Reals of_softmax(const ops::Softmax& softmax) const {
    const Reals shares = softmax.logarithm ? Reals(exp(value_)) : value_;
    const Reals own = in(0).error / double(softmax.temperature);
    const double of_total = 2 * kSingle + summing(double(shape_[softmax.axis]));
    Reals of_logarithm = own + along(softmax.axis, ops::Reduce::Kind::Sum, shares * own) + of_total;
    if (softmax.logarithm) return of_logarithm;
    return tabulated(shares.size(), [&](size_t i) {
      return std::fmin(shares[i] * std::expm1(kDeviations * of_logarithm[i]), 1) / kDeviations;
    });
  }

  Reals of_norm(const ops::LayerNorm& norm) const {
    using Norm = ops::LayerNorm;
    const int last = shape_.rank() - 1;
    const auto mean = [&](const Reals& reals) { return along(last, ops::Reduce::Kind::Mean, reals); };
    const double of_mean = kSingle + summing(double(shape_.back()));
    Reals centred = in(0).value;
    Reals error = in(0).error;
    if (norm.centred) {
      centred -= mean(in(0).value);
      error = combined(error, mean(error + of_mean * abs(in(0).value)));
    }
    const Reals deviation = sqrt(mean(centred * centred) + double(norm.epsilon));
    const Reals deviation_error = sqrt(mean(error * error)) + of_mean * deviation;
    const Reals least = tabulated(error.size(), [&](size_t i) {
      return std::max<double>(deviation[i] - kDeviations * deviation_error[i], std::sqrt(norm.epsilon));
    });
    const Reals normal = centred / deviation;
    error = combined(error, normal * deviation_error) / least;
    if (has(Norm::kScale)) {
      error = combined(error * spread(in(Norm::kScale).value, last), normal * spread(in(Norm::kScale).error, last));
    }
    return has(Norm::kBias) ? combined(error, spread(in(Norm::kBias).error, last)) : error;
  }

  const Op& op_;
  std::vector<std::optional<Estimate>> operands_;
  Shape shape_;
  Reals value_;
};

class Estimator {
 public:
  Estimator(const Graph& graph, std::optional<DType> precision)
      : graph_(graph), precision_(precision), estimates_(graph.value_count()) {}

  std::optional<std::vector<Estimate>> run(const std::vector<Tensor>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) estimates_[graph_.inputs()[i].id] = exactly(inputs[i]);
    for (const Node& node : graph_.nodes()) {
      if (needs_own_types(node)) {
        add_in_own_types(node);
      } else if (!add(node)) {
        return std::nullopt;
      }
    }
    for (const Value output : graph_.outputs()) estimates_[output.id] = estimate_of(output);
    return std::move(estimates_);
  }

 private:
  Estimate estimate_of(Value value) const {
    return graph_.constant(value) != nullptr ? exactly(*graph_.constant(value)) : estimates_[value.id];
  }

  Rounding rounding_of(const Node& node) const {
    Rounding rounding;
    if (precision_) rounding.include(*precision_);
    rounding.include(graph_.dtype(node.outputs[0]));
    for (const Value input : node.inputs) {
      if (input) rounding.include(graph_.dtype(input));
    }
    return rounding;
  }

  /// Returns whether the result is one that is promised.
  bool add(const Node& node) {
    const Rounding rounding = rounding_of(node);
    const auto is_rounded = [&](Value value) { return is_float(graph_.dtype(value)) && !node.op.is_view(); };
    std::vector<std::optional<Estimate>> operands;
    for (const Value input : node.inputs) {
      std::optional<Estimate>& x = operands.emplace_back(input ? std::optional(estimate_of(input)) : std::nullopt);
      for (size_t i = 0; input && is_rounded(input) && i < x->value.size(); ++i) {
        if (std::isfinite(x->value[i]) && std::abs(x->value[i]) > rounding.largest) return false;
        x->error[i] = std::max(x->error[i], rounding.of(x->value[i]));
      }
    }
    const Value output = node.outputs[0];
    const Step step(node.op, std::move(operands), graph_.shape(output));
    Estimate& result = estimates_[output.id] = {graph_.shape(output), step.value(), step.error(), step.open_terms()};
    if (!is_float(graph_.dtype(output))) result.value = reals_of(result.tensor(graph_.dtype(output)));
    for (size_t i = 0; is_rounded(output) && i < result.value.size(); ++i) {
      const double value = result.value[i];
      if (std::isinf(value) && !step.is_product()) {
        result.error[i] = 0;
        continue;
      }
      result.error[i] = std::sqrt(std::pow(result.error[i], 2) + std::pow(rounding.of(value), 2));
      if (!(std::abs(value) + kDeviations * result.error[i] < rounding.largest)) return false;
    }
    return true;
  }

  bool needs_own_types(const Node& node) const {
    const Op& op = node.op;
    return op.as<ops::DecodeBoxes>() != nullptr || op.as<ops::SelectBoxes>() != nullptr ||
           op.as<ops::TopK>() != nullptr ||
           (op.as<ops::Binary>() != nullptr && !is_float(graph_.dtype(node.inputs[0])));
  }

  /// Integers, and what is ranked, must be exact. Boxes are a few operations on float32 numbers near one.
  void add_in_own_types(const Node& node) {
    std::vector<Tensor> operands;
    for (const Value input : node.inputs)
      operands.push_back(input ? estimate_of(input).tensor(graph_.dtype(input)) : Tensor{});
    const std::vector<Tensor> results = evaluate(node.op, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      Estimate& result = estimates_[node.outputs[i].id] = exactly(results[i]);
      if (is_float(results[i].dtype)) result.error = 4 * kSingle * std::max(largest(result.value), 1.0);
    }
  }

  const Graph& graph_;
  std::optional<DType> precision_;
  std::vector<Estimate> estimates_;
};

}  // namespace

Tensor Estimate::tensor(DType dtype) const { return evaluate(ops::Copy{dtype}, {as_tensor(shape, value)})[0]; }

std::optional<std::vector<Estimate>> estimate(const Trial& trial) {
  return Estimator(trial.graph, trial.setting.honoured_precision()).run(trial.inputs);
}

}  // namespace convlite::test
