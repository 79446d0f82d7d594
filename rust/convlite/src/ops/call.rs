//! A kernel with its arguments, and the ways to run it.

use std::ops::Deref;

use convlite_sys as sys;

use crate::error::{Result, check};
use crate::ffi;
use crate::{Stream, Tensor, TensorRef};

pub(super) struct Target {
    pub alpha: f64,
    pub beta: f64,
    pub out: *mut *mut sys::cvl_tensor,
    pub stream: sys::cvl_stream,
}

/// A kernel with its arguments. If it is `SCALED`, it computes `beta * out + alpha * result`.
#[must_use = "nothing happens until it is run"]
pub struct Call<'a, const SCALED: bool = false> {
    kernel: Box<dyn Fn(Target) -> sys::cvl_status + 'a>,
    alpha: f64,
    beta: f64,
    stream: Stream,
}

impl<'a, const SCALED: bool> Call<'a, SCALED> {
    /// `kernel` gives a null `*out` a new tensor, and otherwise writes that one.
    pub(super) fn new(kernel: impl Fn(Target) -> sys::cvl_status + 'a) -> Self {
        Self { kernel: Box::new(kernel), alpha: 1.0, beta: 0.0, stream: Stream::default() }
    }

    /// The stream on which GPU work is queued.
    pub fn stream(self, stream: Stream) -> Self {
        Self { stream, ..self }
    }

    /// Gives a new tensor, on the arguments' device.
    pub fn run(self) -> Result<Tensor> {
        // SAFETY: a null `*out` receives a new tensor.
        let mut results = unsafe { ffi::create_many(1, |out| self.launch(out)) }?;
        Ok(Tensor::new(results.next().expect("there is one result")))
    }

    /// Writes `out`, which may have any strides.
    pub fn run_into(self, out: &mut TensorRef) -> Result<()> {
        check(self.launch(&mut out.raw().cast_mut()))
    }

    fn launch(self, out: *mut *mut sys::cvl_tensor) -> sys::cvl_status {
        (self.kernel)(Target { alpha: self.alpha, beta: self.beta, out, stream: self.stream.as_raw() })
    }
}

impl Call<'_, true> {
    /// By default 1 and 0. A `beta` other than zero needs [`Call::run_into`].
    pub fn scaled(self, alpha: f64, beta: f64) -> Self {
        Self { alpha, beta, ..self }
    }
}

/// The tensor that [`in_place`] is about to write.
pub struct Current<'a>(&'a TensorRef);

impl Deref for Current<'_> {
    type Target = TensorRef;

    fn deref(&self) -> &TensorRef {
        self.0
    }
}

/// Writes a tensor with an element-wise function or a softmax of itself, as in `in_place(&mut x, |x| relu(x))`.
pub fn in_place<'a>(tensor: &'a mut TensorRef, call: impl for<'x> FnOnce(&'x Current<'a>) -> Call<'x>) -> Result<()> {
    // Only the call's own arguments can still reach the tensor, and the library refuses those that it cannot overwrite.
    let current = Current(tensor);
    check(call(&current).launch(&mut current.raw().cast_mut()))
}
