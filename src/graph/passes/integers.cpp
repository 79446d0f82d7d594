// Dequantising moves later and quantising earlier, until they meet or a convolution takes them in.
#include "graph/passes/integers.hpp"

#include <map>
#include <utility>

#include "graph/expr.hpp"
#include "graph/layout.hpp"
#include "graph/passes/weights.hpp"
#include "graph/pattern.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"
#include "ops/integer.hpp"
#include "ops/spatial.hpp"
#include "ops/views.hpp"

namespace convlite::passes {
namespace {

using ops::IntegerConv;
using ops::Quantisation;

/// How many operators quantising is moved ahead of, which bounds the recursion.
constexpr int kFarthestMove = 16;

/// How many leading inputs hold the elements that `node` copies to its result. It is zero for other operators.
/// A max pool counts, since every grid keeps the order of numbers.
size_t moved_inputs(const Graph& graph, const Node& node) {
  if (node.op.as<ops::Concat>() != nullptr) return node.inputs.size();
  if (const auto* pool = node.op.as<ops::Pool>()) {
    const auto meets_input = [](const ops::WindowAxis& axis) {
      return axis.dilation == 1 && std::max(axis.pad_begin, axis.pad_end) < axis.size;
    };
    return pool->kind == ops::Pool::Kind::Max && meets_input(pool->window.y) && meets_input(pool->window.x) ? 1 : 0;
  }
  if (node.op.as<ops::Resample>() != nullptr) {
    const auto has_one_tap = [&](int table) { return graph.shape(node.inputs[table])[1] == 1; };
    return has_one_tap(ops::Resample::kRows) && has_one_tap(ops::Resample::kColumns) ? 1 : 0;
  }
  return node.op.is_view() && node.op.as<ops::Expand>() == nullptr ? 1 : 0;
}

/// Integers in the target graph, and what they stand for.
struct Bytes {
  Value value;
  Quantisation grid;
};

class Fuser {
 public:
  Fuser(Rewriter& rewriter, const Accepts& accepts)
      : rewriter_(rewriter), source_(rewriter.source), graph_(rewriter.target), accepts_(accepts) {}

  /// The node's result in the target, or nothing to keep the node.
  Value rewrite(const Node& node, const Values& inputs) {
    const Op& op = node.op;
    if (const auto* quantise = op.as<ops::Quantise>())
      return in_type(quantise->to.dtype, quantised(node.inputs[0], quantise->to.in(DType::U8)));
    if (const auto* dequantise = op.as<ops::Dequantise>())
      return graph_.add(ops::Dequantise{dequantise->from.in(DType::U8), dequantise->to},
                        {in_type(DType::U8, inputs[0])});
    if (const auto* conv = op.as<ops::Conv>()) return integer_conv(*conv, inputs);
    if (const auto* conv = op.as<IntegerConv>()) return unsigned_conv(*conv, inputs);
    if (const auto* unary = op.as<ops::Unary>()) return fuse_last_activation(node.inputs[0], unary->function);
    if (const auto* binary = op.as<ops::Binary>(); binary != nullptr && binary->kind == ops::Binary::Kind::Add) {
      const Value fused = fuse_residual(node.inputs[0], inputs[1]);
      return fused ? fused : fuse_residual(node.inputs[1], inputs[0]);
    }
    const size_t moved = moved_inputs(source_, node);
    if (moved == 0 && op.as<ops::Pool>() == nullptr) return {};
    return graph_.dtype(inputs[0]) == DType::I8 ? move_unsigned(op, inputs, std::max<size_t>(moved, 1))
                                                : move_integers(op, inputs, moved);
  }

 private:
  /// Nothing if the backend has no kernel for it.
  Value add_if_accepted(const Op& op, const Values& inputs) {
    const Value result = graph_.add(op, inputs);
    const Node* node = graph_.producer(result);
    const bool needs_kernel = node != nullptr && !op.is_view() && op.as<ops::Concat>() == nullptr;
    return !needs_kernel || accepts_(problem_of(graph_, *node)) ? result : Value{};
  }

  /// The same steps above the type's least value, counted in I8 or U8.
  Value in_type(DType dtype, Value bytes) {
    if (graph_.dtype(bytes) == dtype) return bytes;
    const auto [twin, is_new] = twins_.try_emplace(bytes.id);
    if (!is_new) return twin->second;
    const Tensor table = Tensor::empty({dtype, {256}});
    for (int bits = 0; bits < 256; ++bits) table.as<uint8_t>()[bits] = bits ^ 128;
    twin->second = graph_.add(ops::Lookup{}, {bytes, graph_.add_constant(table)});
    twins_[twin->second.id] = bytes;
    return twin->second;
  }

