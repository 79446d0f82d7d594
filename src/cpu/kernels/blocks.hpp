// Two-dimensional blocks of any type and strides, and the loop that cuts tensors into them.
#pragma once

#include "cpu/machine.hpp"

namespace convlite::cpu {

struct Block {
  DType dtype = DType::F32;
  const void* data = nullptr;
  int64_t pitch = 0;  ///< From row to row, in elements.
  int64_t step = 1;   ///< From column to column.

  template <class T>
  T* row(int64_t index) const {
    return static_cast<T*>(const_cast<void*>(data)) + index * pitch;
  }
  /// Where the next block of a dense tensor starts.
  const float* after(Extent extent) const {
    return static_cast<const float*>(moved(step == 1 ? extent.rows * extent.columns : 0).data);
  }
  Block transposed() const { return {dtype, data, step, pitch}; }
  Block moved(int64_t elements) const {
    return {dtype, static_cast<const char*>(data) + elements * byte_size(dtype), pitch, step};
  }
};

/// Calls `body(T{})` with an unsigned integer as wide as `dtype`.
template <class Body>
void with_bits(DType dtype, const Body& body) {
  const int64_t bytes = byte_size(dtype);
  bytes == 1 ? body(uint8_t{}) : bytes == 2 ? body(uint16_t{}) : bytes == 4 ? body(uint32_t{}) : body(uint64_t{});
}

/// Reads a block of any type of at least 8 bits as float32.
void gather(const Routines& simd, const Block& from, Sink to, Extent extent);
/// Writes float32 into a block of float32, float16, bfloat16 or bool.
void scatter(const Routines& simd, Source from, const Block& to, Extent extent);

/// Systems report the shared caches of a whole socket, of which a few cores get about this much at best.
inline constexpr int64_t kMostCachedBytes = int64_t{32} << 20;

/// Whether to write the output with `Routines::stream`: it would not stay in any cache, and need not be fetched.
bool streams_output(const Problem& problem, const Workshop& workshop, int element_bytes = sizeof(float));

/// A block's float32 rows: its own memory where that will do, and otherwise a buffer on the stack.
class Staged {
 public:
  static constexpr int64_t kCapacity = 4096;

  Source read(const Routines& simd, const Block& block, Extent extent);
  /// Where to compute a block's new values. Call `flush` afterwards.
  Sink open(const Block& block, Extent extent) {
    return is_usable(block) ? Sink{block.row<float>(0), block.pitch} : buffer(extent);
  }
  Sink buffer(Extent extent) { return {buffer_, extent.columns}; }
  void flush(const Routines& simd, const Block& block, Extent extent) const {
    if (!is_usable(block)) scatter(simd, {buffer_, extent.columns}, block, extent);
  }

 private:
  static bool is_usable(const Block& block) { return block.dtype == DType::F32 && block.step == 1; }

  alignas(64) float buffer_[kCapacity];
};

/// The loop of an element-wise kernel, over its output and up to five inputs.
class BlockLoop {
 public:
  static constexpr int kMaxOperands = 6;
  /// The output's block, then the inputs'. None has more than `Staged::kCapacity` elements, unless asked.
  using Blocks = std::array<Block, kMaxOperands>;

  /// `cycles` is the rough cost of 16 elements. Blocks that are transposed have up to `most_transposed`.
  BlockLoop(const Problem& problem, const Workshop& workshop, int64_t cycles, int64_t most_transposed);

  template <class Body>
  void run(const Machine& machine, const Call& call, const Body& body) const {
    machine.team.for_ranges(grid_.count(), block_cycles_, [&](int64_t begin, int64_t end, int) {
      Blocks blocks;
      Staged staged;
      for (int64_t index = begin; index < end; ++index) {
        const Extent extent = locate(call, index, blocks);
        const Block out = blocks[0];
        if (streams_) blocks[0] = {out.dtype, staged.buffer(extent).data, extent.columns};
        body(blocks, extent);
        if (streams_)
          machine.simd.stream(staged.buffer(extent), {out.row<float>(0), out.pitch}, extent, blocks[1].after(extent));
      }
    });
  }

 private:
  Extent locate(const Call& call, int64_t index, Blocks& blocks) const;

  int operands_;
  std::vector<DType> dtypes_;
  std::array<Shape, kMaxOperands> strides_;
  Shape shape_;
  Shape block_;  // Of size one but for `row_axis_` and the last.
  Shape grid_;
  int row_axis_ = 0;
  int64_t block_cycles_ = 0;
  bool streams_ = false;
};

/// A launch that calls `body(simd, blocks, extent)` on all of an element-wise problem.
template <class Body>
Launch launch_blocks(const Problem& problem, const Workshop& workshop, int64_t cycles, Body body,
                     int64_t most_transposed = Staged::kCapacity) {
  return {[machine = machine_of(workshop), loop = BlockLoop(problem, workshop, cycles, most_transposed),
           body](const Call& call) {
    loop.run(machine, call,
             [&](const BlockLoop::Blocks& blocks, Extent extent) { body(machine.simd, blocks, extent); });
  }};
}

}  // namespace convlite::cpu
