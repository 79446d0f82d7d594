#include <cmath>

#include "case.hpp"

namespace convlite::test {
namespace {

using Function = ops::Function::Kind;
using Operation = ops::Binary::Kind;

const std::vector<DType> kIntegerTypes{DType::U8,  DType::I8,  DType::U16, DType::I16,
                                       DType::U32, DType::I32, DType::U64, DType::I64};

Value reals(Maker& make, DType dtype, const std::vector<double>& values) {
  return make.input(Tensor::from_reals({dtype, {int64_t(values.size())}}, values));
}

Value integers(Maker& make, DType dtype, const std::vector<int64_t>& values) {
  return make.input(Tensor::from_integers({dtype, {int64_t(values.size())}}, values));
}

/// Every element of `a` against every element of `b`.
Value pairwise(Maker& make, Operation kind, Value a, Value b) {
  return build::binary(make.graph, kind, build::reshape(make.graph, a, {make.graph.shape(a)[0], 1}), b);
}

ops::Function function_of(int number) {
  const auto kind = Function(number);
  return kind == Function::Clip ? ops::Function{kind, -0.5F, 2} : ops::Function{kind, 0.25F, 0.5F};
}

void add_unary(Cases& cases) {
  for (int number = int(Function::Relu); number <= int(Function::Sign); ++number) {
    const auto build = [=](Maker& make) -> Values {
      const auto apply = [&](Value x) { return build::unary(make.graph, function_of(number), x); };
      return {apply(make.input({3, 67}, -6, 6)), apply(make.input({33}, -0.9, 0.9, Memory::Unaligned)),
              apply(reals(make, make.dtype, {0, -0.0, 0.5, 1.5, 2.5, -1, NAN, INFINITY, -INFINITY})),
              apply(reals(make, make.dtype, {1, 30, -30, 100, -100, 6e4, -6e4}))};
    };
    cases.push_back({text("function_", number), build, 4});
  }
  cases.push_back({"functions_of_float64",
                   [](Maker& make) {
                     const Value x =
                         reals(make, DType::F64, {-800, -2.5, -0.3, 0, 0.7, 1.5, 40, NAN, INFINITY, -INFINITY});
                     Values results;
                     for (int number = int(Function::Relu); number <= int(Function::Sign); ++number) {
                       results.push_back(build::unary(make.graph, function_of(number), x));
                     }
                     return results;
                   },
                   1, true});
  cases.push_back({"functions_of_integers",
                   [](Maker& make) {
                     Values results;
                     for (const DType dtype : kIntegerTypes) {
                       const Value x = integers(make, dtype, {0, 1, -1, 77, -128, INT32_MIN, INT64_MIN, INT64_MAX});
                       for (const Function kind : {Function::Neg, Function::Abs, Function::Sign})
                         results.push_back(build::unary(make.graph, {kind}, x));
                     }
                     return results;
                   },
                   0, true});
}

void add_binary(Cases& cases) {
  for (int number = 0; number <= int(Operation::LessOrEqual); ++number) {
    const auto kind = Operation(number);
    cases.push_back({text("integer_operation_", number),
                     [=](Maker& make) {
                       Values results;
                       for (const DType dtype : kIntegerTypes) {
                         const Value x =
                             integers(make, dtype, {0, 1, -1, 2, -3, 7, 63, 64, -128, INT32_MIN, INT64_MIN, INT64_MAX});
                         results.push_back(pairwise(make, kind, x, x));
                       }
                       const Value truths = integers(make, DType::Bool, {0, 1});
                       if (kind >= Operation::And && kind <= Operation::Xor)
                         results.push_back(pairwise(make, kind, truths, truths));
                       return results;
                     },
                     0, true});
    if (kind >= Operation::And && kind < Operation::Equal) continue;
    cases.push_back({text("operation_", number),
                     [=](Maker& make) -> Values {
                       const std::vector<double> awkward{0, 1, -1, 2, -2.5, 3, NAN, INFINITY, -INFINITY};
                       const Value special = reals(make, make.dtype, awkward);
                       const Value wide = reals(make, DType::F64, awkward);
                       return {
                           build::binary(make.graph, kind, make.input({5, 41}, 0.25, 3), make.input({5, 41}, -3, 3)),
                           pairwise(make, kind, special, special), pairwise(make, kind, wide, wide)};
                     },
                     4});
  }
}

void add_broadcasts(Cases& cases) {
  const auto add = [&](const std::string& name, const Shape& a, const Shape& b, Memory memory) {
    cases.push_back({"broadcast_" + name,
                     [=](Maker& make) -> Values {
                       const Value x = make.input(a, -1, 1, memory);
                       const Value y = build::binary(make.graph, Operation::Sub, make.input(b),
                                                     build::binary(make.graph, Operation::Mul, x, make.constant(b)));
                       return {memory == Memory::ChannelsLast ? build::transpose(make.graph, y, {0, 2, 3, 1}) : y};
                     },
                     4});
  };
  add("no_axes", {}, {}, Memory::RowMajor);
  add("scalar", {1031}, {}, Memory::RowMajor);
  add("unaligned", {1031}, {1031}, Memory::Unaligned);
  add("planes", {2, 5, 8, 8}, {5, 1, 1}, Memory::RowMajor);
  add("odd_planes", {2, 5, 13, 13}, {2, 5, 1, 1}, Memory::RowMajor);
  add("pixels", {2, 24, 5, 7}, {24, 1, 1}, Memory::ChannelsLast);
  add("odd_pixels", {2, 19, 5, 7}, {2, 1, 5, 7}, Memory::ChannelsLast);
  add("mixed_layouts", {2, 19, 5, 7}, {2, 19, 5, 7}, Memory::ChannelsLast);
  add("eight_axes", {2, 1, 3, 1, 2, 1, 3, 1}, {2, 1, 2, 1, 3, 1, 2}, Memory::RowMajor);
  add("large", {3, 7, 128, 129}, {7, 1, 129}, Memory::RowMajor);
}

void add_copies(Cases& cases) {
  const auto add = [&](const std::string& name, const Shape& shape, const Shape& order,
                       Memory memory = Memory::RowMajor) {
    cases.push_back(
        {"transpose_" + name,
         [=](Maker& make) -> Values {
           const auto moved = [&](DType from, DType to) {
             const Value x = make.input(make.random({from, shape}, 0, 250), memory);
             return build::cast(make.graph, build::transpose(make.graph, x, order), to);
           };
           if (make.dtype != DType::F32)
             return {moved(make.dtype, make.dtype), moved(DType::F32, make.dtype), moved(make.dtype, DType::F32)};
           return {moved(DType::F32, DType::F32), moved(DType::U8, DType::U8),   moved(DType::I64, DType::I64),
                   moved(DType::U8, DType::F32),  moved(DType::F32, DType::F16), moved(DType::BF16, DType::F32)};
         },
         0});
  };
  for (const int64_t channels : {3, 8, 9, 64, 77}) {
    add(text(channels, "_channels_last"), {2, channels, 9, 15}, {0, 2, 3, 1});
    add(text(channels, "_channels_first"), {2, 8, 16, channels}, {0, 3, 1, 2});
  }
  add("nothing", {1027}, {0});
  add("unaligned", {65, 33}, {1, 0}, Memory::Unaligned);
  add("rows", {5, 7, 16}, {1, 0, 2});
  add("reversal", {10, 3, 2, 5, 11}, {4, 3, 2, 1, 0});

  cases.push_back({"slices",
                   [](Maker& make) -> Values {
                     Graph& graph = make.graph;
                     const Value x = make.input({3, 20, 48});
                     return {build::slice(graph, x, 2, 8, 21),
                             build::slice(graph, x, 2, 3, 32),
                             build::slice(graph, x, 2, 47, 16, -3),
                             build::slice(graph, x, 1, 19, 20, -1),
                             build::pad(graph, x, 2, 8, 3, 0.5),
                             build::transpose(graph, build::slice(graph, x, 1, 18, 10, -2), {0, 2, 1})};
                   },
                   0});

  std::vector<DType> types = kIntegerTypes;
  types.insert(types.end(), {DType::Bool, DType::F16, DType::BF16, DType::F32, DType::F64});
  std::vector<DType> sources = types;
  sources.insert(sources.end(), {DType::U4, DType::I4});
  for (const DType from : sources) {
    cases.push_back({text("cast_from_", from),
                     [=](Maker& make) {
                       const Value x =
                           is_float(from)
                               ? reals(make, from,
                                       {0, 0.75, -1.5, 127.5, 256, -129, 2049, 65520, 3e9, -3e9, 1e19, 1e30, 1e-7, NAN,
                                        INFINITY, -INFINITY})
                               : integers(make, from, {0, 1, -1, 7, 200, -129, 2049, 70000, INT32_MIN, INT64_MAX});
                       Values results;
                       for (const DType to : types) results.push_back(build::cast(make.graph, x, to));
                       return results;
                     },
                     0, true});
  }
}

Values select(Maker& make) {
  Values results;
  for (const DType dtype : {make.dtype, DType::U8, DType::I64}) {
    for (const Shape& shape : {Shape{4, 48}, Shape{3, 37}}) {
      const Value condition = build::cast(make.graph, make.input(make.random({DType::U8, shape}, 0, 2)), DType::Bool);
      const Value otherwise = build::expand(make.graph, build::scalar(make.graph, dtype, 101), shape);
      results.push_back(
          make.graph.add(ops::Select{}, {condition, make.input(make.random({dtype, shape}, 0, 100)), otherwise}));
    }
  }
  return results;
}

Cases make_cases() {
  Cases cases{{"select", select, 0}};
  add_unary(cases);
  add_binary(cases);
  add_broadcasts(cases);
  add_copies(cases);
  return cases;
}

const Family kFamily("elementwise", make_cases);

}  // namespace
}  // namespace convlite::test
