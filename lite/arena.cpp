#include "lite/arena.hpp"

#include <algorithm>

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

}  // namespace

int64_t live_bytes(Program program) {
  std::vector<int64_t> live(program.steps.size() + 1);
  for (const Block& block : collect_blocks(program)) {
    for (int step = block.first_step; step <= block.last_step; ++step) live[step] += block.bytes;
  }
  return std::ranges::max(live);
}

void lay_out_arena(Program& program) {
  std::vector<Block> blocks = collect_blocks(program);
  std::stable_sort(blocks.begin(), blocks.end(), [](const Block& a, const Block& b) { return a.bytes > b.bytes; });

  // Largest first, each into the lowest gap among the blocks that live at the same time.
  std::vector<const Block*> by_position;
  for (const Block& block : blocks) {
    poll_interrupt();
    int64_t position = 0;
    for (const Block* other : by_position) {
      if (other->last_step < block.first_step || block.last_step < other->first_step) continue;
      if (position + block.bytes <= *other->position) break;
      position = std::max(position, *other->position + other->bytes);
    }
    *block.position = position;
    const auto after = std::ranges::upper_bound(by_position, position, {}, [](const Block* b) { return *b->position; });
    by_position.insert(after, &block);
    program.arena_bytes = std::max(program.arena_bytes, position + block.bytes);
  }
}

}  // namespace convlite
