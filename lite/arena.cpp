#include "lite/arena.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/interrupt.hpp"

namespace convlite {
namespace {

struct Block {
  int64_t bytes = 0;
  int64_t* position = nullptr;
  int first_step = -1;
  int last_step = -1;
};

std::vector<Block> collect_blocks(Program& program) {
  std::vector<Block> blocks;
  for (Buffer& buffer : program.buffers) {
    blocks.push_back({buffer.kind == Buffer::Kind::Arena ? buffer.bytes : 0, &buffer.position});
  }
  for (int index = 0; index < int(program.steps.size()); ++index) {
    Step& step = program.steps[index];
    for (const std::vector<Operand>* operands : {&step.problem.inputs, &step.problem.outputs}) {
      for (const Operand& operand : *operands) {
        if (operand.buffer < 0) continue;
        Block& block = blocks[operand.buffer];
        if (block.first_step < 0) block.first_step = index;
        block.last_step = index;
      }
    }
    blocks.push_back({int64_t(step.launch.scratch_bytes), &step.scratch_offset, index, index});
  }
  std::erase_if(blocks, [](const Block& block) { return block.bytes == 0 || block.first_step < 0; });
  for (Block& block : blocks) block.bytes = round_up(block.bytes, kAllocationAlignment);
  return blocks;
}

/// Ranges of bytes, in order. Those that meet are merged.
class Ranges {
 public:
  void add(int64_t begin, int64_t end) {
    const auto first = std::ranges::lower_bound(ranges_, begin, {}, &Range::end);
    const auto last = std::ranges::upper_bound(ranges_, end, {}, &Range::begin);
    if (first == last) {
      ranges_.insert(first, {begin, end});
      return;
    }
    *first = {std::min(begin, first->begin), std::max(end, (last - 1)->end)};
    ranges_.erase(first + 1, last);
  }

  /// The first place from `position` on where `bytes` fit.
  int64_t gap_from(int64_t position, int64_t bytes) const {
    auto range = std::ranges::upper_bound(ranges_, position, {}, &Range::end);
    for (; range != ranges_.end() && range->begin < position + bytes; ++range) position = range->end;
    return position;
  }

 private:
  struct Range {
    int64_t begin;
    int64_t end;
  };
  std::vector<Range> ranges_;
};

/// The bytes in use, in a binary tree over the steps. Two lifetimes meet if one holds the other's first step, and each
/// way round takes a logarithmic number of nodes to find.
class Occupancy {
 public:
  explicit Occupancy(size_t steps) : steps_(steps), spanning_(2 * steps), starting_(2 * steps) {}

  /// Takes the lowest gap among the blocks that live at the same time.
  int64_t claim(const Block& block) {
    int64_t position = 0;
    const auto avoid = [&](const Ranges& taken) { position = taken.gap_from(position, block.bytes); };
    for (int64_t tried = -1; std::exchange(tried, position) != position;) visit(block, spanning_, starting_, avoid);
    visit(block, starting_, spanning_, [&](Ranges& taken) { taken.add(position, position + block.bytes); });
    return position;
  }

 private:
  using Tree = std::vector<Ranges>;

  /// The nodes of `above` that hold the block's first step, and those of `across` that make up its lifetime.
  template <class Visit>
  void visit(const Block& block, Tree& above, Tree& across, const Visit& each) const {
    for (size_t node = steps_ + block.first_step; node > 0; node /= 2) each(above[node]);
    for (size_t begin = steps_ + block.first_step, end = steps_ + block.last_step + 1; begin < end;
         begin /= 2, end /= 2) {
      if (begin % 2 == 1) each(across[begin++]);
      if (end % 2 == 1) each(across[--end]);
    }
  }

  size_t steps_;
  Tree spanning_;  // The blocks that live through all of a node's steps.
  Tree starting_;  // Those that start at one of them.
};

}  // namespace

int64_t live_bytes(Program program) {
  std::vector<int64_t> live(program.steps.size() + 1);
  for (const Block& block : collect_blocks(program)) {
    live[block.first_step] += block.bytes;
    live[block.last_step + 1] -= block.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return std::ranges::max(live);
}

void lay_out_arena(Program& program) {
  std::vector<Block> blocks = collect_blocks(program);
  std::stable_sort(blocks.begin(), blocks.end(), [](const Block& a, const Block& b) { return a.bytes > b.bytes; });
  Occupancy occupancy(program.steps.size());
  for (const Block& block : blocks) {
    poll_interrupt();
    *block.position = occupancy.claim(block);
    program.arena_bytes = std::max(program.arena_bytes, *block.position + block.bytes);
  }
}

}  // namespace convlite
