// The kernel library. convlite.h gives each function's contract. Optional tensors may be absent.
#pragma once

#include "lite/kernels/call.hpp"
#include "ops/relayout.hpp"
#include "ops/window.hpp"

namespace convlite::kernels {

/// The order of the axes of pictures and filters. The values are those of the C ABI.
enum class Order : int32_t {
  Nchw,
  Nhwc,
  Chwn,
  ChwnModuleFirst,  ///< As `Chwn`, but results and their gradients are [H, W, C, N].
};

struct Convolution {
  ops::Window window;  ///< Its size is only read by functions that take no filters.
  int64_t groups = 1;
  Order order = Order::Nchw;

  auto attributes() const { return std::tie(window, groups, order); }
};

struct Size {
  int64_t height;
  int64_t width;

  auto attributes() const { return std::tie(height, width); }
};

void conv2d(const Tensor& x, const Tensor& w, const Tensor& bias, const Convolution& conv, Scaling scaling,
            Target target);
void conv2d_grad_input(const Tensor& dy, const Tensor& w, Size input, const Convolution& conv, Scaling scaling,
                       Target target);
/// A `sum_width` of zero sums over all positions, and puts no tile axes in front.
void conv2d_grad_weight(const Tensor& x, const Tensor& dy, int64_t sum_width, const Convolution& conv, Scaling scaling,
                        Target target);
void local2d(const Tensor& x, const Tensor& w, const Tensor& bias, const Convolution& conv, Scaling scaling,
             Target target);
void local2d_grad_input(const Tensor& dy, const Tensor& w, Size input, const Convolution& conv, Scaling scaling,
                        Target target);
void local2d_grad_weight(const Tensor& x, const Tensor& dy, const Convolution& conv, Scaling scaling, Target target);

void deform_conv2d(const Tensor& x, const Tensor& offset, const Tensor& w, const Tensor& bias, const Tensor& mask,
                   const Convolution& conv, Target target);
void deform_im2col(const Tensor& x, const Tensor& offset, const Tensor& mask, const ops::Window& window, Target target);
void im2col(const Tensor& x, const ops::Window& window, Target target);
void col2im(const Tensor& columns, Size output, const ops::Window& window, bool flip, double beta, Target target);

/// The values are those of the C ABI.
enum class Packing : int32_t { Nchw, Nhwc, Nchw4, Nchw64 };

struct Quantised {
  Packing packing;
  ops::Quantisation numbers;

  auto attributes() const { return std::tie(packing, numbers); }
};

/// What a source's own shape cannot say. Zero takes the most that its storage holds, or for `batch` the source's.
struct Extents {
  int64_t channels = 0;
  int64_t width = 0;
  int64_t batch = 0;

  auto attributes() const { return std::tie(channels, width, batch); }
};

void relayout(const Tensor& x, const Quantised& from, const Quantised& to, int64_t groups, Extents extents,
              Target target);
void relayout_weight(const Tensor& w, Target target);
void cast(const Tensor& x, DType dtype, Target target);

void fill(Tensor out, double value, void* stream);
void fill_channels(Tensor out, const Tensor& values, void* stream);
void add(const Tensor& x, const Tensor& y, double alpha, Target target);
void add_scalar(const Tensor& x, double value, Target target);
/// `name` is for errors.
void activate(std::string_view name, const Tensor& x, const Tensor& bias, const ops::Function& function, Target target);

/// The values are those of the C ABI.
enum class Resizing : int32_t { Nearest, Edge, Bilinear, BilinearAlignedCorners };

void max_pool2d(const Tensor& x, const ops::Window& window, bool ceil, Target target);
/// Zero `channels` keeps them all.
void resize(const Tensor& x, int64_t channels, Size size, Resizing mode, Target target);
void upsample(const Tensor& x, int64_t stride, Scaling scaling, Target target);
void upsample_grad(const Tensor& dy, int64_t stride, Scaling scaling, Target target);
void reorg(const Tensor& x, int64_t stride, Target target);
void shortcut(const Tensor& x, const Tensor& out, Scaling scaling, void* stream);
void softmax(const Tensor& x, int axis, double temperature, Target target);

}  // namespace convlite::kernels
