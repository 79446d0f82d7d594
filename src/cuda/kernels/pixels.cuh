// Pictures for kernels in which a thread makes one vector of channels at one pixel, in any layout.
#pragma once

#include "cuda/kernels/lanes.cuh"

namespace convlite::cuda {

inline constexpr Format kPreferChannelsLast{Format::ChannelsLast, kVectorAlignment, false};

/// Leaves room in an int for padding and windows.
inline constexpr int64_t kLongestSide = int64_t{1} << 30;

struct Pixel {
  int image;
  int channel;
  int y;
  int x;
  int lanes;  ///< The channels that exist, from `channel` on. Zero for a thread past the end.
};

/// An [N, C, H, W] operand.
template <class T>
struct Picture {
  Picture() = default;
  explicit Picture(const Operand& operand)
      : image_stride(operand.strides[0]),
        row_stride(operand.strides[2]),
        column_stride(operand.strides[3]),
        channels{operand.strides[1],
                 operand.alignment == kVectorAlignment && (operand.strides[1] == 1 || operand.shape[1] == 1)},
        height(int(operand.shape[2])),
        width(int(operand.shape[3])) {
    require(std::max(operand.shape[2], operand.shape[3]) <= kLongestSide, "a side of ", operand.shape, " exceeds ",
            kLongestSide);
    for (const int axis : {0, 2, 3}) {
      if (operand.shape[axis] > 1 && operand.strides[axis] % kVectorLanes<T> != 0) channels.vector = false;
    }
  }

  __device__ T* at(const Pixel& pixel, int y, int x) const {
    return data + (uint32_t(pixel.image) * image_stride + uint32_t(pixel.channel) * channels.stride +
                   uint32_t(y) * row_stride + uint32_t(x) * column_stride);
  }
  /// With `kVectors`, every thread has a whole vector.
  template <bool kVectors>
  __device__ Lanes<T> load(const T* from, const Pixel& pixel) const {
    return kVectors ? Lanes<T>::load(from) : channels.gather<kVectorLanes<T>>(from, pixel.lanes, T{});
  }
  __device__ void store(const Pixel& pixel, const Lanes<T>& lanes) const {
    channels.store(at(pixel, pixel.y, pixel.x), pixel.lanes, lanes);
  }

  T* data = nullptr;
  int64_t image_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  Access channels;
  int height = 0;
  int width = 0;
};

/// Whether whole vectors can be read. A last, partial one reaches into the padding between channels-last pixels.
template <class T>
bool has_whole_vectors(const Operand& operand) {
  const bool padded =
      operand.shape[0] * operand.shape[2] * operand.shape[3] > 1 && satisfies(operand, kPreferChannelsLast);
  return Picture<T>(operand).channels.vector && (operand.shape[1] % kVectorLanes<T> == 0 || padded);
}

/// Numbers the threads so that neighbours are neighbours in `model`: along its channels, or along its rows.
class PixelThreads {
 public:
  PixelThreads() = default;
  PixelThreads(const Shape& shape, const Operand& model, int lanes)
      : channels_(int(shape[1])), images_(int(shape[0])), lanes_(lanes) {
    const int64_t vectors = ceil_div(shape[1], lanes);
    const bool channels_last = std::abs(model.strides[1]) <= std::abs(model.strides[3]);
    const int64_t row_threads = (channels_last ? vectors : 1) * shape[3];
    count_ = shape.with(1, vectors).count();
    if (std::max({row_threads, count_ / row_threads, shape[1]}) > kLongestSide)
      fail(ErrorCode::Unsupported, "the rows of ", shape, " are too many or too long");
    (channels_last ? inner_vectors_ : outer_vectors_) = Divisor(vectors);
    row_threads_ = WideDivisor(row_threads);
    height_ = Divisor(shape[2]);
  }

  int64_t count() const { return count_; }

  __device__ Pixel at(int64_t number) const {
    int x = int(row_threads_.peel(number));
    int image = int(number);
    const int y = height_.peel(image);
    const int channel = (inner_vectors_.peel(x) + outer_vectors_.peel(image)) * lanes_;
    return {image, channel, y, x, image < images_ ? min(channels_ - channel, lanes_) : 0};
  }

 private:
  WideDivisor row_threads_;
  Divisor inner_vectors_;
  Divisor height_;
  Divisor outer_vectors_;
  int64_t count_ = 0;
  int channels_ = 0;
  int images_ = 0;
  int lanes_ = 0;
};

}  // namespace convlite::cuda