  /// What a target value is dequantised from.
  std::optional<Bytes> bytes_of(Value value) const {
    const Node* node = graph_.producer(value);
    const auto* dequantise = node != nullptr ? node->op.as<ops::Dequantise>() : nullptr;
    if (dequantise == nullptr || dequantise->to != DType::F32) return std::nullopt;
    return Bytes{node->inputs[0], dequantise->from};
  }

  Value move_unsigned(const Op& op, Values inputs, size_t moved) {
    const bool is_view_of_signed = op.is_view() && !twins_.contains(inputs[0].id);
    if (is_view_of_signed) return {};
    for (size_t i = 0; i < moved; ++i) inputs[i] = in_type(DType::U8, inputs[i]);
    return in_type(DType::I8, graph_.add(op, inputs));
  }

  /// Moves the integers in place of the numbers, if they have one grid. A border of zeros lies on every grid.
  Value move_integers(const Op& op, Values inputs, size_t moved) {
    std::optional<Quantisation> grid;
    for (size_t i = 0; i < moved; ++i) {
      if (uniform_value(graph_, inputs[i]) == 0.0) continue;
      const std::optional<Bytes> part = bytes_of(inputs[i]);
      if (!part || (grid && part->grid != *grid)) return {};
      grid = part->grid;
      inputs[i] = part->value;
    }
    if (!grid) return {};
    for (size_t i = 0; i < moved; ++i) {
      if (graph_.constant(inputs[i]) != nullptr) inputs[i] = graph_.add(ops::Quantise{*grid}, {inputs[i]});
    }
    const Value result = add_if_accepted(op, inputs);
    return result ? graph_.add(ops::Dequantise{*grid}, {result}) : Value{};
  }

  /// A source value on `grid`, quantised as early as can be.
  Value quantised(Value value, const Quantisation& grid, int moves = 0) {
    const Value real = rewriter_.mapped(value);
    if (const Node* producer = rewriter_.sole_producer<IntegerConv>(value)) {
      IntegerConv conv = *producer->op.as<IntegerConv>();
      conv.result = grid;
      if (const Value fused = add_fused(conv, producer->inputs, *producer)) return fused;
    }
    const Node* node = source_.use_count(value) == 1 && moves < kFarthestMove ? source_.producer(value) : nullptr;
    if (const size_t moved = node != nullptr && !bytes_of(real) ? moved_inputs(source_, *node) : 0; moved > 0) {
      Values inputs;
      for (const Value input : node->inputs) {
        const bool is_slice_of_shared = node->op.as<ops::Slice>() != nullptr && source_.use_count(input) > 1;
        if (is_slice_of_shared) return graph_.add(ops::Quantise{grid}, {real});
        inputs.push_back(inputs.size() < moved ? quantised(input, grid, moves + 1) : rewriter_.mapped(input));
      }
      if (const Value result = add_if_accepted(node->op, inputs)) return result;
    }
    return graph_.add(ops::Quantise{grid}, {real});
  }

  Value add_fused(const IntegerConv& conv, const Values& inputs, const Node& original) {
    graph_.set_label(original.label);
    return add_if_accepted(conv, inputs);
  }

  Value integer_conv(const ops::Conv& conv, const Values& inputs) {
    const std::optional<Bytes> x = bytes_of(inputs[ops::kInput]);
    if (!x || conv.kind != ops::Conv::Kind::Plain || graph_.shape(x->value).count() == 0) return {};
    const std::optional<IntegerFilters> filters = integer_filters(graph_, inputs[ops::kWeight]);
    if (!filters) return {};
    const auto vector = [&](int index) {
      const build::Expr given(graph_, optional_at(inputs, index));
      return given ? given.cast(DType::F32) : given;
    };
    build::Expr scale = build::Expr(graph_, filters->scales) * x->grid.scale;
    if (const build::Expr factors = vector(ops::kScale)) scale = scale * factors;
    Values operands{x->value, filters->weight, vector(ops::kBias).value(), scale.value()};

    IntegerConv integer{conv.window, conv.groups, x->grid.zero_point};
    const Value residual = optional_at(inputs, ops::kResidual);
    if (filters->excess) {
      const Value y = with_excess(integer, operands, {graph_, filters->excess});
      return y ? add_residual(build::unary(graph_, conv.epilogue.activation, y), residual, conv.epilogue) : y;
    }
    const std::optional<Bytes> bytes = bytes_of(residual);
    if (residual && !bytes) {
      integer.epilogue.activation = conv.epilogue.activation;
      const Value y = add_if_accepted(integer, operands);
      return y ? add_residual(y, residual, conv.epilogue) : y;
    }
    integer.epilogue = conv.epilogue;
    if (bytes) {
      integer.residual = bytes->grid;
      operands.push_back(bytes->value);
    }
    return add_if_accepted(integer, operands);
  }

