// Attention, as ONNX defines it and as ONNX Runtime fuses it.
#include <cmath>

#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {
namespace {

/// From [batch, sequence, heads·size] to [batch, heads, sequence, size], unless it is that already.
Expr split_heads(Expr x, int64_t heads) {
  if (x.rank() == 4) return x;
  require(heads > 0, "an input of shape ", x.shape(), " needs the number of heads");
  return x.with_rank(3, "input").split(2, {heads, x.size(2) / heads}).move_axis(2, 1);
}

Expr join_heads(Expr x) { return x.move_axis(1, 2).merge(2, 4); }

/// Repeats each key or value head for the query heads that share it.
Expr repeat_heads(Expr x, int64_t heads) {
  if (x.size(1) == heads) return x;
  require(x.size(1) > 0 && heads % x.size(1) == 0, x.size(1), " key heads do not divide ", heads, " query heads");
  const Expr groups = x.unsqueeze(2);
  return groups.expand(groups.shape().with(2, heads / x.size(1))).merge(1, 3);
}

/// A scale of zero stands for the default.
Expr scores_of(Expr query, Expr key, double scale) {
  return matmul(query, repeat_heads(key, query.size(1)).move_axis(2, 3)) *
         (scale != 0 ? scale : 1 / std::sqrt(double(query.size(3))));
}

Expr softmax(Expr scores) { return make(ops::Softmax{3}, {scores}); }

/// How many positions a query may look back and ahead; negative for no limit.
struct Reach {
  int64_t back = -1;
  int64_t ahead = -1;
};

/// What to add to the scores: the mask, and minus infinity for each key that is out of reach. Absent for nothing.
Expr attention_bias(const Operands& in, const Reach& reach, Expr scores) {
  const auto as_bias = [&](Expr allowed) {
    return select(allowed, full(in.graph, {scores.dtype(), {}}, 0), -kInfinity);
  };
  Expr bias;
  const auto add = [&](Expr term) { bias = bias ? bias + term : term; };
  if (const Expr mask = in[3]) {
    const Expr term = mask.dtype() == DType::Bool ? as_bias(mask) : mask.cast(scores.dtype());
    add(term.pad(-1, 0, std::max<int64_t>(scores.size(3) - mask.size(-1), 0), -kInfinity));
  }
  const Expr keys = positions_along(scores, 3);
  Expr queries = positions_along(scores, 2) + double(in[4] ? in[4].size(2) : 0);
  if (in[6]) {
    const Expr lengths = in[6].along(0, 4);
    add(as_bias(less(keys, lengths)));
    queries = queries + lengths - double(scores.size(2));
  }
  if (reach.back >= 0) add(as_bias(at_most(queries - keys, double(reach.back))));
  if (reach.ahead >= 0) add(as_bias(at_most(keys - queries, double(reach.ahead))));
  return bias;
}

Formula attention(NodeSpec& node) {
  const int64_t query_heads = node.integer("q_num_heads", 0);
  const int64_t key_heads = node.integer("kv_num_heads", 0);
  const double scale = node.real("scale", 0);
  const double cap = node.real("softcap", 0);
  const std::optional<DType> softmax_type = node.dtype("softmax_precision");
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode ", stage, " must be from 0 to 3");
  Reach reach{node.integer("left_window_size", -1), node.integer("right_window_size", -1)};
  if (node.flag("is_causal")) reach.ahead = 0;
  return [=](const Operands& in) -> Results {
    const auto after_past = [&](Expr past, Expr x) {
      return past ? build::concat({past, split_heads(x, key_heads)}, 2) : split_heads(x, key_heads);
    };
    const Expr key = after_past(in[4], in[1]);
    const Expr value = after_past(in[5], in[2]);
    const Expr raw = scores_of(split_heads(in[0], query_heads), key, scale);
    const Expr capped = cap > 0 ? (raw / cap).apply(Function::Tanh) * cap : raw;
    const Expr bias = attention_bias(in, reach, raw);
    const Expr masked = bias ? capped + bias.expand(raw.shape()) : capped;
    const Expr weights = softmax(masked.cast(softmax_type.value_or(raw.dtype()))).cast(raw.dtype());
    // A query that may see no key gets zeros. Setting them last leaves the two products and the softmax free to fuse.
    const auto unless_blind = [&](Expr rows) {
      return bias ? select(equal(bias.reduce(Reduction::Max, {bias.axis(-1)}), -kInfinity), 0, rows) : rows;
    };
    const Expr y =
        unless_blind(matmul(weights.cast(value.dtype()), repeat_heads(value, raw.size(1))).cast(raw.dtype()));
    return {in[0].rank() == 3 ? join_heads(y) : y, key, value,
            stage == 3 ? unless_blind(weights) : std::array{raw, capped, masked}[stage]};
  };
}

/// What ONNX Runtime's two operators share. A key mask is [batch, keys], and zero where a key is padding.
struct FusedAttention {
  explicit FusedAttention(NodeSpec& node)
      : heads(node.integer("num_heads")),
        scale(node.real("scale", 0)),
        masked_score(node.real("mask_filter_value", -10000)) {
    node.only("unidirectional", 0);
  }

