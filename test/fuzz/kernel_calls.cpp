#include "kernel_calls.hpp"

#include <algorithm>
#include <functional>

namespace convlite::fuzz {
namespace {

/// A kernel with all its arguments but the result and the stream.
using Call = std::function<cvl_status(cvl_tensor** out)>;

template <class Function, class... Arguments>
Call bound(Function function, Arguments... arguments) {
  return [=](cvl_tensor** out) { return function(arguments..., out, nullptr); };
}

/// The pictures that a window slides over, and what comes of that.
struct Geometry {
  explicit Geometry(Choices& choose) : batch(choose.one_in(4) ? choose.size() : choose.between(1, 2)) {
    window.groups = choose.one_in(3) ? choose.size() : 1;
    channels = window.groups * (window.groups > 4 ? 1 : choose.size());
    filters = window.groups * (window.groups > 4 ? choose.between(1, 2) : choose.size());
    const int64_t winograd_side = choose.one_in(6) ? choose.among({3, 3, 5}) : 0;
    if (winograd_side != 0) {
      window.groups = 1;
      channels = choose.between(16, 49);
      filters = choose.between(16, 49);
    }
    for (const int axis : {0, 1}) {
      kernel[axis] = winograd_side != 0 ? winograd_side : choose.among({3, 1, 3, 2, 5, 7});
      window.stride[axis] = winograd_side != 0 ? 1 : choose.among({1, 1, 1, 2, 2, 3, 5});
      window.dilation[axis] = choose.among({1, 1, 1, 1, 2, 3});
      window.padding[axis] = choose.among({0, 1, 1, 2, 3, 8, -1});
      window.padding[axis + 2] = choose.one_in(4) ? choose.between(-1, 3) : window.padding[axis];
      const int64_t span = (kernel[axis] - 1) * window.dilation[axis] + 1;
      input[axis] = span + choose.between(-1, 12) + 2 * winograd_side;
      output[axis] = (input[axis] + window.padding[axis] + window.padding[axis + 2] - span) / window.stride[axis] + 1;
    }
    if (!choose.one_in(8)) return;
    *choose.among({window.stride, window.dilation + 1, window.padding, window.padding + 3, &window.groups}) =
        choose.integer();
    if (choose.one_in(8)) window.size = choose.below(sizeof window);
  }

  cvl_window window{sizeof window, {}, {}, {}, 0, CVL_NCHW};
  int64_t batch;
  int64_t channels;
  int64_t filters;
  int64_t kernel[2]{};
  int64_t input[2]{};
  int64_t output[2]{};
};

class KernelCalls {
 public:
  KernelCalls(Choices& choose, const std::vector<Tensor>& held)
      : choose_(choose),
        held_(held),
        dtype_(choose.one_in(8) ? any_dtype(choose)
                                : choose.among({CVL_FLOAT32, CVL_FLOAT32, CVL_FLOAT16, CVL_BFLOAT16})),
        sizes_(choose),
        group_channels_(sizes_.channels / std::max<int64_t>(sizes_.window.groups, 1)) {}

  /// Once for a new result, and then into a tensor of the caller's, with `beta` where the kernel has one.
  Tensor run() {
    using K = KernelCalls;
    const Call call = (this->*choose_.among({&K::convolution, &K::convolution, &K::convolution, &K::deformable,
                                             &K::columns, &K::relayout, &K::elementwise, &K::spatial}))();
    const Tensor result = made(cvl_tensor_destroy, call);
    read_all(result);
    if (!result || choose_.one_in(2)) return result;
    beta_ = choose_.real();
    cvl_tensor* out =
        choose_.one_in(4) ? arguments_[0].get() : tensor(shape_of(result), cvl_tensor_dtype(result.get()));
    if (out != nullptr) succeeds(call(&out));
    return result;
  }

 private:
  cvl_tensor* tensor(Shape shape, cvl_dtype dtype = 0) {
    if (choose_.one_in(64)) return arguments_.emplace_back(choose_.among(held_)).get();
    if (choose_.one_in(64)) shape = any_shape(choose_);
    return arguments_.emplace_back(make_tensor(choose_, dtype != 0 ? dtype : dtype_, shape)).get();
  }
  cvl_tensor* optional(const Shape& shape) { return choose_.one_in(2) ? tensor(shape) : nullptr; }

