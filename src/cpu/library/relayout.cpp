// Quantised layout changes, in runs of tiles that stay in cache.
#include "cpu/kernels.hpp"
#include "cpu/machine.hpp"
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

}  // namespace

const Kernel kRelayoutKernel{"relayout",
                             [](const Problem& problem) { return problem.op.as<ops::Relayout>() != nullptr; },
                             [](const Problem&, int) { return Format{Format::RowMajor}; }, prepare};

}  // namespace convlite::cpu
