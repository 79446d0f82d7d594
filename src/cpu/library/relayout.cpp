// Quantised layout changes, in runs of tiles that stay in cache.
#include "cpu/kernels.hpp"
#include "cpu/kernels/blocks.hpp"
#include "graph/relayout_tiles.hpp"

namespace convlite::cpu {
namespace {

constexpr int64_t kRunTiles = 64;

/// `tiles` is a copy, which the compiler knows that no store can change.
template <int kBits>
[[gnu::flatten]] void move_run(const RelayoutTiles tiles, const Shape& run, const Call& call) {
  const auto* source = call.input<uint8_t>(0);
  auto* target = call.output<uint8_t>();
  const int64_t end = std::min((run[4] + 1) * kRunTiles, tiles.counts.column);
  for (int64_t word = 0; word < tiles.counts.word; ++word) {
    for (int64_t column = run[4] * kRunTiles; column < end; ++column)
      tiles.move<kBits>({run[0], run[1], run[2], run[3], column, word}, source, target);
  }
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kTileCycles = 20;
  const RelayoutTiles tiles(problem);
  const RelayoutTiles::Index& counts = tiles.counts;
  const Shape runs{counts.image, counts.group, counts.block, counts.row, ceil_div(counts.column, kRunTiles)};
  const auto move = tiles.bits == 4 ? move_run<4> : tiles.bits == 8 ? move_run<8> : move_run<32>;
  return {[=, team = machine_of(workshop).team](const Call& call) {
    team.for_ranges(runs.count(), kTileCycles * kRunTiles * tiles.counts.word, [&](int64_t begin, int64_t end, int) {
      for (int64_t run = begin; run < end; ++run) move(tiles, index_at(runs, run), call);
    });
  }};
}

int64_t block_of(const ops::Relayout& op) { return op.block != 0 ? op.block : op.shape[1]; }

/// Bytes that keep their values, in blocks of whole words without padding.
bool only_moves_bytes(const Problem& problem) {
  const auto* op = problem.op.as<ops::Relayout>();
  return op != nullptr && bit_width(op->from.dtype) == 8 && op->from.attributes() == op->to.attributes() &&
         block_of(*op) % 4 == 0 && op->images == op->shape[0] && problem.input(0).shape.count() == op->shape.count() &&
         problem.output().shape.count() == op->shape.count();
}

/// Four planes make a row of words, and a block is the transpose of such rows.
Launch prepare_bytes(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kMostWords = 16;
  const ops::Relayout& op = *problem.op.as<ops::Relayout>();
  const int64_t words = block_of(op) / 4;
  const int64_t pixels = op.shape[2] * op.shape[3];
  const int64_t run = Staged::kCapacity / std::min(words, kMostWords);
  const Shape tasks{op.shape[0] * op.shape[1] / block_of(op), ceil_div(pixels, run), ceil_div(words, kMostWords)};
  return {[=, to_blocks = op.to_blocks, machine = machine_of(workshop)](const Call& call) {
    auto* const planes = static_cast<uint8_t*>(to_blocks ? call.inputs[0] : call.output());
    auto* const blocks = static_cast<float*>(to_blocks ? call.output() : call.inputs[0]);
    machine.team.for_ranges(tasks.count(), Staged::kCapacity / 2, [&](int64_t begin, int64_t end, int) {
      Staged staged;
      for (int64_t task = begin; task < end; ++task) {
        const Shape at = index_at(tasks, task);
        const int64_t pixel = at[1] * run;
        const int64_t word = at[2] * kMostWords;
        const Extent extent{std::min(kMostWords, words - word), std::min(run, pixels - pixel)};
        const Block block{DType::F32, blocks + (at[0] * pixels + pixel) * words + word, 1, words};
        const Sink rows = staged.open(block, extent);
        if (!to_blocks) staged.read(machine.simd, block, extent);
        for (int64_t row = 0; row < extent.rows; ++row) {
          const Rows<uint8_t> four = Rows<uint8_t>{planes, pixels}.from(4 * (at[0] * words + word + row), pixel);
          auto* bytes = reinterpret_cast<uint8_t*>(rows.from(row).data);
          to_blocks ? machine.simd.zip_bytes(four, bytes, extent.columns)
                    : machine.simd.unzip_bytes(bytes, four, extent.columns);
        }
        if (to_blocks) staged.flush(machine.simd, block, extent);
      }
    });
  }};
}

}  // namespace

const Kernel kByteRelayoutKernel{"byte relayout", only_moves_bytes,
                                 [](const Problem&, int) { return Format{Format::RowMajor}; }, prepare_bytes};

const Kernel kRelayoutKernel{"relayout",
                             [](const Problem& problem) { return problem.op.as<ops::Relayout>() != nullptr; },
                             [](const Problem&, int) { return Format{Format::RowMajor}; }, prepare};

}  // namespace convlite::cpu
