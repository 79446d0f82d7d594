//! Tensors by who holds their memory: how they are made, and how they are seen another way.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::{fmt, ptr};

use convlite_sys as sys;

use crate::error::{Result, require};
use crate::ffi::{Handle, create, hand_over, rank};
use crate::{DType, Device, Element, TensorRef};

/// A strided tensor. Use it through [`Tensor`], [`TensorView`] and [`TensorViewMut`], which all give a [`TensorRef`].
pub struct TensorBase<Access> {
    handle: Handle<sys::cvl_tensor>,
    access: PhantomData<Access>,
}

/// The access of a tensor that owns its memory.
pub enum Owned {}

/// A tensor that owns its memory.
pub type Tensor = TensorBase<Owned>;
/// A tensor that reads borrowed memory.
pub type TensorView<'a> = TensorBase<&'a [u8]>;
/// A tensor that reads and writes borrowed memory.
pub type TensorViewMut<'a> = TensorBase<&'a mut [u8]>;

const UNKNOWN_SIZE: usize = usize::MAX;

/// The arguments of `cvl_tensor_wrap`. It checks that forward strides stay within `bytes`.
pub(crate) struct Memory<'a> {
    pub dtype: DType,
    pub shape: &'a [usize],
    pub strides: Option<&'a [isize]>,
    pub device: Device,
    pub data: *mut c_void,
    pub bytes: usize,
}

impl<'a> Memory<'a> {
    pub fn host<T>(dtype: DType, shape: &'a [usize], data: *const [T]) -> Self {
        let bytes = data.len() * size_of::<T>();
        Self { dtype, shape, strides: None, device: Device::Cpu, data: data.cast_mut().cast(), bytes }
    }

    /// # Safety
    /// The memory that the strides reach allows the access, until `release` or else for the access's lifetime.
    unsafe fn wrap_with<Access>(self, release: sys::cvl_release_fn, user: *mut c_void) -> Result<TensorBase<Access>> {
        let Self { dtype, shape, strides, device, data, bytes } = self;
        require(strides.is_none_or(|strides| strides.len() == shape.len()), || {
            format!("shape {shape:?} needs {} strides", shape.len())
        })?;
        let needed = shape.iter().fold(dtype.bits(), |bits, &size| bits.saturating_mul(size)).div_ceil(8);
        require(strides.is_some() || bytes == UNKNOWN_SIZE || bytes <= needed, || {
            format!("{dtype}{shape:?} needs {needed} bytes, but its buffer has {bytes}")
        })?;
        let strides = strides.map_or(ptr::null(), |strides| strides.as_ptr().cast());
        let sizes = shape.as_ptr().cast();
        create!(cvl_tensor_wrap(dtype.0, rank(shape), sizes, strides, device.raw(), data, bytes, release, user))
            .map(TensorBase::new)
    }

    /// # Safety
    /// The memory that the strides reach allows the access, for its lifetime.
    pub unsafe fn wrap<Access>(self) -> Result<TensorBase<Access>> {
        // SAFETY: as the caller promises.
        unsafe { self.wrap_with(None, ptr::null_mut()) }
    }
}

impl<Access> TensorBase<Access> {
    /// The caller chooses an access that the memory allows.
    pub(crate) fn new(handle: Handle<sys::cvl_tensor>) -> Self {
        Self { handle, access: PhantomData }
    }

    /// Memory from elsewhere, such as another library's on a GPU. No strides mean row-major.
    ///
    /// # Safety
    /// `data` is the first element on `device`. Every element is initialised, and allows this access for as long as
    /// the tensor and the GPU work queued on it last. Elements that can be written do not overlap.
    pub unsafe fn from_raw_parts(
        data: *mut c_void,
        dtype: DType,
        shape: &[usize],
        strides: Option<&[isize]>,
        device: Device,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe { Memory { dtype, shape, strides, device, data, bytes: UNKNOWN_SIZE }.wrap() }
    }

    /// A range of one axis.
    pub fn slice(self, axis: usize, range: Range<usize>) -> Result<Self> {
        require(range.start <= range.end, || format!("the range {range:?} runs backwards"))?;
        self.slice_by(axis, range.start, range.len(), 1)
    }

    /// `count` elements of one axis, from `start`, `step` apart.
    pub fn slice_by(self, axis: usize, start: usize, count: usize, step: isize) -> Result<Self> {
        require(step != 0, || "the step of a slice is zero".into())?;
        let axis = axis.try_into().unwrap_or(i32::MAX);
        create!(cvl_tensor_slice(self.raw(), axis, start as i64, count as i64, step as i64)).map(Self::new)
    }

