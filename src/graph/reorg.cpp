#include "graph/reorg.hpp"

#include "graph/build.hpp"

namespace convlite::build {

Value reorg(Graph& graph, Value x, int64_t stride) {
  const Shape shape = graph.shape(x);
  require(shape.rank() == 4, "input ", shape, " must have 4 axes");
  require(stride > 0 && shape[2] % stride == 0 && shape[3] % stride == 0 && shape[1] % stride == 0 &&
              shape[1] / stride % stride == 0,
          "stride ", stride, " must divide the height and width of ", shape, ", and its square the channels");
  x = reshape(graph, x, {shape[0], shape[1] / stride / stride, shape[2], stride, shape[3], stride});
  x = transpose(graph, x, {0, 3, 5, 1, 2, 4});
  return reshape(graph, x, {shape[0], shape[1] * stride * stride, shape[2] / stride, shape[3] / stride});
}

}  // namespace convlite::build
