//! Runs trained vision networks on the CPU and on NVIDIA GPUs.
//!
//! ```no_run
//! use convlite::{Model, Options, TensorView};
//!
//! let model = Model::load("net.onnx", &Options::new())?;
//! let pixels = vec![0.5_f32; 3 * 224 * 224];
//! let input = TensorView::from_slice(&pixels, &[1, 3, 224, 224])?;
//! let outputs = model.run(&[&input])?;
//! let scores: &[f32] = outputs[0].as_slice()?;
//! # Ok::<(), convlite::Error>(())
//! ```
//!
//! The feature `cuda` builds the CUDA backend. `half`, `image` and `ndarray` connect tensors to those crates.
#![warn(missing_docs)]

mod background;
mod context;
mod custom;
mod device;
mod dtype;
mod error;
mod ffi;
mod graph;
mod interop;
#[cfg(doctest)]
mod misuse;
mod model;
pub mod ops;
mod options;
mod tensor;
mod tensor_ref;
mod vision;

pub use background::Run;
pub use context::{Binding, Context, Step};
pub use custom::{Attributes, Operator, TensorType, register_operator, unregister_operator};
pub use device::{Device, Stream};
pub use dtype::{DType, Element};
pub use error::{Error, Result};
pub use graph::{Attribute, Graph, Value};
pub use model::{Model, Port};
pub use options::{Allocator, LogLevel, Options, Precision};
pub use tensor::{Owned, Tensor, TensorBase, TensorView, TensorViewMut};
pub use tensor_ref::TensorRef;
pub use vision::{Classifier, Detection, Detector, Prediction, Segmenter, presets};

/// The version of the library that is linked, such as "0.1.0".
pub fn version() -> String {
    // SAFETY: the call has no conditions, and gives a literal.
    unsafe { ffi::text(convlite_sys::cvl_version()) }.unwrap_or_default()
}
