#include "formats/onnx/operators.hpp"

#include "formats/onnx/custom.hpp"
#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {
namespace {

constexpr std::array kFamilies{elementwise_rows, reduction_rows, generator_rows, layout_rows,    indexing_rows,
                               convolution_rows, pool_rows,      resize_rows,    product_rows,   norm_rows,
                               einsum_rows,      attention_rows, recurrent_rows, detection_rows, sampling_rows,
                               quantised_rows,   fourier_rows,   withdrawn_rows};

const Row& find_row(std::string_view name) {
  for (const auto family : kFamilies) {
    for (const Row& row : family()) {
      if (row.name == name) return row;
    }
  }
  if (name.starts_with("com.microsoft.nchwc."))
    fail(ErrorCode::Unsupported, "ONNX Runtime laid this out for one processor; save at ORT_ENABLE_EXTENDED instead");
  fail(ErrorCode::Unsupported, "this operator is not supported");
}

}  // namespace

Formula formula_of(std::string_view name, NodeSpec& node) {
  const Row& row = find_row(name);
  const auto* importer = std::get_if<Row::Importer>(&row.definition);
  return importer != nullptr ? (*importer)(node) : std::get<Row::Plain>(row.definition);
}

Lowering import_node(std::string_view name, NodeSpec& node) {
  const Row& row = find_row(name);
  require(node.input_count <= row.most_inputs, "it has ", node.input_count, " inputs, but takes at most ",
          row.most_inputs);
  Formula formula = formula_of(name, node);
  node.refuse_unread();
  return to_lowering(std::move(formula));
}

Lowering make_lowering(std::string_view name, const Attributes& attributes, int input_count, int output_count) {
  if (Lowering custom = custom_lowering(name, attributes, output_count)) return custom;
  NodeSpec node(attributes, kNewestOpset, input_count, output_count);
  return import_node(name, node);
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto family : kFamilies) {
    for (const Row& row : family()) names.emplace_back(row.name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace convlite::onnx
