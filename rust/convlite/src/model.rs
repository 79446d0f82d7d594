//! Loads models and runs them.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fmt, ptr};

use convlite_sys as sys;

use crate::error::Result;
use crate::ffi::{self, Handle, c_string, call, call_for, create};
use crate::tensor_ref::handles;
use crate::{Context, DType, Device, Options, Stream, Tensor, TensorRef};

/// One of a model's inputs or outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// As the model's file has it.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// A size that is left open is `None`, and so is the shape if even its rank is.
    pub shape: Option<Vec<Option<usize>>>,
}

/// A network on a device. Any number of threads may run it at once.
pub struct Model {
    pub(crate) handle: Handle<sys::cvl_model>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
}

type PortAt = unsafe extern "C" fn(*const sys::cvl_model, usize) -> *const sys::cvl_port;

fn ports(model: &Handle<sys::cvl_model>, port_at: PortAt) -> Vec<Port> {
    // SAFETY: a port lives as long as its model, has no name if it is null, and a size for each axis if it has a rank.
    let describe = |index| unsafe {
        let port = port_at(model.get(), index);
        let name = ffi::text(sys::cvl_port_name(port))?;
        let sizes = usize::try_from(sys::cvl_port_rank(port)).map(|rank| ffi::array(sys::cvl_port_shape(port), rank));
        let shape = sizes.ok().map(|sizes| sizes.iter().map(|&size| size.try_into().ok()).collect());
        Some(Port { name, dtype: DType(sys::cvl_port_dtype(port)), shape })
    };
    (0..).map_while(describe).collect()
}

impl Model {
    pub(crate) fn new(handle: Handle<sys::cvl_model>) -> Self {
        Self { inputs: ports(&handle, sys::cvl_model_input), outputs: ports(&handle, sys::cvl_model_output), handle }
    }

    /// Opens an ONNX file, or a Darknet cfg with the .weights file beside it.
    pub fn load(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = c_string(path.as_ref().as_os_str().as_bytes())?;
        create!(cvl_model_load(path.as_ptr(), ptr::null(), options.to_handle()?.get())).map(Self::new)
    }

    /// Opens a Darknet cfg with weights from elsewhere.
    pub fn load_darknet(cfg: impl AsRef<Path>, weights: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let [cfg, weights] = [cfg.as_ref(), weights.as_ref()].map(|path| c_string(path.as_os_str().as_bytes()));
        create!(cvl_model_load(cfg?.as_ptr(), weights?.as_ptr(), options.to_handle()?.get())).map(Self::new)
    }

    /// Reads the contents of an ONNX file, or those of a Darknet cfg and its weights.
    pub fn from_bytes(data: &[u8], weights: Option<&[u8]>, options: &Options) -> Result<Self> {
        let (weights, weights_bytes) = weights.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr().cast(), bytes.len()));
        let options = options.to_handle()?;
        create!(cvl_model_load_memory(data.as_ptr().cast(), data.len(), weights, weights_bytes, options.get()))
            .map(Self::new)
    }

    /// Where it runs.
    pub fn device(&self) -> Device {
        // SAFETY: the handle is live.
        Device::from_raw(unsafe { sys::cvl_model_device(self.handle.get()) })
    }

    /// What it takes, in order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What it gives, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The position of the input of this name.
    pub fn find_input(&self, name: &str) -> Result<usize> {
        call_for!(cvl_model_find_input(self.handle.get(), c_string(name)?.as_ptr()))
    }

    /// The position of the output of this name.
    pub fn find_output(&self, name: &str) -> Result<usize> {
        call_for!(cvl_model_find_output(self.handle.get(), c_string(name)?.as_ptr()))
    }

    /// The notes in its file.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        // SAFETY: the handle is live, and each query gives a C string for each note and then null.
        let [keys, values] = [sys::cvl_model_metadata_key, sys::cvl_model_metadata_value]
            .map(|query| unsafe { ffi::texts(|index| query(self.handle.get(), index)) });
        keys.into_iter().zip(values).collect()
    }

    /// Takes a tensor for each input, on the host or on the model's device. The outputs are on that device if any
    /// input is, and otherwise on the host.
    pub fn run(&self, inputs: &[&TensorRef]) -> Result<Vec<Tensor>> {
        self.run_on(inputs, Stream::default())
    }

    /// The same, in the order of `stream`.
    pub fn run_on(&self, inputs: &[&TensorRef], stream: Stream) -> Result<Vec<Tensor>> {
        let (model, count) = (self.handle.get(), self.outputs.len());
        // SAFETY: the arrays are as long as their counts, and null outputs receive new tensors.
        let outputs = unsafe {
            ffi::create_many(count, |outputs| {
                sys::cvl_model_run(model, handles(inputs), inputs.len(), outputs, count, stream.as_raw())
            })
        };
        Ok(outputs?.map(Tensor::new).collect())
    }

    /// Writes the outputs into the given tensors, in the order of `stream`.
    pub fn run_into(&self, inputs: &[&TensorRef], outputs: &mut [&mut TensorRef], stream: Stream) -> Result<()> {
        let (model, written) = (self.handle.get(), outputs.as_mut_ptr().cast());
        call!(cvl_model_run(model, handles(inputs), inputs.len(), written, outputs.len(), stream.as_raw()))
    }

    /// A new context, which shares the weights and may outlive the model.
    pub fn context<'a>(&self) -> Result<Context<'a>> {
        Context::new(self)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { inputs, outputs, .. } = self;
        write!(formatter, "Model {{ device: {}, inputs: {inputs:?}, outputs: {outputs:?} }}", self.device())
    }
}
