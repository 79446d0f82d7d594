//! Bound buffers, shared arenas, timings and dumps.

use std::ffi::c_void;

use convlite_sys as sys;

use crate::error::{Error, Result, check, status_of};
use crate::ffi::{self, Handle, call, create};
use crate::{Model, Stream, Tensor, TensorRef, TensorView, TensorViewMut};

/// A tensor that a context reads. It comes from any of the three kinds.
#[derive(Debug)]
pub enum Binding<'a> {
    /// It cannot change while it is bound.
    Shared(TensorView<'a>),
    /// It can be refilled through [`Context::input_mut`].
    Exclusive(TensorViewMut<'a>),
}

impl Binding<'_> {
    fn raw(&self) -> *const sys::cvl_tensor {
        match self {
            Self::Shared(tensor) => tensor.raw(),
            Self::Exclusive(tensor) => tensor.raw(),
        }
    }
}

impl<'a> From<TensorView<'a>> for Binding<'a> {
    fn from(tensor: TensorView<'a>) -> Self {
        Self::Shared(tensor)
    }
}

impl<'a> From<TensorViewMut<'a>> for Binding<'a> {
    fn from(tensor: TensorViewMut<'a>) -> Self {
        Self::Exclusive(tensor)
    }
}

impl From<Tensor> for Binding<'_> {
    fn from(tensor: Tensor) -> Self {
        Self::Exclusive(tensor.into())
    }
}

/// One kernel launch. Layers that were fused make one step, and those that move no data make none.
#[derive(Debug)]
#[non_exhaustive]
pub struct Step {
    /// The layer that it came from.
    pub layer: String,
    /// The kernel that runs it.
    pub kernel: String,
    /// The variant of that kernel.
    pub detail: String,
    /// In a profile, its typical time.
    pub microseconds: f64,
    /// In a GPU's profile, the least time that its multiplies take at the rated peak.
    pub arithmetic_microseconds: f64,
    /// Likewise for its bytes.
    pub memory_microseconds: f64,
    /// In a dump, a host copy of what it wrote.
    pub output: Option<Tensor>,
}

/// The state of running a model: tensors that are bound for `'a`, an arena and a stream.
pub struct Context<'a> {
    pub(crate) handle: Handle<sys::cvl_context>,
    inputs: Vec<Vec<Binding<'a>>>,
    output_count: usize,
}

type RunSteps = unsafe extern "C" fn(*mut sys::cvl_context, sys::cvl_step_fn, *mut c_void) -> sys::cvl_status;

impl<'a> Context<'a> {
    pub(crate) fn new(model: &Model) -> Result<Self> {
        let inputs = model.inputs().iter().map(|_| Vec::new()).collect();
        Ok(Self {
            handle: create!(cvl_context_create(model.handle.get()))?,
            inputs,
            output_count: model.outputs().len(),
        })
    }

    /// From now on, a run whose tensors are all on a GPU is only queued on `stream`.
    pub fn set_stream(&mut self, stream: Stream) -> Result<()> {
        call!(cvl_context_set_stream(self.handle.get_mut(), stream.as_raw()))
    }

    /// From now on it takes turns with `other`, of any model on the same device, in that one's arena.
    pub fn share_arena(&mut self, other: &mut Context<'_>) -> Result<()> {
        call!(cvl_context_share_arena(self.handle.get_mut(), other.handle.get_mut()))
    }

    /// Every run reads the tensor.
    pub fn bind_input(&mut self, index: usize, tensor: impl Into<Binding<'a>>) -> Result<()> {
        let binding = tensor.into();
        call!(cvl_context_bind_input(self.handle.get_mut(), index, binding.raw()))?;
        self.inputs[index] = vec![binding];
        Ok(())
    }

    /// Every run joins the parts along their first axis.
    pub fn bind_batch(&mut self, index: usize, parts: impl IntoIterator<Item: Into<Binding<'a>>>) -> Result<()> {
        let bindings: Vec<Binding<'a>> = parts.into_iter().map(Into::into).collect();
        let raw: Vec<_> = bindings.iter().map(Binding::raw).collect();
        call!(cvl_context_bind_batch(self.handle.get_mut(), index, raw.as_ptr(), raw.len()))?;
        self.inputs[index] = bindings;
        Ok(())
    }

    /// Every run writes the tensor. Bind all outputs or none.
    pub fn bind_output(&mut self, index: usize, tensor: impl Into<TensorViewMut<'a>>) -> Result<()> {
        let tensor = tensor.into();
        call!(cvl_context_bind_output(self.handle.get_mut(), index, tensor.raw()))
    }

    /// A bound input to refill. `part` is its place in a batch, and otherwise 0.
    pub fn input_mut(&mut self, index: usize, part: usize) -> Result<&mut TensorRef> {
        match self.inputs.get_mut(index).and_then(|parts| parts.get_mut(part)) {
            Some(Binding::Exclusive(tensor)) => Ok(tensor),
            _ => Err(Error::InvalidArgument(format!("no writable tensor is bound as part {part} of input {index}"))),
        }
    }

    /// Runs on the bound tensors.
    pub fn run(&mut self) -> Result<()> {
        call!(cvl_context_run(self.handle.get_mut()))
    }

    /// The outputs of the latest run.
    pub fn outputs(&mut self) -> Result<Vec<TensorView<'_>>> {
        let context = self.handle.get_mut();
        (0..self.output_count).map(|index| create!(cvl_context_output(context, index)).map(TensorView::new)).collect()
    }

    /// Waits for the work that is queued on its stream.
    pub fn wait(&mut self) -> Result<()> {
        call!(cvl_context_wait(self.handle.get_mut()))
    }

    /// Runs several times, and gives each step's typical time.
    pub fn profile(&mut self) -> Result<Vec<Step>> {
        self.steps(sys::cvl_context_profile)
    }

    /// Runs step by step, and gives each step's outputs.
    pub fn dump(&mut self) -> Result<Vec<Step>> {
        self.steps(sys::cvl_context_dump)
    }

    fn steps(&mut self, run: RunSteps) -> Result<Vec<Step>> {
        let mut steps: Vec<Step> = Vec::new();
        // SAFETY: the context is exclusively borrowed, and `collect` gets the vector that it expects.
        check(unsafe { run(self.handle.get_mut(), Some(collect), (&raw mut steps).cast()) })?;
        Ok(steps)
    }
}

unsafe extern "C" fn collect(user: *mut c_void, step: *const sys::cvl_step) -> sys::cvl_status {
    // SAFETY: `user` is the vector of `Context::steps`, and the step and its texts are good for this call.
    let (steps, step, [layer, kernel, detail]) = unsafe {
        let texts = [(*step).layer, (*step).kernel, (*step).detail].map(|text| ffi::text(text).unwrap_or_default());
        (&mut *user.cast::<Vec<Step>>(), *step, texts)
    };
    status_of(|| {
        // The library lets go of its copy as this call returns.
        let output = (!step.output.is_null()).then(|| create!(cvl_tensor_share(step.output))).transpose()?;
        let sys::cvl_step { microseconds, arithmetic_microseconds, memory_microseconds, .. } = step;
        let output = output.map(Tensor::new);
        steps.push(Step { layer, kernel, detail, microseconds, arithmetic_microseconds, memory_microseconds, output });
        Ok(())
    })
}