  cvl_tensor* pictures() { return laid_out(sizes_.batch, sizes_.channels, sizes_.input); }

  cvl_tensor* laid_out(int64_t count, int64_t channels, const int64_t* sides, Shape shape = {}) {
    const cvl_layout layout = sizes_.window.layout;
    const Shape own = layout == CVL_NCHW   ? Shape{count, channels, sides[0], sides[1]}
                      : layout == CVL_NHWC ? Shape{count, sides[0], sides[1], channels}
                                           : Shape{channels, sides[0], sides[1], count};
    shape.insert(shape.end(), own.begin(), own.end());
    return tensor(shape);
  }

  /// For the kernels whose last numbers are alpha and beta.
  template <class Function, class... Arguments>
  Call scaling(Function function, Arguments... arguments) {
    return [=, this, alpha = choose_.real()](cvl_tensor** out) {
      return function(arguments..., alpha, beta_, out, nullptr);
    };
  }

  Call convolution() {
    const auto& [window, batch, channels, filters, kernel, input, output] = sizes_;
    sizes_.window.layout = cvl_layout(choose_.mostly(choose_.among({0, 0, 1, 2, 3})));
    const bool is_local = choose_.one_in(4);
    const cvl_tensor* x = pictures();
    const cvl_tensor* w = laid_out(filters, group_channels_, kernel, is_local ? Shape{output[0], output[1]} : Shape{});
    const cvl_tensor* dy = window.layout == CVL_CHWN_MODULE_FIRST ? tensor({output[0], output[1], filters, batch})
                                                                  : laid_out(batch, filters, output);
    const size_t pass = choose_.below(3);
    if (pass == 0) return scaling(is_local ? cvl_local2d : cvl_conv2d, x, w, optional({filters}), &window);
    const int64_t height = choose_.mostly(pass == 1 ? input[0] : kernel[0]);
    const int64_t width = choose_.mostly(pass == 1 ? input[1] : kernel[1]);
    if (pass == 1)
      return scaling(is_local ? cvl_local2d_grad_input : cvl_conv2d_grad_input, dy, w, height, width, &window);
    if (is_local) return scaling(cvl_local2d_grad_weight, x, dy, height, width, &window);
    return scaling(cvl_conv2d_grad_weight, x, dy, height, width, choose_.one_in(3) ? choose_.integer() : 0, &window);
  }

  Call deformable() {
    const auto& [window, batch, channels, filters, kernel, input, output] = sizes_;
    const int64_t taps = kernel[0] * kernel[1] * choose_.among({1, 1, 2});
    const cvl_tensor* x = pictures();
    const cvl_tensor* offset = tensor({batch, 2 * taps, output[0], output[1]});
    const cvl_tensor* mask = optional({batch, taps, output[0], output[1]});
    if (choose_.one_in(2))
      return bound(cvl_deform_im2col, x, offset, mask, choose_.mostly(kernel[0]), kernel[1], &window);
    const cvl_tensor* w = laid_out(filters, group_channels_, kernel);
    return bound(cvl_deform_conv2d, x, offset, w, optional({filters}), mask, &window);
  }

  Call columns() {
    const auto& [window, batch, channels, filters, kernel, input, output] = sizes_;
    const int64_t tall = choose_.mostly(kernel[0]);
    if (choose_.one_in(2)) return bound(cvl_im2col, pictures(), tall, kernel[1], &window);
    const cvl_tensor* taps = choose_.one_in(2)
                                 ? tensor({batch, channels, kernel[0], kernel[1], output[0], output[1]})
                                 : tensor({batch, channels * kernel[0] * kernel[1], output[0] * output[1]});
    return [=, this, height = choose_.mostly(input[0]), flip = int32_t(choose_.below(2))](cvl_tensor** out) {
      return cvl_col2im(taps, height, sizes_.input[1], tall, sizes_.kernel[1], &sizes_.window, flip, beta_, out,
                        nullptr);
    };
  }

