// Einsum, as a chain of batched matrix products from left to right.
#include <cctype>

#include "core/split.hpp"
#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {
namespace {

/// One character an axis. Those under an ellipsis are digits, counted from its end so that they align as in NumPy.
using Labels = std::string;

struct Labelled {
  Expr tensor;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels filtered(Labels labels, const Labels& others, bool keep_shared) {
  std::erase_if(labels, [&](char label) { return has(others, label) != keep_shared; });
  return labels;
}

Labels spelled_out(Labels term, int ellipsis_axes) {
  const size_t position = term.find(kEllipsis);
  if (position != Labels::npos) term.erase(position, kEllipsis.size());
  require(std::ranges::all_of(term, [](unsigned char label) { return std::isalpha(label) != 0; }), "the term \"", term,
          "\" is malformed");
  for (int i = 0; position != Labels::npos && i < ellipsis_axes; ++i) term.insert(position, 1, char('0' + i));
  return term;
}

Expr arranged(const Labelled& x, const Labels& order) {
  Shape axes;
  for (const char label : order) axes.push_back(int64_t(x.labels.find(label)));
  return x.tensor.transpose(axes);
}

/// A label that is repeated takes the diagonal.
Labelled label_operand(Expr x, const std::string& term) {
  Labels labels = spelled_out(term, x.rank() - int(term.size() - kEllipsis.size()));
  require(int(labels.size()) == x.rank(), "the term \"", term, "\" does not fit ", x.shape());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const int first = int(labels.find(labels[axis]));
    if (first == axis) continue;
    const int64_t size = x.size(axis);
    require(x.size(first) == size, "the term \"", term, "\" repeats a label on axes of different sizes");
    x = x.move_axis(axis, first + 1).merge(first, first + 2).slice(first, 0, size, size + 1);
    labels.erase(axis, 1);
  }
  return {x, labels};
}

Labelled summed_to(Labelled x, const Labels& kept) {
  for (int axis = x.tensor.rank() - 1; axis >= 0; --axis) {
    if (has(kept, x.labels[axis])) continue;
    x.tensor = x.tensor.reduce(Reduction::Sum, {axis}).split(axis, {});
    x.labels.erase(axis, 1);
  }
  return x;
}

Labelled contract(Labelled a, Labelled b, const Labels& kept) {
  a = summed_to(a, kept + b.labels);
  b = summed_to(b, kept + a.labels);
  const Labels shared = filtered(a.labels, b.labels, true);
  const Labels batch = filtered(shared, kept, true);
  const Labels inner = filtered(shared, kept, false);
  const Labels rows = filtered(a.labels, shared, false);
  const Labels columns = filtered(b.labels, shared, false);
  const int first = int(batch.size());
  const int last = first + int(inner.size());
  const auto as_matrices = [&](Expr x, Expr other) {
    const Shape summed = broadcast(x.shape().sub(first, last), other.shape().sub(first, last));
    Shape shape = x.shape();
    std::ranges::copy(summed, shape.begin() + first);
    return x.expand(shape).merge(last, x.rank()).merge(first, last);
  };
  const Expr left = arranged(a, batch + inner + rows);
  const Expr right = arranged(b, batch + inner + columns);
  const Expr transposed = as_matrices(left, right).move_axis(-1, -2);
  const Expr y = inner.empty() ? transposed * as_matrices(right, left) : matmul(transposed, as_matrices(right, left));
  return {y.split(-1, right.shape().sub(last, right.rank())).split(first, left.shape().sub(last, left.rank())),
          batch + rows + columns};
}

/// Without an arrow, the output has the ellipsis and then the labels that appear once, in order.
Labels implicit_output(const std::string& terms) {
  Labels output;
  for (const char label : terms) {
    if (label != ',' && label != '.' && std::ranges::count(terms, label) == 1) output += label;
  }
  std::ranges::sort(output);
  return text(kEllipsis, output);
}

Formula einsum(NodeSpec& node) {
  std::string equation = node.string("equation");
  std::erase(equation, ' ');
  require(equation.size() <= 1024, "the equation is longer than 1024 characters");
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  const Labels result = arrow != std::string::npos ? equation.substr(arrow + 2) : implicit_output(left);
  const std::vector<std::string_view> pieces = split(left, ',');
  const std::vector<std::string> terms(pieces.begin(), pieces.end());
  require(int(terms.size()) == node.input_count, "\"", equation, "\" has ", terms.size(), " terms for ",
          node.input_count, " inputs");
  return [=](const Operands& in) {
    std::vector<Labelled> operands;
    Labels later;
    for (size_t i = 0; i < terms.size(); ++i)
      later += operands.emplace_back(label_operand(in[int(i)], terms[i])).labels;
    const Labels output = spelled_out(result, int(filtered("01234567", later, true).size()));
    require(filtered(output, later, false).empty(), "the output of \"", equation, "\" has a label that no input has");
    Labelled y = operands[0];
    for (size_t i = 0; i < operands.size(); ++i) {
      later.erase(0, operands[i].labels.size());
      if (i > 0) y = contract(y, operands[i], output + later);
    }
    return arranged(summed_to(y, output), output);
  };
}

constexpr auto kRows = std::to_array<Row>({{"Einsum", kAnyCount, einsum}});

}  // namespace

Rows einsum_rows() { return kRows; }

}  // namespace convlite::onnx
