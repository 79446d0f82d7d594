// The kernel library, which convlite.ops wraps. Every argument is positional, and `out` comes last.
#include <array>

#include "exchange.hpp"

namespace convlite::python {
namespace {

/// The tensors of one call, which are read under the next of its names.
class Arguments {
 public:
  explicit Arguments(const std::vector<std::string_view>& names) : name_(names.begin()) {}

  Exchange exchange;

  template <class Parameter, class Given>
  auto convert(const Given& given) {
    if constexpr (std::is_same_v<Parameter, const cvl_tensor*>) {
      const std::string_view name = *name_++;
      return (tensors_.at(count_++) = given.is_none() ? cvl::Tensor() : exchange.read(given, name, Hold::Borrowed))
          .get();
    } else if constexpr (std::is_pointer_v<Parameter>) {
      return &given;
    } else {
      return given;
    }
  }

  /// Whether the call will be over sooner than another thread could use the GIL.
  bool are_tiny(const cvl::Tensor& out) const {
    const auto is_tiny = [](const cvl::Tensor& tensor) {
      constexpr int64_t kMostElements = 1024;
      return !tensor || (tensor.device() == CVL_DEVICE_CPU && cvl_tensor_count(tensor.get()) <= kMostElements);
    };
    return out && is_tiny(out) && std::all_of(tensors_.begin(), tensors_.begin() + count_, is_tiny);
  }

 private:
  std::vector<std::string_view>::const_iterator name_;
  std::array<cvl::Tensor, 5> tensors_;
  size_t count_ = 0;
};

/// What Python passes for a C parameter.
template <class Parameter>
using Given = std::conditional_t<std::is_same_v<Parameter, const cvl_tensor*>, py::handle,
                                 const std::remove_pointer_t<Parameter>&>;

/// Binds a C function whose last two parameters are `out` and the stream.
template <class... Parameters>
void bind(py::module_& module, const char* name, cvl_status (*function)(Parameters...),
          const std::vector<std::string_view>& tensor_names) {
  using All = std::tuple<Parameters...>;
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    module.def(name, [=](Given<std::tuple_element_t<kIndex, All>>... given, py::handle out) -> py::object {
      Arguments arguments(tensor_names);
      const std::tuple converted{arguments.convert<std::tuple_element_t<kIndex, All>>(given)...};
      cvl::Tensor target = out.is_none() ? cvl::Tensor() : arguments.exchange.write(out, "out", Hold::BorrowedToWrite);
      cvl_tensor* result = target.get();
      const auto call = [&] {
        cvl::check(function(std::get<kIndex>(converted)..., &result, arguments.exchange.stream()));
      };
      arguments.are_tiny(target) ? call() : unlocked(call);
      return target ? py::reinterpret_borrow<py::object>(out) : arguments.exchange.give(cvl::Tensor(result));
    });
  }(std::make_index_sequence<sizeof...(Parameters) - 2>{});
}

// These give the functions that only update a tensor the form of the others.

cvl_status fill(double value, cvl_tensor** out, cvl_stream stream) { return cvl_tensor_fill(*out, value, stream); }

cvl_status fill_channels(const cvl_tensor* values, cvl_tensor** out, cvl_stream stream) {
  return cvl_fill_channels(*out, values, stream);
}

cvl_status shortcut(const cvl_tensor* x, double alpha, double beta, cvl_tensor** out, cvl_stream stream) {
  return cvl_shortcut(x, alpha, beta, *out, stream);
}

cvl_window make_window(int64_t stride_y, int64_t stride_x, int64_t dilation_y, int64_t dilation_x, int64_t top,
                       int64_t left, int64_t bottom, int64_t right, int64_t groups, cvl_layout layout) {
  return {
      sizeof(cvl_window), {stride_y, stride_x}, {dilation_y, dilation_x}, {top, left, bottom, right}, groups, layout};
}

cvl_quantised make_quantised(cvl_packing packing, py::handle dtype, float scale, int32_t zero_point) {
  return {sizeof(cvl_quantised), packing, dtype.is_none() ? 0 : to_dtype(dtype), scale, zero_point};
}

}  // namespace

void bind_kernels(py::module_& module) {
  py::module_ kernels = module.def_submodule("kernels");
  py::class_<cvl_window>(kernels, "Window").def(py::init(&make_window));
  py::class_<cvl_quantised>(kernels, "Quantised").def(py::init(&make_quantised));
  kernels.def("dtype_number", to_dtype);
  bind(kernels, "conv2d", cvl_conv2d, {"x", "w", "bias"});
  bind(kernels, "conv2d_grad_input", cvl_conv2d_grad_input, {"dy", "w"});
  bind(kernels, "conv2d_grad_weight", cvl_conv2d_grad_weight, {"x", "dy"});
  bind(kernels, "local2d", cvl_local2d, {"x", "w", "bias"});
  bind(kernels, "local2d_grad_input", cvl_local2d_grad_input, {"dy", "w"});
  bind(kernels, "local2d_grad_weight", cvl_local2d_grad_weight, {"x", "dy"});
  bind(kernels, "deform_conv2d", cvl_deform_conv2d, {"x", "offset", "w", "bias", "mask"});
  bind(kernels, "deform_im2col", cvl_deform_im2col, {"x", "offset", "mask"});
  bind(kernels, "im2col", cvl_im2col, {"x"});
  bind(kernels, "col2im", cvl_col2im, {"columns"});
  bind(kernels, "relayout", cvl_relayout, {"x"});
  bind(kernels, "relayout_weight", cvl_relayout_weight, {"w"});
  bind(kernels, "cast", cvl_cast, {"x"});
  bind(kernels, "fill", fill, {});
  bind(kernels, "fill_channels", fill_channels, {"value"});
  bind(kernels, "add", cvl_add, {"x", "y"});
  bind(kernels, "add_scalar", cvl_add_scalar, {"x"});
  bind(kernels, "bias_activation", cvl_bias_activation, {"x", "bias"});
  bind(kernels, "relu", cvl_relu, {"x"});
  bind(kernels, "leaky_relu", cvl_leaky_relu, {"x"});
  bind(kernels, "elu", cvl_elu, {"x"});
  bind(kernels, "clip", cvl_clip, {"x"});
  bind(kernels, "sigmoid", cvl_sigmoid, {"x"});
  bind(kernels, "tanh", cvl_tanh, {"x"});
  bind(kernels, "exp", cvl_exp, {"x"});
  bind(kernels, "silu", cvl_silu, {"x"});
  bind(kernels, "mish", cvl_mish, {"x"});
  bind(kernels, "max_pool2d", cvl_max_pool2d, {"x"});
  bind(kernels, "resize", cvl_resize, {"x"});
  bind(kernels, "upsample", cvl_upsample, {"x"});
  bind(kernels, "upsample_grad", cvl_upsample_grad, {"dy"});
  bind(kernels, "reorg", cvl_reorg, {"x"});
  bind(kernels, "shortcut", shortcut, {"x"});
  bind(kernels, "softmax", cvl_softmax, {"x"});
}

}  // namespace convlite::python
