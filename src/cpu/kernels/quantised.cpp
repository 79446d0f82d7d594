// Quantising, dequantising and tables, for any strides.
#include "cpu/kernels.hpp"
#include "cpu/kernels/blocks.hpp"
#include "ops/integer.hpp"

namespace convlite::cpu {
namespace {

using Blocks = BlockLoop::Blocks;

/// As `Staged`, for a block of bytes.
class StagedBytes {
 public:
  ByteSource read(const Routines& simd, const Block& block, Extent extent) {
    if (block.step == 1) return {block.row<const uint8_t>(0), block.pitch};
    simd.bytes.copy({block.row<const uint8_t>(0), block.pitch}, block.step, {buffer_, extent.columns}, extent);
    return {buffer_, extent.columns};
  }
  ByteSink open(const Block& block, Extent extent) {
    return block.step == 1 ? ByteSink{block.row<uint8_t>(0), block.pitch} : ByteSink{buffer_, extent.columns};
  }
  void flush(const Block& block, Extent extent) const {
    for (int64_t row = 0; row < extent.rows && block.step != 1; ++row) {
      for (int64_t column = 0; column < extent.columns; ++column)
        block.row<uint8_t>(row)[column * block.step] = buffer_[row * extent.columns + column];
    }
  }

 private:
  uint8_t buffer_[Staged::kCapacity];
};

Launch prepare_quantise(const Problem& problem, Workshop& workshop) {
  const ops::Quantisation grid = problem.op.as<ops::Quantise>()->to;
  return launch_blocks(problem, workshop, 8, [grid](const Routines& simd, const Blocks& blocks, Extent extent) {
    Staged in;
    StagedBytes out;
    simd.bytes.quantise(in.read(simd, blocks[1], extent), grid, true, out.open(blocks[0], extent), extent);
    out.flush(blocks[0], extent);
  });
}

Launch prepare_dequantise(const Problem& problem, Workshop& workshop) {
  const ops::Quantisation grid = problem.op.as<ops::Dequantise>()->from;
  return launch_blocks(problem, workshop, 4, [grid](const Routines& simd, const Blocks& blocks, Extent extent) {
    // Floats are transposed more quickly than bytes.
    const bool transposes = blocks[1].step != 1 && blocks[1].pitch == 1;
    const Block to = transposes ? blocks[0].transposed() : blocks[0];
    const Block from = transposes ? blocks[1].transposed() : blocks[1];
    if (transposes) std::swap(extent.rows, extent.columns);
    StagedBytes in;
    Staged out;
    simd.bytes.dequantise(in.read(simd, from, extent), grid, out.open(to, extent), extent);
    out.flush(simd, to, extent);
  });
}

Launch prepare_lookup(const Problem& problem, Workshop& workshop) {
  std::array<uint8_t, 256> table{};
  const Tensor& entries = problem.input(ops::Lookup::kTable).constant;
  copy_elements(entries, {Layout::row_major(entries), table.data()});
  const Problem data{problem.op, {problem.input(ops::Lookup::kData)}, problem.outputs};
  return launch_blocks(data, workshop, 1, [table](const Routines& simd, const Blocks& blocks, Extent extent) {
    StagedBytes in;
    StagedBytes out;
    simd.bytes.lookup(table.data(), in.read(simd, blocks[1], extent), out.open(blocks[0], extent), extent);
    out.flush(blocks[0], extent);
  });
}

}  // namespace

const Kernel kQuantiseKernel{
    .name = "quantise",
    .accepts =
        [](const Problem& problem) {
          return problem.op.as<ops::Quantise>() != nullptr && problem.output().dtype == DType::U8;
        },
    .format = nullptr,
    .prepare = prepare_quantise,
};

const Kernel kDequantiseKernel{
    .name = "dequantise",
    .accepts =
        [](const Problem& problem) {
          return problem.op.as<ops::Dequantise>() != nullptr && problem.input(0).dtype == DType::U8 &&
                 problem.output().dtype != DType::F64;
        },
    .format = nullptr,
    .prepare = prepare_dequantise,
};

const Kernel kLookupKernel{
    .name = "lookup",
    .accepts =
        [](const Problem& problem) {
          return problem.op.as<ops::Lookup>() != nullptr && bool(problem.input(ops::Lookup::kTable).constant);
        },
    .format = [](const Problem&, int index) -> Format {
      return {index == ops::Lookup::kTable ? Format::Packed : Format::Any};
    },
    .prepare = prepare_lookup,
};

}  // namespace convlite::cpu