  Expr operator()(Expr query, Expr key, Expr value, Expr key_mask, Expr bias) const {
    if (key_mask && key_mask.rank() != 2) fail(ErrorCode::Unsupported, "only a mask of [batch, keys] is supported");
    Expr scores = scores_of(split_heads(query, heads), split_heads(key, heads), scale);
    if (bias) scores = scores + bias;
    if (key_mask) scores = scores + equal(key_mask.unsqueeze(1).unsqueeze(1), 0).cast(scores.dtype()) * masked_score;
    return join_heads(matmul(softmax(scores), split_heads(value, heads)));
  }

  int64_t heads;
  double scale;
  double masked_score;
};

Formula packed_attention(NodeSpec& node) {
  const Integers listed = node.integers("qkv_hidden_sizes");
  require(listed.empty() || listed.size() == 3, "qkv_hidden_sizes must have 3 entries");
  return [=, attend = FusedAttention(node)](const Operands& in) {
    if (in[4]) fail(ErrorCode::Unsupported, "a past state is not supported");
    const Expr packed = in[2] ? matmul(in[0], in[1]) + in[2] : matmul(in[0], in[1]);
    const Integers sizes = listed.empty() ? Integers(3, packed.size(2) / 3) : listed;
    const Expr query = packed.slice(2, 0, sizes[0]);
    const Expr key = packed.slice(2, sizes[0], sizes[1]);
    return attend(query, key, packed.slice(2, sizes[0] + sizes[1], sizes[2]), in[3], in[5]);
  };
}

Formula multi_head_attention(NodeSpec& node) {
  return [attend = FusedAttention(node)](const Operands& in) {
    if (!in[1] || !in[2]) fail(ErrorCode::Unsupported, "packed queries, keys and values are not supported");
    std::array parts{in[0], in[1], in[2]};
    int64_t start = 0;
    for (Expr& part : parts) {
      if (!in[3] || part.rank() != 3) continue;
      part = part + in[3].slice(0, start, part.size(2));
      start += part.size(2);
    }
    return attend(parts[0], parts[1], parts[2], in[4], in[5]);
  };
}

Formula rotary_embedding(NodeSpec& node) {
  const int64_t heads = node.integer("num_heads", 0);
  const int64_t rotated_size = bounded(node.integer("rotary_embedding_dim", 0));
  const bool interleaved = node.flag("interleaved");
  return [=](const Operands& in) {
    const Expr x = split_heads(in[0], heads);
    const int64_t half = (rotated_size > 0 ? rotated_size : x.size(3)) / 2;
    const auto table = [&](Expr cache) { return (in[3] ? cache.take(0, in[3]) : cache).unsqueeze(1); };
    const Expr cos = table(in[1]);
    const Expr sin = table(in[2]);
    const Expr real = x.slice(3, 0, half, interleaved ? 2 : 1);
    const Expr imaginary = x.slice(3, interleaved ? 1 : half, half, interleaved ? 2 : 1);
    const Expr rotated =
        build::stack({cos * real - sin * imaginary, sin * real + cos * imaginary}, interleaved ? 4 : 3);
    const Expr y = build::concat({rotated.merge(3, 5), x.slice(3, 2 * half, x.size(3) - 2 * half)}, 3);
    return in[0].rank() == 3 ? join_heads(y) : y;
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"Attention", 7, attention},
    {"RotaryEmbedding", 4, rotary_embedding},
    {"com.microsoft.Attention", 6, packed_attention},
    {"com.microsoft.MultiHeadAttention", 6, multi_head_attention},
});

}  // namespace

Rows attention_rows() { return kRows; }

}  // namespace convlite::onnx
