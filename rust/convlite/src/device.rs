//! Devices and streams.

use std::ffi::c_void;
use std::str::FromStr;
use std::{fmt, ptr};

use convlite_sys as sys;

use crate::error::{Error, Result};
use crate::ffi::{self, c_string, call, call_for};

/// Where memory lives and work runs. It parses from "cpu", "cuda", "cuda:N" and "auto".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host.
    Cpu,
    /// The NVIDIA GPU of this index.
    Cuda(u16),
}

impl Device {
    /// The CPU, then each GPU that this build can run on.
    pub fn all() -> Vec<Self> {
        (0..).map_while(|index| call_for!(cvl_device_at(index)).ok()).map(Self::from_raw).collect()
    }

    /// The processor's or card's product name.
    pub fn product(self) -> Result<String> {
        // SAFETY: the name stays valid.
        call_for!(cvl_device_product(self.raw())).map(|name| unsafe { ffi::text(name) }.unwrap_or_default())
    }

    /// Waits for the work queued on a stream of this device.
    pub fn synchronize(self, stream: Stream) -> Result<()> {
        call!(cvl_stream_synchronize(self.raw(), stream.as_raw()))
    }

    /// Makes later work on `second` wait for the work queued on `first` so far. The host does not wait.
    pub fn order(self, first: Stream, second: Stream) -> Result<()> {
        call!(cvl_stream_order(self.raw(), first.as_raw(), second.as_raw()))
    }

    pub(crate) fn raw(self) -> sys::cvl_device {
        match self {
            Self::Cpu => sys::CVL_DEVICE_CPU,
            Self::Cuda(index) => sys::CVL_DEVICE_CUDA + i32::from(index),
        }
    }

    pub(crate) fn from_raw(device: sys::cvl_device) -> Self {
        if device == sys::CVL_DEVICE_CPU { Self::Cpu } else { Self::Cuda((device - sys::CVL_DEVICE_CUDA) as u16) }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(formatter, "cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        call_for!(cvl_device_parse(c_string(text)?.as_ptr())).map(Self::from_raw)
    }
}

/// A CUDA stream; by default CUDA's default stream, on which calls that take none queue their GPU work.
///
/// Host memory is never left in use when a call returns, so a wrong order of streams gives wrong numbers at worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(usize);

impl Stream {
    /// # Safety
    /// `raw` is a `cudaStream_t` that outlives every use of this value, and every context that is given it.
    pub unsafe fn from_raw(raw: *mut c_void) -> Self {
        Self(raw.expose_provenance())
    }

    /// The `cudaStream_t`.
    pub fn as_raw(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }
}
