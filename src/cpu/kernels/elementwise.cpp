// Copies, casts and the element-wise operators, for any strides.
#include <cstring>

#include "cpu/kernels.hpp"
#include "cpu/kernels/blocks.hpp"

namespace convlite::cpu {
namespace {

using Blocks = BlockLoop::Blocks;
using Kind = ops::Binary::Kind;

// Rough cycles for 16 elements.
constexpr int64_t kLight = 4;
constexpr int64_t kHeavy = 10;

void copy_block(const Routines& simd, const Blocks& blocks, Extent extent) {
  const Block& to = blocks[0];
  const Block& from = blocks[1];
  if (byte_size(to.dtype) == sizeof(float) && to.step == 1) {
    return simd.copy({from.row<const float>(0), from.pitch}, from.step, {to.row<float>(0), to.pitch}, extent);
  }
  if (byte_size(to.dtype) == 1 && to.step == 1) {
    return simd.bytes.copy({from.row<const uint8_t>(0), from.pitch}, from.step, {to.row<uint8_t>(0), to.pitch}, extent);
  }
  with_bits(to.dtype, [&]<class T>(T) {
    const int64_t run = from.step == 1 && to.step == 1 ? extent.columns : 0;
    for (int64_t row = 0; row < extent.rows; ++row) {
      const T* in = from.row<const T>(row);
      T* out = to.row<T>(row);
      if (run > 0) std::memcpy(out, in, run * sizeof(T));
      for (int64_t column = run; column < extent.columns; ++column)
        std::memcpy(out + column * to.step, in + column * from.step, sizeof(T));
    }
  });
}

/// Nothing is staged, so a large transposition can take runs that are long enough for memory to serve quickly.
Launch prepare_copy(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kLarge = int64_t{1} << 20;
  const auto body = [streams = streams_output(problem, workshop)](const Routines& simd, const Blocks& blocks,
                                                                  Extent extent) {
    const Block& to = blocks[0];
    const Block& from = blocks[1];
    if (!streams || to.step != 1 || from.pitch != 1 || from.step < simd.lanes || extent.columns < simd.lanes)
      return copy_block(simd, blocks, extent);
    simd.transpose(from.row<const float>(0), from.step, {to.row<float>(0), to.pitch}, extent, true);
  };
  return launch_blocks(problem, workshop, kLight, body,
                       Staged::kCapacity * (problem.output().shape.count() >= kLarge ? 4 : 1));
}

/// Whether going through float32 rounds no more than once.
bool casts_through_f32(DType from, DType to) {
  if (bit_width(from) < 8) return false;
  if (to == DType::Bool) return from != DType::F64;
  return to == DType::F32 || (is_half(to) && (from == DType::F32 || bit_width(from) <= 16));
}

void cast_block(const Routines& simd, const Blocks& blocks, Extent extent) {
  Staged staged;
  if (blocks[0].dtype != DType::F32) return scatter(simd, staged.read(simd, blocks[1], extent), blocks[0], extent);
  gather(simd, blocks[1], staged.open(blocks[0], extent), extent);
  staged.flush(simd, blocks[0], extent);
}

Launch prepare_cast(const Problem& problem, Workshop& workshop) {
  const bool streams = is_half(problem.output().dtype) && streams_output(problem, workshop, sizeof(uint16_t));
  const auto body = [streams](const Routines& simd, const Blocks& blocks, Extent extent) {
    const Block& to = blocks[0];
    if (!streams || to.step != 1) return cast_block(simd, blocks, extent);
    Staged staged;
    simd.narrow(to.dtype, staged.read(simd, blocks[1], extent), {to.row<uint16_t>(0), to.pitch}, extent, true);
  };
  return launch_blocks(problem, workshop, is_half(problem.input(0).dtype) ? kLight : kHeavy, body);
}

Launch prepare_unary(const Problem& problem, Workshop& workshop) {
  const ops::Function function = problem.op.as<ops::Unary>()->function;
  const int64_t cycles = function.kind < ops::Function::Kind::Sigmoid ? kLight : kHeavy;
  return launch_blocks(problem, workshop, cycles,
                       [function](const Routines& simd, const Blocks& blocks, Extent extent) {
                         Staged in;
                         Staged out;
                         simd.unary(function, in.read(simd, blocks[1], extent), out.open(blocks[0], extent), extent);
                         out.flush(simd, blocks[0], extent);
                       });
}

Launch prepare_binary(const Problem& problem, Workshop& workshop) {
  const Kind kind = problem.op.as<ops::Binary>()->kind;
  return launch_blocks(problem, workshop, kLight, [kind](const Routines& simd, const Blocks& blocks, Extent extent) {
    Staged a;
    Staged b;
    Staged out;
    simd.binary(kind, a.read(simd, blocks[1], extent), b.read(simd, blocks[2], extent), out.open(blocks[0], extent),
                extent);
    out.flush(simd, blocks[0], extent);
  });
}

void select_words(const Routines& simd, Blocks blocks, Extent extent) {
  for (const int index : {0, 2, 3}) blocks[index].dtype = DType::F32;
  Staged condition;
  Staged yes;
  Staged no;
  Staged out;
  simd.select(condition.read(simd, blocks[1], extent), yes.read(simd, blocks[2], extent),
              no.read(simd, blocks[3], extent), out.open(blocks[0], extent), extent);
  out.flush(simd, blocks[0], extent);
}

void select_block(const Routines& simd, const Blocks& blocks, Extent extent) {
  if (byte_size(blocks[0].dtype) == sizeof(float)) return select_words(simd, blocks, extent);
  with_bits(blocks[0].dtype, [&]<class T>(T) {
    const Block out = blocks[0];
    const Block condition = blocks[1];
    for (int64_t row = 0; row < extent.rows; ++row) {
      for (int64_t column = 0; column < extent.columns; ++column) {
        const Block& chosen = blocks[condition.row<const uint8_t>(row)[column * condition.step] != 0 ? 2 : 3];
        std::memcpy(out.row<T>(row) + column * out.step, chosen.row<const T>(row) + column * chosen.step, sizeof(T));
      }
    }
  });
}

Launch prepare_select(const Problem& problem, Workshop& workshop) {
  return launch_blocks(problem, workshop, kHeavy, select_block);
}

}  // namespace

const Kernel kCopyKernel{
    .name = "copy",
    .accepts =
        [](const Problem& problem) {
          const DType dtype = problem.output().dtype;
          return problem.op.as<ops::Copy>() != nullptr && problem.input(0).dtype == dtype && bit_width(dtype) >= 8;
        },
    .format = nullptr,
    .prepare = prepare_copy,
};

const Kernel kCastKernel{
    .name = "cast",
    .accepts =
        [](const Problem& problem) {
          const DType from = problem.input(0).dtype;
          const DType to = problem.output().dtype;
          return problem.op.as<ops::Copy>() != nullptr && from != to && casts_through_f32(from, to);
        },
    .format = nullptr,
    .prepare = prepare_cast,
};

const Kernel kUnaryKernel{
    .name = "unary",
    .accepts =
        [](const Problem& problem) { return problem.op.as<ops::Unary>() != nullptr && is_f32(problem.output()); },
    .format = nullptr,
    .prepare = prepare_unary,
};

const Kernel kBinaryKernel{
    .name = "binary",
    .accepts =
        [](const Problem& problem) {
          const auto* binary = problem.op.as<ops::Binary>();
          return binary != nullptr && is_f32(problem.output()) &&
                 (binary->kind <= Kind::Pow || binary->kind == Kind::PRelu);
        },
    .format = nullptr,
    .prepare = prepare_binary,
};

const Kernel kCompareKernel{
    .name = "compare",
    .accepts =
        [](const Problem& problem) {
          const auto* binary = problem.op.as<ops::Binary>();
          if (binary == nullptr) return false;
          const bool is_logic = binary->kind >= Kind::And && binary->kind <= Kind::Xor;
          return problem.input(0).dtype == DType::Bool ? is_logic : is_f32(problem.input(0)) && binary->is_comparison();
        },
    .format = nullptr,
    .prepare = prepare_binary,
};

const Kernel kSelectKernel{
    .name = "select",
    .accepts =
        [](const Problem& problem) {
          return problem.op.as<ops::Select>() != nullptr && bit_width(problem.output().dtype) >= 8;
        },
    .format = nullptr,
    .prepare = prepare_select,
};

}  // namespace convlite::cpu
