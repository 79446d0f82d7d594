#include "lite/kernels/kernels.hpp"

#include "c_api/handles.hpp"

using namespace convlite;
using namespace convlite::c_api;

namespace {

using Kind = ops::Function::Kind;

/// The whole of an entry point whose `body` writes a target.
template <class Body>
cvl_status compute(cvl_tensor** out, cvl_stream stream, Body body) noexcept {
  return guard([&] {
    cvl_tensor*& handle = need(out, "out");
    Tensor result = optional_tensor(handle);
    body(kernels::Target{result, stream});
    if (handle == nullptr) handle = std::make_unique<cvl_tensor>(std::move(result)).release();
  });
}

template <class Enum>
Enum to_enum(int32_t number, Enum last, const char* name) {
  require(number >= 0 && number <= int32_t(last), name, " is ", number, ", but must be from 0 to ", int32_t(last));
  return Enum(number);
}

template <class Struct>
Struct sized(const Struct& given, const char* name) {
  require(given.size >= sizeof(Struct), name, "'s size is ", given.size, ", but must be set to its sizeof, ",
          sizeof(Struct));
  return given;
}

template <class Number>
Number or_one(Number value) {
  return value != 0 ? value : 1;
}

kernels::Convolution to_convolution(const cvl_window* pointer, int64_t height = 1, int64_t width = 1) {
  const cvl_window given = pointer != nullptr ? sized(*pointer, "window") : cvl_window{};
  const auto axis = [&](int index, int64_t size) {
    const ops::WindowAxis result{size, or_one(given.stride[index]), or_one(given.dilation[index]), given.padding[index],
                                 given.padding[2 + index]};
    result.validate();
    return result;
  };
  return {{axis(0, height), axis(1, width)},
          or_one(given.groups),
          to_enum(given.layout, kernels::Order::ChwnModuleFirst, "layout")};
}

ops::Window to_window(const cvl_window* pointer, int64_t height, int64_t width) {
  const kernels::Convolution conv = to_convolution(pointer, height, width);
  require(conv.groups == 1 && conv.order == kernels::Order::Nchw,
          "this function's window takes no groups and no layout");
  return conv.window;
}

kernels::Quantised to_quantised(const cvl_quantised* pointer, const char* name, DType otherwise) {
  const cvl_quantised given = sized(need(pointer, name), name);
  const DType dtype = given.dtype != 0 ? to_dtype(given.dtype) : otherwise;
  require(dtype == DType::I32 || (bit_width(dtype) <= 8 && dtype != DType::Bool), dtype, " is not a quantised type");
  return {to_enum(given.packing, kernels::Packing::Nchw64, "packing"), {dtype, or_one(given.scale), given.zero_point}};
}

cvl_status activate(std::string_view name, const cvl_tensor* x, Kind kind, cvl_tensor** out, cvl_stream stream,
                    double alpha = 0, double beta = 0) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::activate(name, need_tensor(x, "x"), {}, {kind, float(alpha), float(beta)}, target);
  });
}

}  // namespace

cvl_status cvl_conv2d(const cvl_tensor* x, const cvl_tensor* w, const cvl_tensor* bias, const cvl_window* window,
                      double alpha, double beta, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::conv2d(need_tensor(x, "x"), need_tensor(w, "w"), optional_tensor(bias), to_convolution(window),
                    {alpha, beta}, target);
  });
}

cvl_status cvl_conv2d_grad_input(const cvl_tensor* dy, const cvl_tensor* w, int64_t height, int64_t width,
                                 const cvl_window* window, double alpha, double beta, cvl_tensor** out,
                                 cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::conv2d_grad_input(need_tensor(dy, "dy"), need_tensor(w, "w"), {height, width}, to_convolution(window),
                               {alpha, beta}, target);
  });
}

cvl_status cvl_conv2d_grad_weight(const cvl_tensor* x, const cvl_tensor* dy, int64_t kernel_height,
                                  int64_t kernel_width, int64_t sum_width, const cvl_window* window, double alpha,
                                  double beta, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::conv2d_grad_weight(need_tensor(x, "x"), need_tensor(dy, "dy"), sum_width,
                                to_convolution(window, kernel_height, kernel_width), {alpha, beta}, target);
  });
}

