#include "graph/lists.hpp"

namespace convlite {
namespace {

/// As the deleter of a tensor's owner, which is where a tensor has room for something of a known type.
struct Listing {
  Values elements;
  void operator()(const void* /*nothing*/) const {}
};

}  // namespace

Value make_list(Graph& graph, Values elements) {
  alignas(16) static char nothing = 0;
  const std::shared_ptr<void> owner(&nothing, Listing{std::move(elements)});
  return graph.add_constant({Layout::row_major({DType::U8, {0}}), &nothing, owner});
}

const Values* list_elements(const Graph& graph, Value value) {
  const Tensor* constant = graph.constant(value);
  const Listing* listing = constant != nullptr ? std::get_deleter<Listing>(constant->owner) : nullptr;
  return listing != nullptr ? &listing->elements : nullptr;
}

}  // namespace convlite