    /// The same elements in another shape. Fails where the strides would need a copy.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        create!(cvl_tensor_reshape(self.raw(), rank(shape), shape.as_ptr().cast())).map(Self::new)
    }

    /// Axis `i` of the result is axis `order[i]` of this.
    pub fn transpose(self, order: &[usize]) -> Result<Self> {
        create!(cvl_tensor_transpose(self.raw(), rank(order), order.as_ptr().cast())).map(Self::new)
    }
}

impl Tensor {
    /// A row-major tensor of zeros.
    pub fn zeros(dtype: DType, shape: &[usize], device: Device) -> Result<Self> {
        Self::uninitialised(dtype, shape, device)?.zeroed()
    }

    /// The same, in host memory that `device` copies from and to at full speed.
    pub fn pinned(dtype: DType, shape: &[usize], device: Device) -> Result<Self> {
        Self::new(create!(cvl_tensor_create_pinned(dtype.0, rank(shape), shape.as_ptr().cast(), device.raw()))?)
            .zeroed()
    }

    /// Takes over row-major elements, without a copy.
    pub fn from_vec<T: Element>(mut elements: Vec<T>, shape: &[usize]) -> Result<Self> {
        let memory = Memory::host(T::DTYPE, shape, ptr::slice_from_raw_parts(elements.as_mut_ptr(), elements.len()));
        // SAFETY: the elements stay where they are until the release drops the vector.
        hand_over(elements, |release, user| unsafe { memory.wrap_with(release, user) })
    }

    /// It must be written before anyone may read it.
    pub(crate) fn uninitialised(dtype: DType, shape: &[usize], device: Device) -> Result<Self> {
        create!(cvl_tensor_create(dtype.0, rank(shape), shape.as_ptr().cast(), device.raw())).map(Self::new)
    }

    fn zeroed(mut self) -> Result<Self> {
        self.clear()?;
        Ok(self)
    }
}

impl<'a> TensorView<'a> {
    /// Row-major elements.
    pub fn from_slice<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<Self> {
        // SAFETY: the slice is borrowed for as long, and the library checks its size.
        unsafe { Memory::host(T::DTYPE, shape, elements).wrap() }
    }

    /// Elements that lie `strides` apart along each axis.
    pub fn from_strided<T: Element>(elements: &'a [T], shape: &[usize], strides: &[usize]) -> Result<Self> {
        let forward: Vec<isize> = strides.iter().map(|&stride| stride.try_into().unwrap_or(isize::MAX)).collect();
        // SAFETY: the slice is borrowed for as long, and the library checks forward strides against its size.
        unsafe { Memory { strides: Some(&forward), ..Memory::host(T::DTYPE, shape, elements) }.wrap() }
    }

    /// Row-major elements of any type.
    pub fn from_bytes(bytes: &'a [u8], dtype: DType, shape: &[usize]) -> Result<Self> {
        let aligned = bytes.is_empty() || bytes.as_ptr().addr() % dtype.bits().div_ceil(8) == 0;
        require(aligned, || format!("the bytes are not aligned to {dtype} elements"))?;
        // SAFETY: the slice is borrowed for as long, and the library checks its size.
        unsafe { Memory::host(dtype, shape, bytes).wrap() }
    }
}

impl<'a> TensorViewMut<'a> {
    /// Row-major elements.
    pub fn from_mut_slice<T: Element>(elements: &'a mut [T], shape: &[usize]) -> Result<Self> {
        // SAFETY: the slice is borrowed for as long, and the library checks its size.
        unsafe { Memory::host(T::DTYPE, shape, ptr::from_mut(elements)).wrap() }
    }
}

impl From<Tensor> for TensorViewMut<'_> {
    fn from(tensor: Tensor) -> Self {
        Self::new(tensor.handle)
    }
}

impl<Access> Deref for TensorBase<Access> {
    type Target = TensorRef;

    fn deref(&self) -> &TensorRef {
        // SAFETY: the handle lives as long as `self`.
        unsafe { TensorRef::from_raw(self.handle.get()) }
    }
}

macro_rules! writable {
    ($($tensor:ty),*) => {
        $(impl DerefMut for $tensor {
            fn deref_mut(&mut self) -> &mut TensorRef {
                // SAFETY: the handle lives as long as `self`, which alone reaches the memory.
                unsafe { TensorRef::from_raw_mut(self.handle.get()) }
            }
        })*
    };
}
writable!(Tensor, TensorViewMut<'_>);

impl<Access> fmt::Debug for TensorBase<Access> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(formatter)
    }
}