cvl_status cvl_local2d(const cvl_tensor* x, const cvl_tensor* w, const cvl_tensor* bias, const cvl_window* window,
                       double alpha, double beta, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::local2d(need_tensor(x, "x"), need_tensor(w, "w"), optional_tensor(bias), to_convolution(window),
                     {alpha, beta}, target);
  });
}

cvl_status cvl_local2d_grad_input(const cvl_tensor* dy, const cvl_tensor* w, int64_t height, int64_t width,
                                  const cvl_window* window, double alpha, double beta, cvl_tensor** out,
                                  cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::local2d_grad_input(need_tensor(dy, "dy"), need_tensor(w, "w"), {height, width}, to_convolution(window),
                                {alpha, beta}, target);
  });
}

cvl_status cvl_local2d_grad_weight(const cvl_tensor* x, const cvl_tensor* dy, int64_t kernel_height,
                                   int64_t kernel_width, const cvl_window* window, double alpha, double beta,
                                   cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::local2d_grad_weight(need_tensor(x, "x"), need_tensor(dy, "dy"),
                                 to_convolution(window, kernel_height, kernel_width), {alpha, beta}, target);
  });
}

cvl_status cvl_deform_conv2d(const cvl_tensor* x, const cvl_tensor* offset, const cvl_tensor* w, const cvl_tensor* bias,
                             const cvl_tensor* mask, const cvl_window* window, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::deform_conv2d(need_tensor(x, "x"), need_tensor(offset, "offset"), need_tensor(w, "w"),
                           optional_tensor(bias), optional_tensor(mask), to_convolution(window), target);
  });
}

cvl_status cvl_deform_im2col(const cvl_tensor* x, const cvl_tensor* offset, const cvl_tensor* mask,
                             int64_t kernel_height, int64_t kernel_width, const cvl_window* window, cvl_tensor** out,
                             cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::deform_im2col(need_tensor(x, "x"), need_tensor(offset, "offset"), optional_tensor(mask),
                           to_window(window, kernel_height, kernel_width), target);
  });
}

cvl_status cvl_im2col(const cvl_tensor* x, int64_t kernel_height, int64_t kernel_width, const cvl_window* window,
                      cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::im2col(need_tensor(x, "x"), to_window(window, kernel_height, kernel_width), target);
  });
}

cvl_status cvl_col2im(const cvl_tensor* columns, int64_t height, int64_t width, int64_t kernel_height,
                      int64_t kernel_width, const cvl_window* window, int32_t flip, double beta, cvl_tensor** out,
                      cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::col2im(need_tensor(columns, "columns"), {height, width}, to_window(window, kernel_height, kernel_width),
                    flip != 0, beta, target);
  });
}

cvl_status cvl_relayout(const cvl_tensor* x, const cvl_quantised* from, const cvl_quantised* to, int64_t groups,
                        int64_t channels, int64_t width, int64_t batch, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    const kernels::Quantised source = to_quantised(from, "from", need_tensor(x, "x").dtype);
    kernels::relayout(x->tensor, source, to_quantised(to, "to", source.numbers.dtype), groups, {channels, width, batch},
                      target);
  });
}

cvl_status cvl_relayout_weight(const cvl_tensor* w, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) { kernels::relayout_weight(need_tensor(w, "w"), target); });
}

cvl_status cvl_cast(const cvl_tensor* x, cvl_dtype dtype, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream,
                 [&](kernels::Target target) { kernels::cast(need_tensor(x, "x"), to_dtype(dtype), target); });
}

cvl_status cvl_fill_channels(const cvl_tensor* out, const cvl_tensor* values, cvl_stream stream) {
  return guard([&] { kernels::fill_channels(need_tensor(out, "out"), need_tensor(values, "values"), stream); });
}

