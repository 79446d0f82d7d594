// The two threads that fill the Hopper convolution kernel's rings.
#pragma once

#include "cuda/conv/hopper_parameters.cuh"
#include "cuda/ptx/chain.cuh"

namespace convlite::cuda {

/// Constant weights are not waited for, so a layer's weights arrive while the layer before still runs.
template <class T, int kColumns>
__device__ void load_weights(const HopperShare<kColumns>& share) {
  constexpr int kPlanes = sizeof(T) == 4 ? 2 : 1;
  const HopperParameters& p = share.p;
  const auto depth_of = [&](int block) {
    const int main_blocks = min(block, p.sources[0].end_block);
    return main_blocks * p.taps_per_block + block - main_blocks;
  };
  const int first = depth_of(share.first_block);
  const int count = depth_of(share.end_block) - first;
  const int64_t plane_step = int64_t(p.weight_rows) * kRowBytes;
  Ring ring(p.weight_ring, share.shared);
  if (!p.weights_are_constant) ptx::await_previous_kernel();

  for (int index = share.first_tile; index < p.tiles; index += p.tile_step) {
    const auto tile = share.tile_at(index);
    const int bytes = min(kColumns, p.group_rows - tile.first_filter) * kRowBytes;
    const char* source = p.weights + first * kPlanes * plane_step + int64_t(tile.first_row) * kRowBytes;
    const auto load_stage = [&](int rows) {
      const uint32_t barrier = ring.claim(rows * kPlanes * bytes);
#pragma unroll 1
      for (int plane = 0; plane < rows * kPlanes; ++plane, source += plane_step) {
        ptx::load_bytes(ring.data() + plane * kColumns * kRowBytes, source, bytes, barrier);
      }
    };
    // Weights that stay arrive as one stage.
    if (p.weights_stay) return load_stage(count);
#pragma unroll 1
    for (int row = 0; row < count; ++row, ring.advance()) {
      if (row == p.weight_ring.stages && index < p.column_tiles.value) [[unlikely]] {
        // The ring is full until the layer starts. Meanwhile the rest can come as far as L2.
#pragma unroll 1
        for (int plane = 0; plane < (count - row) * kPlanes; ++plane)
          ptx::prefetch_to_l2(source + plane * plane_step, bytes);
      }
      load_stage(1);
    }
  }
}

template <class T, int kColumns>
__device__ void load_pixels(const HopperShare<kColumns>& share) {
  constexpr int kChunkChannels = kRowBytes / sizeof(T);
  const HopperParameters& p = share.p;
  ptx::prefetch_map(p.maps[0]);
  if (share.end_block > p.sources[0].end_block) ptx::prefetch_map(p.maps[1]);
  Ring ring(p.pixel_ring, share.shared);
  bool has_waited = false;
  // As late as can be: all that comes before the first load is free.
  const auto claim = [&](int bytes) {
    const uint32_t barrier = ring.claim(bytes);
    if (!has_waited) ptx::await_previous_kernel();
    has_waited = true;
    return barrier;
  };

  for (int index = share.first_tile; index < p.tiles; index += p.tile_step) {
    const auto tile = share.tile_at(index);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const PixelSource& source = p.sources[side];
      const int start = side * p.sources[0].end_block;
      int chunk = max(share.first_block - start, 0);
      int count = min(share.end_block, source.end_block) - start - chunk;
      if (count <= 0) continue;
      int across = source.blocks_across.peel(chunk);
      int down = source.blocks_down.peel(chunk);
      int channel = tile.group * p.group_channels + chunk * kChunkChannels;
      if (source.is_matrix) {
#pragma unroll 1
        for (; count > 0; --count, channel += kChunkChannels, ring.advance()) {
          ptx::load_box(ring.data(), p.maps[side], channel, tile.first_pixel, claim(source.block_bytes));
        }
        continue;
      }
      const PixelGrid::Position at = p.grid.position(tile.first_pixel);
      const int x = at.x * source.stride_x + source.origin_x;
      const int y = at.y * source.stride_y + source.origin_y;
#pragma unroll 1
      for (; count > 0; --count, ring.advance()) {
        ptx::load_pixels(ring.data(), p.maps[side], channel, x, y, at.image, across * source.dilation_x,
                         down * source.dilation_y, claim(source.block_bytes));
        if (++across < source.blocks_across.value) continue;
        across = 0;
        if (++down < source.blocks_down.value) continue;
        down = 0;
        channel += kChunkChannels;
      }
    }
  }
}

}  // namespace convlite::cuda
