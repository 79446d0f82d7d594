//! Element types.

use std::fmt;

use convlite_sys as sys;

use crate::ffi;

/// The type of a tensor's elements. A later library may have more than these.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DType(pub(crate) sys::cvl_dtype);

#[allow(missing_docs)]
impl DType {
    pub const F64: Self = Self(sys::CVL_FLOAT64);
    pub const F32: Self = Self(sys::CVL_FLOAT32);
    pub const F16: Self = Self(sys::CVL_FLOAT16);
    pub const BF16: Self = Self(sys::CVL_BFLOAT16);
    pub const I64: Self = Self(sys::CVL_INT64);
    pub const I32: Self = Self(sys::CVL_INT32);
    pub const I16: Self = Self(sys::CVL_INT16);
    pub const I8: Self = Self(sys::CVL_INT8);
    pub const I4: Self = Self(sys::CVL_INT4);
    pub const U64: Self = Self(sys::CVL_UINT64);
    pub const U32: Self = Self(sys::CVL_UINT32);
    pub const U16: Self = Self(sys::CVL_UINT16);
    pub const U8: Self = Self(sys::CVL_UINT8);
    pub const U4: Self = Self(sys::CVL_UINT4);
    pub const BOOL: Self = Self(sys::CVL_BOOL);

    /// The size of one element. The 4-bit types hold the even index in the low nibble.
    pub fn bits(self) -> usize {
        // SAFETY: the call takes any number.
        unsafe { sys::cvl_dtype_bits(self.0) as usize }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the call takes any number, and gives a literal or null.
        formatter.pad(&unsafe { ffi::text(sys::cvl_dtype_name(self.0)) }.unwrap_or_default())
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

mod private {
    pub trait Sealed {}
}

/// A number for which every bit pattern is valid. Booleans and the 4-bit types are reached as bytes.
pub trait Element: Copy + Send + Sync + 'static + private::Sealed {
    /// Its type in a tensor.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($element:ty: $dtype:ident),*) => {
        $(impl private::Sealed for $element {}
        impl Element for $element {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}

elements!(f64: F64, f32: F32, i64: I64, i32: I32, i16: I16, i8: I8, u64: U64, u32: U32, u16: U16, u8: U8);
#[cfg(feature = "half")]
elements!(half::f16: F16, half::bf16: BF16);
