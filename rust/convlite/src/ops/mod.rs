//! The kernel library: one operation on your own tensors, which may have any strides and must all be on one device.
//!
//! Each function gives a [`Call`], which runs into a new tensor or into yours. The function of the same name in
//! `convlite.h` has the full contract.

mod arguments;
mod call;

use convlite_sys as sys;

use arguments::ToRaw;
pub use arguments::{Activation, Layout, Packing, Quantised, Resizing, Window};
use call::Target;
pub use call::{Call, Current, in_place};

use crate::ffi::call;
use crate::{DType, Result, Stream, TensorRef};

type In<'a> = &'a TensorRef;

/// After its own arguments, each C function takes these fields of the `Target`.
macro_rules! kernels {
    ($scaled:literal, $fields:tt: $($(#[$doc:meta])* $name:ident = $function:ident $parameters:tt;)*) => {
        $(kernels!(@one $scaled, $fields, $(#[$doc])* $name, $function, $parameters);)*
    };
    (@one $scaled:literal, [$($field:ident),*], $(#[$doc:meta])* $name:ident, $function:ident, ($($argument:ident: $type:ty),*)) => {
        $(#[$doc])*
        #[allow(clippy::too_many_arguments)]
        pub fn $name<'a>($($argument: $type),*) -> Call<'a, $scaled> {
            // SAFETY: the arguments are borrowed for as long as the call lives, and `Call` vouches for the target.
            Call::new(move |target: Target| unsafe { sys::$function($($argument.to_raw(),)* $(target.$field),*) })
        }
    };
}

kernels! { true, [alpha, beta, out, stream]:
    /// Cross-correlation.
    conv2d = cvl_conv2d(x: In<'a>, w: In<'a>, bias: Option<In<'a>>, window: Window);
    /// Its gradient for an input of `height` by `width`.
    conv2d_grad_input = cvl_conv2d_grad_input(dy: In<'a>, w: In<'a>, height: usize, width: usize, window: Window);
    /// Its gradient for the filters. Unless `sum_width` is zero, each square of so many positions a side has its own.
    conv2d_grad_weight = cvl_conv2d_grad_weight(
        x: In<'a>, dy: In<'a>, kernel_height: usize, kernel_width: usize, sum_width: usize, window: Window);
    /// A convolution with filters for each output position.
    local2d = cvl_local2d(x: In<'a>, w: In<'a>, bias: Option<In<'a>>, window: Window);
    /// Its gradient for an input of `height` by `width`.
    local2d_grad_input = cvl_local2d_grad_input(dy: In<'a>, w: In<'a>, height: usize, width: usize, window: Window);
    /// Its gradient for the filters.
    local2d_grad_weight = cvl_local2d_grad_weight(
        x: In<'a>, dy: In<'a>, kernel_height: usize, kernel_width: usize, window: Window);
    /// Repeats each pixel `stride` times each way.
    upsample = cvl_upsample(x: In<'a>, stride: usize);
    /// Sums each square of `stride` pixels a side.
    upsample_grad = cvl_upsample_grad(dy: In<'a>, stride: usize);
}

kernels! { false, [out, stream]:
    /// Deformable convolution. For each tap and offset group, `offset` has a channel of y and one of x.
    deform_conv2d = cvl_deform_conv2d(
        x: In<'a>, offset: In<'a>, w: In<'a>, bias: Option<In<'a>>, mask: Option<In<'a>>, window: Window);
    /// What that multiplies, as `[C * taps, N, Ho, Wo]`.
    deform_im2col = cvl_deform_im2col(
        x: In<'a>, offset: In<'a>, mask: Option<In<'a>>, kernel_height: usize, kernel_width: usize, window: Window);
    /// From `[N, C, H, W]` to `[N, C * Kh * Kw, Ho * Wo]`.
    im2col = cvl_im2col(x: In<'a>, kernel_height: usize, kernel_width: usize, window: Window);
    /// Adds such columns to `beta` times pictures of `height` by `width`. `flip` turns the window by half a circle.
    col2im = cvl_col2im(
        columns: In<'a>, height: usize, width: usize, kernel_height: usize, kernel_width: usize, window: Window,
        flip: bool, beta: f64);
    /// Between `Packing::Nchw` and another. Zero for one of the last three takes what `x` has room for.
    relayout = cvl_relayout(
        x: In<'a>, from: Quantised, to: Quantised, groups: usize, channels: usize, width: usize, batch: usize);
    /// From `[O, I, Kh, Kw]` to `[O, I / 4, Kh, Kw, 4]`, padded with zeros.
    relayout_weight = cvl_relayout_weight(w: In<'a>);
    /// Floats round to the nearest float, and truncate and saturate to integers. Integers wrap.
    cast = cvl_cast(x: In<'a>, dtype: DType);
    /// `x + alpha * y`, broadcast as in NumPy.
    add = cvl_add(x: In<'a>, y: In<'a>, alpha: f64);
    /// `x + value`.
    add_scalar = cvl_add_scalar(x: In<'a>, value: f64);
    /// `max(x, 0)`.
    relu = cvl_relu(x: In<'a>);
    /// `x`, or `slope * x` below zero.
    leaky_relu = cvl_leaky_relu(x: In<'a>, slope: f64);
    /// `x`, or `alpha * (exp(x) - 1)` below zero.
    elu = cvl_elu(x: In<'a>, alpha: f64);
    /// `min(max(x, low), high)`.
    clip = cvl_clip(x: In<'a>, low: f64, high: f64);
    /// `1 / (1 + exp(-x))`.
    sigmoid = cvl_sigmoid(x: In<'a>);
    /// The hyperbolic tangent.
    tanh = cvl_tanh(x: In<'a>);
    /// The exponential.
    exp = cvl_exp(x: In<'a>);
    /// `x * sigmoid(x)`.
    silu = cvl_silu(x: In<'a>);
    /// `x * tanh(log(1 + exp(x)))`.
    mish = cvl_mish(x: In<'a>);
    /// The activation of `x` plus one value for each position of axis 1.
    bias_activation = cvl_bias_activation(x: In<'a>, bias: In<'a>, activation: Activation);
    /// Of `x / temperature`. A negative axis counts from the end.
    softmax = cvl_softmax(x: In<'a>, axis: i32, temperature: f64);
    /// Padding never wins, and NaN always does. With `ceil_mode`, a last partial window counts.
    max_pool2d = cvl_max_pool2d(x: In<'a>, kernel_height: usize, kernel_width: usize, window: Window, ceil_mode: bool);
    /// The result has the first `channels` channels, or for zero all.
    resize = cvl_resize(x: In<'a>, channels: usize, height: usize, width: usize, mode: Resizing);
    /// YOLOv2's move from space to depth.
    reorg = cvl_reorg(x: In<'a>, stride: usize);
}

/// Sets `out` to one value for each position of axis 1.
pub fn fill_channels(out: &mut TensorRef, values: &TensorRef, stream: Stream) -> Result<()> {
    call!(cvl_fill_channels(out.raw(), values.raw(), stream.as_raw()))
}

/// `out = beta * out + alpha * x`, where the larger of the two is stepped through by the ratio of their sides.
pub fn shortcut(x: &TensorRef, alpha: f64, beta: f64, out: &mut TensorRef, stream: Stream) -> Result<()> {
    call!(cvl_shortcut(x.raw(), alpha, beta, out.raw(), stream.as_raw()))
}
