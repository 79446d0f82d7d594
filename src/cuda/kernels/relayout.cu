// Quantised layout changes, with a thread for each tile.
#include "cuda/kernels/loop.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"
#include "graph/relayout_tiles.hpp"

namespace convlite::cuda {
namespace {

struct Relaying {
  const uint8_t* source;
  uint8_t* target;
  RelayoutTiles tiles;
  /// A warp has at most a sector's words of each pixel, so that it covers a run of each plane too.
  WideDivisor near_words;
  WideDivisor columns;
  WideDivisor far_words;
  WideDivisor rows;
  WideDivisor blocks;
  WideDivisor groups;
};

template <int kBits>
__global__ void __launch_bounds__(kBlockSize) relayout_kernel(const __grid_constant__ Relaying p) {
  RelayoutTiles::Index at{.image = thread_number()};
  at.word = p.near_words.peel(at.image);
  at.column = p.columns.peel(at.image);
  at.word += p.far_words.peel(at.image) * p.near_words.value;
  at.row = p.rows.peel(at.image);
  at.block = p.blocks.peel(at.image);
  at.group = p.groups.peel(at.image);
  ptx::join_chain();
  if (at.image < p.tiles.counts.image && at.word < p.tiles.counts.word) p.tiles.move<kBits>(at, p.source, p.target);
}

Launch prepare_relayout(const Problem& problem, Workshop& /*workshop*/) {
  constexpr int64_t kSectorWords = 8;
  const RelayoutTiles tiles(problem);
  const RelayoutTiles::Index& counts = tiles.counts;
  const int64_t near_words = std::min(counts.word, kSectorWords);
  const Relaying prepared{nullptr,
                          nullptr,
                          tiles,
                          WideDivisor(near_words),
                          WideDivisor(counts.column),
                          WideDivisor(ceil_div(counts.word, near_words)),
                          WideDivisor(counts.row),
                          WideDivisor(counts.block),
                          WideDivisor(counts.group)};
  const int64_t threads =
      counts.image * counts.group * counts.block * counts.row * counts.column * round_up(counts.word, near_words);
  const auto kernel = tiles.bits == 4 ? relayout_kernel<4> : tiles.bits == 8 ? relayout_kernel<8> : relayout_kernel<32>;
  return {[=](const Call& call) {
    Relaying parameters = prepared;
    parameters.source = call.input<uint8_t>(0);
    parameters.target = call.output<uint8_t>();
    launch(call.stream, kernel, thread_for_each(threads), parameters);
  }};
}

}  // namespace

const Kernel kRelayoutKernel{"relayout", is_op<ops::Relayout>,
                             [](const Problem&, int) { return Format{Format::RowMajor}; }, prepare_relayout};

}  // namespace convlite::cuda
