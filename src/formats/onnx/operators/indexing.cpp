// The gathers and scatters.
#include "ops/indexing.hpp"

#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {
namespace {

/// As int64. Constant indices are checked against an axis of `size`.
Expr checked_indices(Expr indices, int64_t size) {
  require(!is_float(indices.dtype()), "indices are ", indices.dtype(), ", not integers");
  if (indices.constant() != nullptr && indices.count() <= build::kMostTableEntries) {
    for (const int64_t index : indices.integers()) {
      require(index >= -size && index < size, "index ", index, " is outside an axis of size ", size);
    }
  }
  return indices.cast(DType::I64);
}

/// The row-major positions in `space` of the index tuples on the last axis. A tuple outside it gives a position
/// outside.
Expr flat_positions(Expr tuples, const Shape& space) {
  if (space.rank() == 0)
    return build::iota(tuples.graph(), 1).reshape({}).expand(tuples.shape().sub(0, tuples.axis(-1)));
  if (space.rank() == 1) return checked_indices(tuples.at(-1, 0), space[0]);
  Expr flat;
  Expr inside;
  for (int axis = 0; axis < space.rank(); ++axis) {
    const auto size = double(space[axis]);
    Expr index = checked_indices(tuples.at(-1, axis), space[axis]);
    index = select(less(index, 0), index + size, index);
    const Expr valid = both(at_most(0, index), less(index, size));
    flat = flat ? flat * size + index : index;
    inside = inside ? both(inside, valid) : valid;
  }
  return select(inside, flat, double(space.count()));
}

/// The number of axes that each index tuple covers, after `batch` leading ones.
int tuple_length(Expr data, Expr tuples, int batch) {
  require(tuples.size(-1) <= data.rank() - batch, "indices ", tuples.shape(), " name more axes than data ",
          data.shape(), " has");
  return int(tuples.size(-1));
}

Formula gather(NodeSpec& node) {
  return [axis = node.integer("axis", 0)](const Operands& in) { return in[0].take(axis, in[1]); };
}

Formula gather_elements(NodeSpec& node) {
  return [number = node.integer("axis", 0)](const Operands& in) {
    Expr data = in[0];
    const int axis = data.axis(number);
    const Expr indices = checked_indices(in[1].with_rank(data.rank(), "indices"), data.size(axis));
    for (int other = 0; other < data.rank(); ++other) {
      if (other != axis) data = data.slice(other, 0, indices.size(other));
    }
    return make(ops::Gather{axis}, {data, indices});
  };
}

Formula gather_nd(NodeSpec& node) {
  return [batch_axes = node.integer("batch_dims", 0)](const Operands& in) {
    const Shape& shape = in[0].shape();
    require(batch_axes >= 0 && batch_axes < std::min(shape.rank(), in[1].rank()), "batch_dims ", batch_axes,
            " is out of range");
    const int batch = int(batch_axes);
    const int end = batch + tuple_length(in[0], in[1], batch);
    const Expr positions = flat_positions(in[1], shape.sub(batch, end));
    const Expr data = in[0].merge(end, shape.rank()).merge(batch, end).merge(0, batch);
    const Expr rows = positions.merge(batch, positions.rank()).merge(0, batch).unsqueeze(2);
    const Expr y = make(ops::Gather{1}, {data, rows.expand(data.shape().with(1, rows.size(1)))});
    return y.split(2, shape.sub(end, shape.rank())).merge(0, 2).split(0, positions.shape());
  };
}

/// A scatter along one axis, with the node's reduction.
using Scattering = std::function<Expr(int axis, Expr data, Expr indices, Expr updates)>;

Scattering import_scattering(NodeSpec& node) {
  using Kind = ops::Scatter::Kind;
  constexpr int kMean = 5;
  const int reduction = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  return [=](int axis, Expr data, Expr indices, Expr updates) {
    if (reduction != kMean) return make(ops::Scatter{Kind(reduction), axis}, {data, indices, updates});
    if (!is_float(data.dtype())) fail(ErrorCode::Unsupported, "the mean of integers is not supported");
    const Op sum = ops::Scatter{Kind::Add, axis};
    const Expr start = data.widened();
    const Expr terms = updates.widened();
    return (make(sum, {start, indices, terms}) / make(sum, {start.filled(1), indices, terms.filled(1)}))
        .cast(data.dtype());
  };
}

/// Indices may be shorter than the data on the other axes, whose remainder then passes through.
Expr scatter_into(const Scattering& scatter, int along, Expr data, Expr indices, Expr updates) {
  for (int axis = 0; axis < data.rank(); ++axis) {
    const int64_t covered = indices.size(axis);
    if (axis == along || covered == data.size(axis)) continue;
    const Expr part = scatter_into(scatter, along, data.slice(axis, 0, covered), indices, updates);
    return build::concat({part, data.slice(axis, covered, data.size(axis) - covered)}, axis);
  }
  return scatter(along, data, indices, updates);
}

Formula scatter_elements(NodeSpec& node) {
  return [scatter = import_scattering(node), axis = node.integer("axis", 0)](const Operands& in) {
    const Expr indices = checked_indices(in[1].with_rank(in[0].rank(), "indices"), in[0].size(axis));
    return scatter_into(scatter, in[0].axis(axis), in[0], indices, in[2]);
  };
}

Formula scatter_nd(NodeSpec& node) {
  return [scatter = import_scattering(node)](const Operands& in) {
    const Shape& shape = in[0].shape();
    const int end = tuple_length(in[0], in[1], 0);
    const Expr data = in[0].merge(end, shape.rank()).merge(0, end);
    const Expr rows = flat_positions(in[1], shape.sub(0, end)).along(0, 2);
    const Shape updates{rows.size(0), data.size(1)};
    return scatter(0, data, rows.expand(updates), in[2].reshape(updates)).reshape(shape);
  };
}

Formula reverse_sequence(NodeSpec& node) {
  const int64_t batch_axis = node.integer("batch_axis", 1);
  const int64_t time_axis = node.integer("time_axis", 0);
  return [=](const Operands& in) {
    const Shape axes = in[0].axes(std::array{batch_axis, time_axis});
    return reversed_sequences(in[0], in[1].along(int(axes[0]), in[0].rank()), int(axes[1]));
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"Gather", 2, gather},
    {"GatherElements", 2, gather_elements},
    {"GatherND", 2, gather_nd},
    {"ReverseSequence", 2, reverse_sequence},
    {"Scatter", 3, scatter_elements},
    {"ScatterElements", 3, scatter_elements},
    {"ScatterND", 3, scatter_nd},
});

}  // namespace

Expr reversed_sequences(Expr x, Expr lengths, int time_axis) {
  const Expr time = positions_along(x, time_axis);
  lengths = lengths.cast(DType::I64);
  return make(ops::Gather{time_axis}, {x, select(less(time, lengths), lengths - 1 - time, time).expand(x.shape())});
}

Rows indexing_rows() { return kRows; }

}  // namespace convlite::onnx
