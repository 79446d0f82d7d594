//! Statuses as `Result`s, and `Result`s and panics as statuses.

use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use convlite_sys as sys;

use crate::ffi;

/// A failure, with the message that names its cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is wrong, or an object is in the wrong state for the call.
    #[error("{0}")]
    InvalidArgument(String),
    /// A model's file is damaged, or is no model.
    #[error("{0}")]
    InvalidModel(String),
    /// The request is valid, but beyond convlite.
    #[error("{0}")]
    Unsupported(String),
    /// A file cannot be read.
    #[error("{0}")]
    Io(String),
    /// A device is absent, or has failed.
    #[error("{0}")]
    Device(String),
    /// The host or a device has too little memory.
    #[error("{0}")]
    OutOfMemory(String),
    /// A fault in convlite, or a panic in a callback.
    #[error("{0}")]
    Internal(String),
}

/// What every fallible call returns.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn status(&self) -> sys::cvl_status {
        match self {
            Self::InvalidArgument(_) => sys::CVL_INVALID_ARGUMENT,
            Self::InvalidModel(_) => sys::CVL_INVALID_MODEL,
            Self::Unsupported(_) => sys::CVL_UNSUPPORTED,
            Self::Io(_) => sys::CVL_IO_ERROR,
            Self::Device(_) => sys::CVL_DEVICE_ERROR,
            Self::OutOfMemory(_) => sys::CVL_OUT_OF_MEMORY,
            Self::Internal(_) => sys::CVL_INTERNAL_ERROR,
        }
    }
}

/// Call it on the thread that got the status, before any other call can fail.
pub(crate) fn check(status: sys::cvl_status) -> Result<()> {
    let kind = match status {
        sys::CVL_OK => return Ok(()),
        sys::CVL_INVALID_ARGUMENT => Error::InvalidArgument,
        sys::CVL_INVALID_MODEL => Error::InvalidModel,
        sys::CVL_UNSUPPORTED => Error::Unsupported,
        sys::CVL_IO_ERROR => Error::Io,
        sys::CVL_DEVICE_ERROR => Error::Device,
        sys::CVL_OUT_OF_MEMORY => Error::OutOfMemory,
        _ => Error::Internal,
    };
    // SAFETY: the message is valid until this thread's next failure.
    Err(kind(unsafe { ffi::text(sys::cvl_last_error()) }.unwrap_or_default()))
}

pub(crate) fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidArgument(message())) }
}

/// Runs the body of a callback, which must not unwind into C.
pub(crate) fn status_of(body: impl FnOnce() -> Result<()>) -> sys::cvl_status {
    let error = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return sys::CVL_OK,
        Ok(Err(error)) => error,
        Err(payload) => {
            let formatted = payload.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Error::Internal(format!("a callback panicked: {message}"))
        }
    };
    let message = CString::new(error.to_string().replace('\0', "\\0")).unwrap_or_default();
    // SAFETY: the message is copied during the call.
    unsafe { sys::cvl_set_last_error(error.status(), message.as_ptr()) }
}
