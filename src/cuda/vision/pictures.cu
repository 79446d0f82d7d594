// Reads pictures into a network's input, and labels their pixels from its scores. One thread makes one pixel.
#include "cuda/kernels/loop.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/vision/float_input.cuh"
#include "cuda/vision/kernels.hpp"
#include "graph/kernel_rules.hpp"
#include "ops/pictures.hpp"

namespace convlite::cuda {
namespace {

using ops::LabelPixels;
using ops::ReadPictures;

struct Reading {
  ReadPictures op;
  int64_t strides[4];
  const ops::PictureRow* pictures = nullptr;
  uintptr_t origin = 0;
  float* result = nullptr;
};

__device__ float3 resize(const ops::PictureRow& picture, uintptr_t origin, const ops::Taps& rows,
                         const ops::Taps& columns) {
  const auto* corner = reinterpret_cast<const uint8_t*>(origin + picture.address) + rows.first * picture.row_stride +
                       columns.first * picture.pixel_stride;
  float3 sum{};
  float total = 0;
  for (int v = 0; v < rows.count; ++v) {
    for (int u = 0; u < columns.count; ++u) {
      const uint8_t* pixel = corner + v * picture.row_stride + u * picture.pixel_stride;
      const float weight = rows.weight(v) * columns.weight(u);
      sum.x += weight * float(pixel[0]);
      sum.y += weight * float(pixel[picture.channel_stride]);
      sum.z += weight * float(pixel[2 * picture.channel_stride]);
      total += weight;
    }
  }
  const auto finish = [scale = 1 / total](float value) { return fminf(fmaxf(value * scale, 0), 255); };
  return {finish(sum.x), finish(sum.y), finish(sum.z)};
}

__global__ void __launch_bounds__(kBlockSize) read_pictures(const Reading p) {
  ptx::join_chain();
  const unsigned pixel = blockIdx.x * kBlockSize + threadIdx.x;
  const int64_t y = pixel / unsigned(p.op.width);
  const int64_t x = pixel % unsigned(p.op.width);
  if (y >= p.op.height) return;
  const ops::PictureRow picture = p.pictures[blockIdx.y];
  const int64_t v = y - picture.top;
  const int64_t u = x - picture.left;
  float3 colour{p.op.fill, p.op.fill, p.op.fill};
  if (v >= 0 && v < picture.placed_height && u >= 0 && u < picture.placed_width) {
    colour = resize(picture, p.origin, {p.op.sampling, v, picture.height, picture.placed_height},
                    {p.op.sampling, u, picture.width, picture.placed_width});
  }
  float* to = p.result + blockIdx.y * p.strides[0] + y * p.strides[2] + x * p.strides[3];
  const auto store = [&](int channel, float value) {
    to[channel * p.strides[1]] = (value - p.op.mean[channel]) / p.op.deviation[channel];
  };
  if (p.op.channels == 1)
    return store(0, ops::kLumaRed * colour.x + ops::kLumaGreen * colour.y + ops::kLumaBlue * colour.z);
  store(0, colour.x);
  store(1, colour.y);
  store(2, colour.z);
}

Launch prepare_reading(const Problem& problem, Workshop& /*workshop*/) {
  const Operand& result = problem.output();
  const Shape& strides = result.strides;
  const Reading fixed{*problem.op.as<ReadPictures>(), {strides[0], strides[1], strides[2], strides[3]}};
  const LaunchShape shape{dim3(ceil_div(result.shape[2] * result.shape[3], kBlockSize), result.shape[0]), kBlockSize};
  return {[=](const Call& call) {
    Reading p = fixed;
    p.pictures = call.input<ops::PictureRow>(ReadPictures::kPictures);
    p.origin = reinterpret_cast<uintptr_t>(call.input(ReadPictures::kOrigin));
    p.result = call.output<float>();
    launch(call.stream, read_pictures, shape, p);
  }};
}

struct Labelling {
  LabelPixels op;
  FloatInput scores;
  int classes;
  int rows;
  int columns;
  const ops::PictureRow* pictures = nullptr;
  const ops::Frame* frames = nullptr;
  uint8_t* labels = nullptr;
};

__device__ int label_at(const Labelling& p, int picture, const ops::MapPosition& y, const ops::MapPosition& x) {
  if (p.op.holds_labels) return int(fminf(fmaxf(p.scores(picture, 0, y.nearest(), x.nearest()), 0), 255));
  int best = 0;
  float highest = 0;
  for (int label = 0; label < p.classes; ++label) {
    const auto across = [&](int row) {
      return (1 - x.fraction) * p.scores(picture, label, row, x.before) +
             x.fraction * p.scores(picture, label, row, x.after);
    };
    const float score = (1 - y.fraction) * across(y.before) + y.fraction * across(y.after);
    if (label == 0 || score > highest) {
      best = label;
      highest = score;
    }
  }
  return best;
}

/// The pictures' sizes are not known when the grid is chosen, so its blocks stride over the rows.
__global__ void __launch_bounds__(kBlockSize) label_pixels(const Labelling p) {
  ptx::join_chain();
  const int64_t height = p.pictures[blockIdx.y].height;
  const int64_t width = p.pictures[blockIdx.y].width;
  const ops::Frame frame = p.frames[blockIdx.y];
  for (int64_t row = blockIdx.x; row < height; row += gridDim.x) {
    const ops::MapPosition y(row, height, frame.top, frame.height, p.rows);
    uint8_t* labels = p.labels + blockIdx.y * p.op.capacity + row * width;
    for (int64_t column = threadIdx.x; column < width; column += kBlockSize) {
      labels[column] = uint8_t(label_at(p, int(blockIdx.y), y, {column, width, frame.left, frame.width, p.columns}));
    }
  }
}

Launch prepare_labelling(const Problem& problem, Workshop& /*workshop*/) {
  constexpr int kBlocksPerPicture = 2048;
  const Operand& scores = problem.input(LabelPixels::kScores);
  const Labelling fixed{*problem.op.as<LabelPixels>(), FloatInput(scores), int(scores.shape[1]), int(scores.shape[2]),
                        int(scores.shape[3])};
  const LaunchShape shape{dim3(kBlocksPerPicture, scores.shape[0]), kBlockSize};
  return {[=](const Call& call) {
    Labelling p = fixed;
    p.scores.data = call.input(LabelPixels::kScores);
    p.pictures = call.input<ops::PictureRow>(LabelPixels::kPictures);
    p.frames = call.input<ops::Frame>(LabelPixels::kFrames);
    p.labels = call.output<uint8_t>();
    launch(call.stream, label_pixels, shape, p);
  }};
}

}  // namespace

const Kernel kReadPicturesKernel{"read_pictures", is_op<ReadPictures>,
                                 dense_except<ReadPictures::kOrigin, Kernel::kOutput>, prepare_reading};
const Kernel kLabelPixelsKernel{"label_pixels", is_op<LabelPixels>, dense_except<LabelPixels::kScores>,
                                prepare_labelling};

}  // namespace convlite::cuda
