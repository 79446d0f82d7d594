// The primitives that only the kernel library uses.
#include <cmath>

#include "case.hpp"
#include "core/axes.hpp"
#include "ops/columns.hpp"
#include "ops/relayout.hpp"

namespace convlite::test {
namespace {

using ops::Quantisation;

const ops::Window kLopsided{{3, 2, 1, 1, 0}, {4, 1, 2, 2, 1}};

/// `order` is that of the taps' axes in memory.
Values fold(Maker& make, DType dtype, const Shape& order) {
  const Shape shape{8, 11, 3, 4, 4, 6};
  const Value taps = build::transpose(make.graph, make.input(make.random({dtype, shape.permuted(order)}, 0, 100)),
                                      inverse_order(order));
  const Value start = make.input(make.random({dtype, {8, 11, 9, 7}}, 0, 100));
  return {make.graph.add(ops::Fold{kLopsided, 7, 12}, {taps}),
          make.graph.add(ops::Fold{kLopsided, 9, 7, true}, {taps, start}),
          make.graph.add(ops::Fold{{kLopsided.x, kLopsided.y}, 12, 7},
                         {build::transpose(make.graph, taps, {0, 1, 3, 2, 5, 4})})};
}

Values unfold(Maker& make, DType dtype) {
  Values results;
  for (const ops::Window& window : {kLopsided, ops::Window::square(3, 1, 1), ops::Window::square(5, 2, -1)}) {
    for (const Shape& shape : {Shape{2, 3, 10, 18}, Shape{1, 5, 9, 7}})
      results.push_back(make.graph.add(ops::Unfold{window}, {make.input(make.random({dtype, shape}, 1, 100))}));
  }
  return results;
}

Values deformed_taps(Maker& make) {
  const Value x = make.input({2, 22, 7, 9});
  const Tensor offsets = make.random({make.dtype, {2, 48, 3, 6}}, -3, 3);
  int64_t position = 0;
  for (const double wild : {double(NAN), double(INFINITY), -6e4, 0.0, -1.0}) offsets.set_real(position += 101, wild);
  const Value moves = make.input(offsets);
  return {make.graph.add(ops::DeformedTaps{kLopsided}, {x, moves, make.input({2, 24, 3, 6})}),
          make.graph.add(ops::DeformedTaps{kLopsided}, {x, moves})};
}

Values relayout(Maker& make, const Quantisation& from, const Quantisation& to) {
  Values results;
  const double bound = from.dtype == DType::I32 ? 3e9 : 256;
  for (const Shape& shape : {Shape{2, 70, 3, 5}, Shape{1, 16, 2, 8}}) {
    for (const int64_t block : {0, 4, 64}) {
      for (const bool to_blocks : {true, false}) {
        if (block == 4 && bit_width(from.dtype) == 4) continue;
        const ops::Relayout op{shape, to_blocks, block, block == 0 ? 1 : 2, shape[0] + 1, from, to};
        const Tensor x = make.random({from.storage(), op.stored_shape(!to_blocks, shape[0])},
                                     is_signed_integer(from.storage()) ? -bound / 1.3 : 0, bound);
        results.push_back(make.graph.add(op, {make.input(x, shape[0] == 2 ? Memory::Unaligned : Memory::RowMajor)}));
      }
    }
  }
  return results;
}

Values whole_blocks(Maker& make) {
  Values results;
  for (const auto& [channels, block] : {std::pair<int64_t, int64_t>{8, 4}, {128, 64}, {72, 0}, {8, 0}}) {
    for (const bool to_blocks : {true, false}) {
      const ops::Relayout op{{2, channels, 9, 31}, to_blocks, block, 1, 2, {DType::I8}, {DType::I8}};
      const Tensor x = make.random_bytes({DType::I8, op.stored_shape(!to_blocks, 2)});
      results.push_back(make.graph.add(op, {make.input(x, Memory::Unaligned)}));
    }
  }
  return results;
}

Cases make_cases() {
  Cases cases{{"deformed_taps", deformed_taps, 16}};
  for (const Shape& order : {Shape{0, 1, 2, 3, 4, 5}, Shape{4, 5, 0, 2, 3, 1}, Shape{4, 5, 1, 2, 3, 0}}) {
    cases.push_back(
        {text("fold_along_", order.back()), [=](Maker& make) { return fold(make, make.dtype, order); }, 12});
  }
  for (const DType dtype : {DType::I8, DType::U16, DType::I32, DType::I64, DType::F64}) {
    cases.push_back(
        {text("fold_of_", dtype), [=](Maker& make) { return fold(make, dtype, {0, 1, 2, 3, 4, 5}); }, 1, true});
  }
  for (const DType dtype : {DType::I8, DType::F16, DType::F32, DType::I64})
    cases.push_back({text("unfold_of_", dtype), [=](Maker& make) { return unfold(make, dtype); }, 0, true});
  const std::vector<std::pair<Quantisation, Quantisation>> conversions{{{DType::I8}, {DType::I8}},
                                                                       {{DType::I8, 0.1F}, {DType::I8, 0.6F}},
                                                                       {{DType::U8, 1, 9}, {DType::I8}},
                                                                       {{DType::I8, 1.5F}, {DType::U8, 1, 200}},
                                                                       {{DType::I4}, {DType::I4}},
                                                                       {{DType::I4, 3}, {DType::I4, 2}},
                                                                       {{DType::U4, 0.5F, 8}, {DType::U4, 1, 3}},
                                                                       {{DType::I32}, {DType::I32}},
                                                                       {{DType::I32, 1.1F}, {DType::I32}}};
  for (const auto& conversion : conversions) {
    cases.push_back({text("relayout_", conversion.first.dtype, "_", cases.size()),
                     [=](Maker& make) { return relayout(make, conversion.first, conversion.second); }, 0, true});
  }
  cases.push_back({"relayout_of_whole_blocks", whole_blocks, 0, true});
  return cases;
}

const Family kFamily("library", make_cases);

}  // namespace
}  // namespace convlite::test
