//! What can be done with any tensor.

use std::{fmt, slice};

use convlite_sys as sys;

use crate::error::{Result, require};
use crate::ffi::{self, call, create};
use crate::{DType, Device, Element, Stream, Tensor, TensorView, TensorViewMut};

/// Any tensor, behind a reference: a shared one reads its elements, and an exclusive one may write them.
#[repr(transparent)]
pub struct TensorRef(sys::cvl_tensor);

/// The array of handles that references to tensors are.
pub(crate) fn handles(tensors: &[&TensorRef]) -> *const *const sys::cvl_tensor {
    tensors.as_ptr().cast()
}

impl TensorRef {
    /// # Safety
    /// The handle lives, and nothing writes its elements, for `'a`.
    pub(crate) unsafe fn from_raw<'a>(raw: *const sys::cvl_tensor) -> &'a Self {
        // SAFETY: as the caller promises; the type has no bytes of its own.
        unsafe { &*raw.cast() }
    }

    /// # Safety
    /// The handle lives, and nothing else reaches its elements, for `'a`.
    pub(crate) unsafe fn from_raw_mut<'a>(raw: *const sys::cvl_tensor) -> &'a mut Self {
        // SAFETY: as the caller promises; the type has no bytes of its own.
        unsafe { &mut *raw.cast_mut().cast() }
    }

    pub(crate) fn raw(&self) -> *const sys::cvl_tensor {
        &self.0
    }

    fn ask<T>(&self, query: unsafe extern "C" fn(*const sys::cvl_tensor) -> T) -> T {
        // SAFETY: each of a tensor's queries only needs a live handle.
        unsafe { query(self.raw()) }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        DType(self.ask(sys::cvl_tensor_dtype))
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        // SAFETY: there is one size for each axis, none negative, for as long as the handle lives.
        unsafe { ffi::array(self.ask(sys::cvl_tensor_shape).cast(), self.ask(sys::cvl_tensor_rank) as usize) }
    }

    /// In elements.
    pub fn strides(&self) -> &[isize] {
        // SAFETY: there is one stride for each axis, for as long as the handle lives.
        unsafe { ffi::array(self.ask(sys::cvl_tensor_strides).cast(), self.shape().len()) }
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.ask(sys::cvl_tensor_count) as usize
    }

    /// Whether the elements are dense and in row-major order.
    pub fn is_contiguous(&self) -> bool {
        self.ask(sys::cvl_tensor_is_contiguous) != 0
    }

    /// Where the elements are.
    pub fn device(&self) -> Device {
        Device::from_raw(self.ask(sys::cvl_tensor_device))
    }

    /// The first element's address on that device.
    pub fn as_ptr(&self) -> *mut std::ffi::c_void {
        self.ask(sys::cvl_tensor_data)
    }

    /// A view, to slice or reshape.
    pub fn view(&self) -> TensorView<'_> {
        TensorView::new(self.share())
    }

    /// A view that can write.
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        TensorViewMut::new(self.share())
    }

    /// The elements of a contiguous host tensor.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        // SAFETY: `dense` has checked the memory, which stays unchanged while `self` is borrowed.
        Ok(unsafe { slice::from_raw_parts(self.dense(T::DTYPE)?, self.count()) })
    }

    /// The elements of a contiguous host tensor.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        // SAFETY: `dense` has checked the memory, which only `self` reaches.
        Ok(unsafe { slice::from_raw_parts_mut(self.dense(T::DTYPE)?, self.count()) })
    }

    /// The memory of a contiguous host tensor of any type.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        // SAFETY: `dense` has checked the memory, which stays unchanged while `self` is borrowed.
        Ok(unsafe { slice::from_raw_parts(self.dense(self.dtype())?, self.byte_count()) })
    }

    /// The elements in row-major order, from any device.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.as_slice().map(<[T]>::to_vec).or_else(|_| Ok(self.to(Device::Cpu)?.as_slice()?.to_vec()))
    }

    /// A row-major copy.
    pub fn to(&self, device: Device) -> Result<Tensor> {
        let mut copy = Tensor::uninitialised(self.dtype(), self.shape(), device)?;
        if self.dtype().bits() < 8 {
            copy.clear()?; // The copy may leave half of the last byte.
        }
        copy.copy_from(self)?;
        Ok(copy)
    }

    /// Copies a tensor of the same type and shape, with any strides.
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        self.copy_from_on(source, Stream::default())
    }

    /// The same, in the order of `stream`.
    pub fn copy_from_on(&mut self, source: &Self, stream: Stream) -> Result<()> {
        call!(cvl_tensor_copy(source.raw(), self.raw(), stream.as_raw()))
    }

    /// Sets every element.
    pub fn fill(&mut self, value: f64) -> Result<()> {
        self.fill_on(value, Stream::default())
    }

    /// The same, in the order of `stream`.
    pub fn fill_on(&mut self, value: f64, stream: Stream) -> Result<()> {
        call!(cvl_tensor_fill(self.raw(), value, stream.as_raw()))
    }

    /// Zeroes a contiguous tensor, which may be uninitialised.
    pub(crate) fn clear(&mut self) -> Result<()> {
        if self.device() != Device::Cpu {
            return self.fill(0.0);
        }
        // SAFETY: `dense` has checked the memory, which only `self` reaches.
        unsafe { self.dense::<u8>(self.dtype())?.write_bytes(0, self.byte_count()) };
        Ok(())
    }

    /// The first element, if the tensor is on the host, has this type and is aligned for `T`.
    pub(crate) fn on_host<T>(&self, dtype: DType) -> Result<*mut T> {
        let first = self.as_ptr().cast::<T>();
        require(self.dtype() == dtype, || format!("the tensor holds {}, not {dtype}", self.dtype()))?;
        require(self.device() == Device::Cpu, || format!("the tensor is on {}, not on the host", self.device()))?;
        require(first.is_aligned(), || format!("the tensor is not aligned to its {dtype} elements"))?;
        Ok(first)
    }

    fn dense<T>(&self, dtype: DType) -> Result<*mut T> {
        require(self.is_contiguous(), || format!("strides {:?} are not contiguous", self.strides()))?;
        self.on_host(dtype)
    }

    fn byte_count(&self) -> usize {
        (self.count() * self.dtype().bits()).div_ceil(8)
    }

    fn share(&self) -> ffi::Handle<sys::cvl_tensor> {
        create!(cvl_tensor_share(self.raw())).expect("there is memory for a handle")
    }
}

impl fmt::Debug for TensorRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?} on {}", self.dtype(), self.shape(), self.device())
    }
}