  Call relayout() {
    if (choose_.one_in(4)) return bound(cvl_relayout_weight, tensor(any_shape(choose_)));
    const cvl_dtype dtype = choose_.among({CVL_INT8, CVL_UINT8, CVL_INT4, CVL_UINT4, CVL_INT32});
    const bool has_pairs = cvl_dtype_bits(dtype) == 4;
    cvl_quantised sides[2];
    for (cvl_quantised& side : sides) {
      side = {sizeof side, CVL_PACKED_NCHW, cvl_dtype(choose_.mostly(dtype)), float(choose_.real()),
              choose_.one_in(4) ? int32_t(choose_.integer()) : 0};
    }
    choose_.among(sides).packing = cvl_packing(choose_.mostly(choose_.between(CVL_PACKED_NHWC, CVL_PACKED_NCHW64)));
    Shape shape{sizes_.batch, sizes_.channels, sizes_.input[0], sizes_.input[1]};
    if (sides[0].packing == CVL_PACKED_NCHW4) shape.push_back(4);
    if (sides[0].packing == CVL_PACKED_NCHW64) shape.push_back(has_pairs ? 32 : 64);
    const cvl_tensor* x = tensor(shape, has_pairs ? CVL_UINT8 : dtype);
    int64_t extents[3];
    for (int64_t& extent : extents) extent = choose_.one_in(4) ? choose_.integer() : 0;
    return [=, groups = sizes_.window.groups](cvl_tensor** out) {
      return cvl_relayout(x, &sides[0], &sides[1], groups, extents[0], extents[1], extents[2], out, nullptr);
    };
  }

  Call elementwise() {
    Shape shape = any_shape(choose_);
    const cvl_tensor* x = tensor(shape);
    const Shape channels{shape.size() > 1 ? shape[1] : 1};
    const double number = choose_.real();
    switch (choose_.below(8)) {
      case 0:
        return bound(choose_.among({cvl_relu, cvl_sigmoid, cvl_tanh, cvl_exp, cvl_silu, cvl_mish}), x);
      case 1:
        return bound(choose_.among({cvl_add_scalar, cvl_leaky_relu, cvl_elu}), x, number);
      case 2:
        return bound(cvl_clip, x, number, choose_.real());
      case 3:
        for (int64_t& size : shape) size = choose_.one_in(3) ? 1 : size;
        return bound(cvl_add, x, tensor(shape), number);
      case 4:
        succeeds(cvl_fill_channels(x, tensor(channels), nullptr));
        return bound(cvl_cast, x, any_dtype(choose_));
      case 5:
        return bound(cvl_softmax, x, int32_t(choose_.integer()), number);
      default:
        const auto activation = cvl_activation(choose_.mostly(choose_.between(CVL_IDENTITY, CVL_MISH)));
        return bound(cvl_bias_activation, x, tensor(channels), activation);
    }
  }

  Call spatial() {
    const int64_t stride = choose_.mostly(choose_.between(1, 3));
    const int64_t side = 6 * choose_.between(1, 2);
    const cvl_tensor* x = choose_.one_in(2) ? pictures() : tensor({sizes_.batch, sizes_.channels, side, side});
    const size_t kernel = choose_.below(6);
    if (kernel == 0) return scaling(cvl_upsample, x, stride);
    if (kernel == 1) return scaling(cvl_upsample_grad, x, stride);
    if (kernel == 2) {
      const double alpha = choose_.real();
      succeeds(cvl_shortcut(x, alpha, beta_ + alpha, pictures(), nullptr));
      return bound(cvl_reorg, x, stride);
    }
    const int64_t first = choose_.mostly(kernel == 3 ? choose_.size() : sizes_.kernel[0]);
    const auto mode = int32_t(choose_.mostly(choose_.between(0, 3)));
    if (kernel != 3) return bound(cvl_max_pool2d, x, first, sizes_.kernel[1], &sizes_.window, mode % 2);
    return bound(cvl_resize, x, choose_.one_in(3) ? choose_.integer() : 0, first, side, mode);
  }

  Choices& choose_;
  const std::vector<Tensor>& held_;
  cvl_dtype dtype_;
  Geometry sizes_;
  int64_t group_channels_;
  double beta_ = 0;
  std::vector<Tensor> arguments_;
};

}  // namespace

Tensor call_kernel(Choices& choose, const std::vector<Tensor>& held) { return KernelCalls(choose, held).run(); }

}  // namespace convlite::fuzz
