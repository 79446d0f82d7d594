//! How a model is to run.

use std::alloc::Layout;
use std::ffi::{c_char, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use convlite_sys as sys;

use crate::error::{Error, Result, status_of};
use crate::ffi::{self, Handle, c_string, call, create, hand_over};
use crate::{DType, Device};

/// The type in which a model computes. Its inputs and outputs keep their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Precision {
    Fp32,
    Fp16,
    Bf16,
}

/// How much a message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LogLevel {
    /// Each step of a plan, with its kernel.
    Debug,
    /// Each plan that is made.
    Info,
}

/// A source of packed weights, arenas and new outputs.
///
/// # Safety
/// `allocate` returns memory of that layout on the model's device, which nothing else uses until `deallocate`.
pub unsafe trait Allocator: Send + Sync + 'static {
    /// `None` if there is no room.
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>>;

    /// On a GPU, queued work may still be using the memory: wait for it, as `cudaFree` does.
    ///
    /// # Safety
    /// `allocate` returned `memory` for this layout.
    unsafe fn deallocate(&self, memory: NonNull<u8>, layout: Layout);
}

type Log = Arc<dyn Fn(LogLevel, &str) + Send + Sync>;

/// By default: the first usable GPU or else the CPU, the model's own precision, and all threads.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    device: Option<Device>,
    precision: Option<Precision>,
    threads: u16,
    affinity: Vec<i32>,
    allocator: Option<Arc<dyn Allocator>>,
    log: Option<Log>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asking for a GPU never falls back to the CPU.
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// The type in which the model computes.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// The most CPU threads that one run uses; 0 for all that the process may use.
    pub fn threads(self, threads: u16) -> Self {
        Self { threads, ..self }
    }

    /// The cores to which the library's threads are pinned while they serve the model.
    pub fn affinity(self, cores: impl IntoIterator<Item = u16>) -> Self {
        Self { affinity: cores.into_iter().map(i32::from).collect(), ..self }
    }

    /// The source of the model's memory on its device.
    pub fn allocator(self, allocator: Arc<impl Allocator>) -> Self {
        Self { allocator: Some(allocator), ..self }
    }

    /// Receives the model's messages. It must not use the model.
    pub fn log(self, log: impl Fn(LogLevel, &str) + Send + Sync + 'static) -> Self {
        Self { log: Some(Arc::new(log)), ..self }
    }

    pub(crate) fn to_handle(&self) -> Result<Handle<sys::cvl_options>> {
        let mut handle = create!(cvl_options_create())?;
        let options = handle.get_mut();
        if let Some(device) = self.device {
            call!(cvl_options_set_device(options, c_string(device.to_string())?.as_ptr()))?;
        }
        let precision = self.precision.map_or(0, |precision| match precision {
            Precision::Fp32 => DType::F32.0,
            Precision::Fp16 => DType::F16.0,
            Precision::Bf16 => DType::BF16.0,
        });
        call!(cvl_options_set_precision(options, precision))?;
        call!(cvl_options_set_threads(options, self.threads.into()))?;
        call!(cvl_options_set_affinity(options, self.affinity.as_ptr(), self.affinity.len()))?;
        if let Some(allocator) = self.allocator.clone() {
            hand_over(allocator, |release, user| {
                call!(cvl_options_set_allocator(options, Some(allocate), Some(deallocate), release, user))
            })?;
        }
        if let Some(function) = self.log.clone() {
            hand_over(function, |release, user| call!(cvl_options_set_log(options, Some(log), release, user)))?;
        }
        Ok(handle)
    }
}

fn layout_of(bytes: usize, alignment: usize) -> Result<Layout> {
    Layout::from_size_align(bytes, alignment).map_err(|error| Error::OutOfMemory(error.to_string()))
}

unsafe extern "C" fn allocate(user: *mut c_void, bytes: usize, alignment: usize) -> *mut c_void {
    // SAFETY: `user` is the allocator that was handed over with this function.
    let allocator = unsafe { &*user.cast::<Arc<dyn Allocator>>() };
    let mut memory = ptr::null_mut();
    status_of(|| {
        let found = allocator.allocate(layout_of(bytes, alignment)?);
        memory = found.ok_or_else(|| Error::OutOfMemory("it has no room".into()))?.as_ptr().cast();
        Ok(())
    });
    memory
}

unsafe extern "C" fn deallocate(user: *mut c_void, memory: *mut c_void, bytes: usize) {
    status_of(|| {
        let layout = layout_of(bytes, sys::CVL_ALIGNMENT as usize)?;
        // SAFETY: `user` is as for `allocate`, which gave this memory for this layout.
        unsafe { (*user.cast::<Arc<dyn Allocator>>()).deallocate(NonNull::new_unchecked(memory.cast()), layout) };
        Ok(())
    });
}

unsafe extern "C" fn log(user: *mut c_void, level: sys::cvl_log_level, message: *const c_char) {
    status_of(|| {
        // SAFETY: `user` is the function that was handed over with this one, and the message is a C string.
        let (function, message) = unsafe { (&*user.cast::<Log>(), ffi::text(message).unwrap_or_default()) };
        function(if level < sys::CVL_LOG_INFO { LogLevel::Debug } else { LogLevel::Info }, &message);
        Ok(())
    });
}
