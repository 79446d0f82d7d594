#include "graph/relayout_tiles.hpp"

namespace convlite {

RelayoutTiles::RelayoutTiles(const Problem& problem) {
  const ops::Relayout& op = *problem.op.as<ops::Relayout>();
  bits = bit_width(op.from.dtype);
  const int side = 32 / bits;
  const bool pads_rows = op.shape[3] * bits % 8 != 0;
  const int64_t height = pads_rows ? op.shape[2] : 1;
  to_blocks_ = op.to_blocks;
  source_images_ = op.shape[0];
  group_channels_ = op.shape[1] / op.groups;
  block_ = op.block != 0 ? op.block : op.shape[1];
  group_blocks_ = op.block != 0 ? (op.to_blocks ? problem.output() : problem.input(0)).shape[1] / op.groups : 1;
  width_ = op.shape[2] * op.shape[3] / height;
  row_bytes_ = byte_size(op.from.dtype, width_);
  pixel_bytes_ = byte_size(op.from.dtype, block_);
  counts = {
      op.images, op.groups, ceil_div(group_channels_, block_), height, ceil_div(width_, side), ceil_div(block_, side)};

  rescales_ = op.from.scale != op.to.scale;
  converts_ = op.from.attributes() != op.to.attributes();
  padding_ = uint32_t(op.to.zero_point) * (~uint32_t{0} / (~uint32_t{0} >> (32 - bits)));
  source_sign_ = uint32_t(-op.from.lowest());
  source_bias_ = source_sign_ + op.from.zero_point;
  source_scale_ = op.from.scale;
  inverse_scale_ = 1 / op.to.scale;
  target_zero_ = op.to.zero_point;
  lowest_ = int32_t(op.to.lowest() - target_zero_);
  highest_ = int32_t((rescales_ ? std::min(op.to.highest(), ops::Relayout::kHighestRescaled) : op.to.highest()) -
                     target_zero_);
}

}  // namespace convlite
