// Layer norm, in the layouts that the other norms give it.
#include "case.hpp"
#include "graph/expr.hpp"
#include "ops/norm.hpp"

namespace convlite::test {
namespace {

Values rows(Maker& make, int64_t length) {
  const Value x = make.input({2, 3, length}, -2, 3);
  const Value scale = make.constant({length});
  const Value bias = make.graph.add_constant(make.random({DType::F32, {length}}, -1, 1));
  return {make.graph.add(ops::LayerNorm{}, {x, scale, bias}), make.graph.add(ops::LayerNorm{0.5F, false}, {x, scale}),
          make.graph.add(ops::LayerNorm{}, {x, {}, make.input({length})})};
}

Values pictures(Maker& make, Memory memory) {
  const build::Expr x(make.graph, make.input({2, 40, 9, 13}, -1, 1, memory));
  return {build::make(ops::LayerNorm{}, {x.merge(2, 4)}).value(),
          build::make(ops::LayerNorm{}, {x.move_axis(1, 3)}).value()};
}

/// A sum of squares would overflow float16 here, and lose the variance to cancellation in float32.
Values far_from_zero(Maker& make) { return {make.graph.add(ops::LayerNorm{}, {make.input({3, 200}, 900, 1000)})}; }

const Family kFamily("norms", [] {
  Cases cases{
      {"row_major_pictures", [](Maker& make) { return pictures(make, Memory::RowMajor); }, 117},
      {"channels_last_pictures", [](Maker& make) { return pictures(make, Memory::ChannelsLast); }, 117},
      {"far_from_zero", far_from_zero, 1000},
  };
  for (const int64_t length : {1, 7, 96, 129, 768, 9001}) {
    cases.push_back({text("rows_of_", length), [=](Maker& make) { return rows(make, length); }, length});
  }
  return cases;
});

}  // namespace
}  // namespace convlite::test
