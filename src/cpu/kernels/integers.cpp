// Arithmetic and casts in the types of indices and masks, and casts to bytes, staged as int64.
#include <cmath>

#include "cpu/kernels.hpp"
#include "cpu/kernels/blocks.hpp"
#include "ops/quantisation.hpp"

namespace convlite::cpu {
namespace {

using Kind = ops::Binary::Kind;
using Integers = std::array<int64_t, Staged::kCapacity>;

constexpr int64_t kCycles = 48;

bool is_index_type(DType dtype) { return dtype == DType::Bool || dtype == DType::I32 || dtype == DType::I64; }

/// Calls `body(element, position)` in row-major order.
template <class Body>
void for_each_element(const Block& block, Extent extent, Body body) {
  const auto loop = [&]<class T>(T) {
    for (int64_t row = 0, i = 0; row < extent.rows; ++row) {
      T* element = block.row<T>(row);
      for (int64_t left = extent.columns, step = block.step; left > 0; --left, element += step) body(*element, i++);
    }
  };
  if (ops::is_byte(block.dtype)) return loop(int8_t{});  // These are only written.
  block.dtype == DType::Bool ? loop(uint8_t{}) : block.dtype == DType::I32 ? loop(int32_t{}) : loop(int64_t{});
}

void read(const Block& block, Extent extent, Integers& values) {
  for_each_element(block, extent,
                   [&](auto element, int64_t i) { values[i] = sizeof element == 1 ? element != 0 : element; });
}

void write(const Integers& values, const Block& block, Extent extent) {
  for_each_element(block, extent, [&]<class T>(T& element, int64_t i) {
    element = std::is_same_v<T, uint8_t> ? values[i] != 0 : T(values[i]);
  });
}

[[gnu::always_inline]] inline int64_t apply(Kind kind, int64_t a, int64_t b) {
  const bool divides = b != 0 && b != -1;
  switch (kind) {
    case Kind::Add:
      return int64_t(uint64_t(a) + uint64_t(b));
    case Kind::Sub:
      return int64_t(uint64_t(a) - uint64_t(b));
    case Kind::Mul:
      return int64_t(uint64_t(a) * uint64_t(b));
    case Kind::Div:
      return divides ? a / b : int64_t(uint64_t(a) * uint64_t(b));
    case Kind::Mod:
      return divides ? a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0) : 0;
    case Kind::Min:
      return std::min(a, b);
    case Kind::Max:
      return std::max(a, b);
    case Kind::And:
      return a & b;
    case Kind::Or:
      return a | b;
    case Kind::Xor:
      return a ^ b;
    default:
      return (kind != Kind::Less && a == b) || (kind != Kind::Equal && a < b) ? 1 : 0;
  }
}

/// With the kind a constant, so that no element waits for a choice between them.
template <Kind kKind>
void apply_all(Integers& a, const Integers& b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) a[i] = apply(kKind, a[i], b[i]);
}

template <size_t... kKinds>
auto loop_for(Kind kind, std::index_sequence<kKinds...> /*all*/) {
  return std::array{apply_all<Kind(kKinds)>...}[size_t(kind)];
}

bool accepts_binary(const Problem& problem) {
  constexpr std::array kRare{Kind::Pow, Kind::FMod, Kind::PRelu, Kind::ShiftLeft, Kind::ShiftRight};
  const auto* op = problem.op.as<ops::Binary>();
  return op != nullptr && is_index_type(problem.input(0).dtype) && std::ranges::count(kRare, op->kind) == 0;
}

Launch prepare_binary(const Problem& problem, Workshop& workshop) {
  const auto loop =
      loop_for(problem.op.as<ops::Binary>()->kind, std::make_index_sequence<size_t(Kind::LessOrEqual) + 1>());
  return launch_blocks(problem, workshop, kCycles,
                       [loop](const Routines&, const BlockLoop::Blocks& blocks, Extent extent) {
                         Integers values;
                         Integers others;
                         read(blocks[1], extent, values);
                         read(blocks[2], extent, others);
                         loop(values, others, extent.rows * extent.columns);
                         write(values, blocks[0], extent);
                       });
}

int64_t truncated(float x, DType to) {
  if (to == DType::Bool) return x != 0 ? 1 : 0;
  if (ops::is_byte(to)) {
    const float lowest = to == DType::I8 ? -128 : 0;
    return std::isnan(x) ? 0 : int32_t(std::clamp(x, lowest, lowest + 255));
  }
  const int64_t largest = to == DType::I32 ? std::numeric_limits<int32_t>::max() : std::numeric_limits<int64_t>::max();
  return std::isnan(x) ? 0 : x >= float(largest) ? largest : int64_t(std::max(x, -float(largest)));
}

void cast_block(const Routines& simd, const BlockLoop::Blocks& blocks, Extent extent) {
  Integers values;
  if (blocks[1].dtype == DType::F32) {
    Staged staged;
    const Source in = staged.read(simd, blocks[1], extent);
    for (int64_t row = 0, i = 0; row < extent.rows; ++row) {
      for (int64_t column = 0; column < extent.columns; ++column)
        values[i++] = truncated(*in.from(row, column).data, blocks[0].dtype);
    }
  } else {
    read(blocks[1], extent, values);
  }
  write(values, blocks[0], extent);
}

}  // namespace

const Kernel kIntegerBinaryKernel{"integer binary", accepts_binary, nullptr, prepare_binary};

const Kernel kIntegerCastKernel{
    .name = "integer cast",
    .accepts =
        [](const Problem& problem) {
          const Operand& x = problem.input(0);
          const DType to = problem.output().dtype;
          return problem.op.as<ops::Copy>() != nullptr && (is_index_type(to) || ops::is_byte(to)) &&
                 (is_f32(x) || is_index_type(x.dtype));
        },
    .format = nullptr,
    .prepare = [](const Problem& problem,
                  Workshop& workshop) { return launch_blocks(problem, workshop, kCycles, cast_block); },
};

}  // namespace convlite::cpu
