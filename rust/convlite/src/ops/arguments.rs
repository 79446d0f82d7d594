//! The kernels' arguments, and their forms in C.

use std::ptr;

use convlite_sys as sys;

use crate::{DType, TensorRef};

/// An argument, as the C function takes it. A pointer is good while the argument is borrowed.
pub(super) trait ToRaw<Raw> {
    fn to_raw(&self) -> Raw;
}

macro_rules! to_raw {
    ($($type:ty as $raw:ty: |$value:ident| $conversion:expr;)*) => {
        $(impl ToRaw<$raw> for $type {
            fn to_raw(&self) -> $raw {
                let $value = self;
                $conversion
            }
        })*
    };
}

to_raw! {
    &TensorRef as *const sys::cvl_tensor: |tensor| tensor.raw();
    Option<&TensorRef> as *const sys::cvl_tensor: |tensor| tensor.map_or(ptr::null(), TensorRef::raw);
    Window as *const sys::cvl_window: |window| &window.0;
    Quantised as *const sys::cvl_quantised: |quantised| &quantised.0;
    usize as i64: |size| i64::try_from(*size).unwrap_or(i64::MAX);
    i32 as i32: |number| *number;
    f64 as f64: |number| *number;
    bool as i32: |flag| i32::from(*flag);
    DType as i32: |dtype| dtype.0;
    Activation as i32: |activation| *activation as i32;
    Resizing as i32: |mode| *mode as i32;
}

/// The axes of pictures, and of filters. Local filters have the output's `[Ho, Wo]` in front.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(i32)]
pub enum Layout {
    /// `[N, C, H, W]` and `[O, I/G, Kh, Kw]`.
    Nchw = sys::CVL_NCHW,
    /// `[N, H, W, C]` and `[O, Kh, Kw, I/G]`.
    Nhwc = sys::CVL_NHWC,
    /// `[C, H, W, N]` and `[I/G, Kh, Kw, O]`.
    Chwn = sys::CVL_CHWN,
    /// As `Chwn`, but outputs and their gradients are `[Ho, Wo, O, N]`.
    ChwnModuleFirst = sys::CVL_CHWN_MODULE_FIRST,
}

/// How a window slides: by default one pixel at a time, with no padding, over one group of `Nchw` channels.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Window(sys::cvl_window);

impl Default for Window {
    fn default() -> Self {
        Self(sys::cvl_window { size: size_of::<sys::cvl_window>(), ..Default::default() })
    }
}

impl Window {
    /// The pixels from one position to the next.
    pub fn stride(self, down: u32, across: u32) -> Self {
        Self(sys::cvl_window { stride: [down.into(), across.into()], ..self.0 })
    }

    /// The pixels from one tap to the next.
    pub fn dilation(self, down: u32, across: u32) -> Self {
        Self(sys::cvl_window { dilation: [down.into(), across.into()], ..self.0 })
    }

    /// Top, left, bottom and right. Negative padding crops.
    pub fn padding(self, padding: [i64; 4]) -> Self {
        Self(sys::cvl_window { padding, ..self.0 })
    }

    /// For convolutions and local layers.
    pub fn groups(self, groups: u32) -> Self {
        Self(sys::cvl_window { groups: groups.into(), ..self.0 })
    }

    /// For convolutions and local layers.
    pub fn layout(self, layout: Layout) -> Self {
        Self(sys::cvl_window { layout: layout as i32, ..self.0 })
    }
}

/// How quantised channels lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(i32)]
#[allow(missing_docs)]
pub enum Packing {
    Nchw = sys::CVL_PACKED_NCHW,
    Nhwc = sys::CVL_PACKED_NHWC,
    Nchw4 = sys::CVL_PACKED_NCHW4,
    Nchw64 = sys::CVL_PACKED_NCHW64,
}

/// Integers `q` that stand for `scale * (q - zero_point)`. Four-bit ones lie in pairs in a `u8` tensor.
#[derive(Clone, Copy, Debug)]
pub struct Quantised(sys::cvl_quantised);

impl Quantised {
    /// The zero point is zero for the signed types.
    pub fn new(packing: Packing, dtype: DType, scale: f32, zero_point: i32) -> Self {
        let size = size_of::<sys::cvl_quantised>();
        Self(sys::cvl_quantised { size, packing: packing as i32, dtype: dtype.0, scale, zero_point })
    }
}

/// What follows a bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(i32)]
#[allow(missing_docs)]
pub enum Activation {
    Identity = sys::CVL_IDENTITY,
    Relu = sys::CVL_RELU,
    Sigmoid = sys::CVL_SIGMOID,
    Tanh = sys::CVL_TANH,
    Silu = sys::CVL_SILU,
    Mish = sys::CVL_MISH,
}

/// How a picture gets another size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(i32)]
pub enum Resizing {
    /// Each position is scaled, and rounded down.
    Nearest = sys::CVL_RESIZE_NEAREST,
    /// Crops, or repeats the last channel, row and column.
    Edge = sys::CVL_RESIZE_EDGE,
    /// Between pixels' centres.
    Bilinear = sys::CVL_RESIZE_BILINEAR,
    /// With the corner pixels kept.
    BilinearAlignedCorners = sys::CVL_RESIZE_BILINEAR_ALIGNED_CORNERS,
}