cvl_status cvl_add(const cvl_tensor* x, const cvl_tensor* y, double alpha, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::add(need_tensor(x, "x"), need_tensor(y, "y"), alpha, target);
  });
}

cvl_status cvl_add_scalar(const cvl_tensor* x, double value, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) { kernels::add_scalar(need_tensor(x, "x"), value, target); });
}

cvl_status cvl_relu(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream) {
  return activate("relu", x, Kind::Relu, out, stream);
}

cvl_status cvl_leaky_relu(const cvl_tensor* x, double slope, cvl_tensor** out, cvl_stream stream) {
  return activate("leaky_relu", x, Kind::LeakyRelu, out, stream, slope);
}

cvl_status cvl_elu(const cvl_tensor* x, double alpha, cvl_tensor** out, cvl_stream stream) {
  return activate("elu", x, Kind::Elu, out, stream, alpha);
}

cvl_status cvl_clip(const cvl_tensor* x, double low, double high, cvl_tensor** out, cvl_stream stream) {
  return activate("clip", x, Kind::Clip, out, stream, low, high);
}

cvl_status cvl_sigmoid(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream) {
  return activate("sigmoid", x, Kind::Sigmoid, out, stream);
}

cvl_status cvl_tanh(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream) {
  return activate("tanh", x, Kind::Tanh, out, stream);
}

cvl_status cvl_exp(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream) {
  return activate("exp", x, Kind::Exp, out, stream);
}

cvl_status cvl_silu(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream) {
  return activate("silu", x, Kind::Silu, out, stream);
}

cvl_status cvl_mish(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream) {
  return activate("mish", x, Kind::Mish, out, stream);
}

cvl_status cvl_bias_activation(const cvl_tensor* x, const cvl_tensor* bias, cvl_activation activation, cvl_tensor** out,
                               cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    constexpr std::array kKinds{Kind::Identity, Kind::Relu, Kind::Sigmoid, Kind::Tanh, Kind::Silu, Kind::Mish};
    const Kind kind = kKinds[to_enum<size_t>(activation, CVL_MISH, "activation")];
    kernels::activate("bias_activation", need_tensor(x, "x"), need_tensor(bias, "bias"), {kind}, target);
  });
}

cvl_status cvl_shortcut(const cvl_tensor* x, double alpha, double beta, const cvl_tensor* out, cvl_stream stream) {
  return guard([&] { kernels::shortcut(need_tensor(x, "x"), need_tensor(out, "out"), {alpha, beta}, stream); });
}

cvl_status cvl_softmax(const cvl_tensor* x, int32_t axis, double temperature, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream,
                 [&](kernels::Target target) { kernels::softmax(need_tensor(x, "x"), axis, temperature, target); });
}

cvl_status cvl_max_pool2d(const cvl_tensor* x, int64_t kernel_height, int64_t kernel_width, const cvl_window* window,
                          int32_t ceil_mode, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::max_pool2d(need_tensor(x, "x"), to_window(window, kernel_height, kernel_width), ceil_mode != 0, target);
  });
}

cvl_status cvl_resize(const cvl_tensor* x, int64_t channels, int64_t height, int64_t width, cvl_resizing mode,
                      cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::resize(need_tensor(x, "x"), channels, {height, width},
                    to_enum(mode, kernels::Resizing::BilinearAlignedCorners, "mode"), target);
  });
}

cvl_status cvl_upsample(const cvl_tensor* x, int64_t stride, double alpha, double beta, cvl_tensor** out,
                        cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::upsample(need_tensor(x, "x"), stride, {alpha, beta}, target);
  });
}

cvl_status cvl_upsample_grad(const cvl_tensor* dy, int64_t stride, double alpha, double beta, cvl_tensor** out,
                             cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) {
    kernels::upsample_grad(need_tensor(dy, "dy"), stride, {alpha, beta}, target);
  });
}

cvl_status cvl_reorg(const cvl_tensor* x, int64_t stride, cvl_tensor** out, cvl_stream stream) {
  return compute(out, stream, [&](kernels::Target target) { kernels::reorg(need_tensor(x, "x"), stride, target); });
}
