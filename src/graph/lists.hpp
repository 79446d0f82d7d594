// Lists of values, for ONNX's sequences. They exist only while a graph is built: a list is an empty constant that
// remembers its elements, so branches and loops hand it on as they do any value, and no device sees it.
#pragma once

#include "graph/graph.hpp"

namespace convlite {

Value make_list(Graph& graph, Values elements);
/// Null unless `value` is a list. The elements last as long as the graph.
const Values* list_elements(const Graph& graph, Value value);

}  // namespace convlite