  /// The end of an epilogue, in floats. The residual may be absent.
  Value add_residual(Value y, Value residual, const ops::Epilogue& epilogue) {
    if (residual) y = build::binary(graph_, ops::Binary::Kind::Add, y, residual);
    return build::unary(graph_, epilogue.after_residual, y);
  }

  /// The weights' excess meets the plain sum of each window, which one more filter gives. With groups that would be
  /// one more for each, and floats are quicker.
  Value with_excess(const IntegerConv& conv, const Values& operands, build::Expr excess) {
    if (conv.groups > 1) return {};
    const build::Expr scale(graph_, operands[ops::kScale]);
    const Value ones = build::Expr(graph_, operands[ops::kWeight]).slice(0, 0, 1).filled(1).value();
    const build::Expr totals(
        graph_, add_if_accepted(conv, {operands[ops::kInput], ones, {}, scale.slice(0, 0, 1).filled(1).value()}));
    const build::Expr y(graph_, add_if_accepted(conv, operands));
    return y && totals ? (y + totals * (excess * scale).along(1, 4)).value() : Value{};
  }

  Value unsigned_conv(IntegerConv conv, Values inputs) {
    const std::optional<Quantisation> result = conv.result;
    conv.input_zero = Quantisation{graph_.dtype(inputs[ops::kInput]), 1, conv.input_zero}.in(DType::U8).zero_point;
    for (std::optional<Quantisation>* grid : {&conv.before_residual, &conv.residual, &conv.result}) {
      if (*grid) *grid = (*grid)->in(DType::U8);
    }
    inputs[ops::kInput] = in_type(DType::U8, inputs[ops::kInput]);
    if (conv.residual) inputs[ops::kResidual] = in_type(DType::U8, inputs[ops::kResidual]);
    const Value y = graph_.add(conv, inputs);
    return result ? in_type(result->dtype, y) : y;
  }

  /// The target's convolution, if the source's `value` is its result, quantised and dequantised for one use.
  const Node* conv_before_pair(Value value) {
    const Value real = rewriter_.mapped(value);
    const Node* dequantise = source_.producer(value);
    if (!bytes_of(real) || dequantise->op.as<ops::Dequantise>() == nullptr) return nullptr;
    const Node* quantise = source_.producer(dequantise->inputs[0]);
    const bool has_one_use = source_.use_count(value) == 1 && source_.use_count(dequantise->inputs[0]) == 1;
    if (!has_one_use || quantise == nullptr || quantise->op.as<ops::Quantise>() == nullptr) return nullptr;
    const Node* conv = graph_.producer(bytes_of(real)->value);
    const auto* op = conv != nullptr ? conv->op.as<IntegerConv>() : nullptr;
    return op != nullptr && op->result == bytes_of(real)->grid ? conv : nullptr;
  }

  /// The sum of the source's `value` and the target's `other`.
  Value fuse_residual(Value value, Value other) {
    const Node* producer = conv_before_pair(value);
    const std::optional<Bytes> residual = bytes_of(other);
    if (producer == nullptr || !residual) return {};
    IntegerConv conv = *producer->op.as<IntegerConv>();
    if (conv.residual || !conv.epilogue.after_residual.is_identity()) return {};
    conv.before_residual = std::exchange(conv.result, std::nullopt);
    conv.residual = residual->grid;
    Values inputs = producer->inputs;
    inputs.resize(ops::kProductInputs);
    inputs[ops::kResidual] = residual->value;
    return add_fused(conv, inputs, *producer);
  }

  Value fuse_last_activation(Value value, const ops::Function& function) {
    const Node* producer = rewriter_.sole_producer<IntegerConv>(value);
    if (producer == nullptr || !function.is_activation()) return {};
    IntegerConv conv = *producer->op.as<IntegerConv>();
    if (!conv.residual || conv.result || !conv.epilogue.after_residual.is_identity()) return {};
    conv.epilogue.after_residual = function;
    return add_fused(conv, producer->inputs, *producer);
  }

  Rewriter& rewriter_;
  const Graph& source_;
  Graph& graph_;
  const Accepts& accepts_;
  std::map<int, Value> twins_;  // For an 8-bit value of the target, the same in the other type.
};

}  // namespace

Graph fuse_integers(const Graph& graph, const Accepts& accepts) {
  std::optional<Fuser> fuser;
  return Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    if (!fuser) fuser.emplace(rewriter, accepts);
    const Value result = fuser->rewrite(node, inputs);
    return result ? Values{result} : Values{};
  });
}

}  // namespace convlite::passes
