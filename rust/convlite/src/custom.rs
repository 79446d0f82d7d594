//! Operators written in Rust.

use std::ffi::c_void;

use convlite_sys as sys;

use crate::error::{Error, Result, require, status_of};
use crate::ffi::{self, c_string, call, call_for, create, hand_over};
use crate::{DType, Stream, Tensor, TensorRef};

/// What a shape rule takes and gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorType {
    /// The type of the elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Vec<usize>,
}

/// A layer's attributes. Asking for one that is absent, or of another kind, is an error.
#[repr(transparent)]
pub struct Attributes(sys::cvl_attributes);

impl Attributes {
    /// Sorted.
    pub fn names(&self) -> Vec<String> {
        // SAFETY: the query gives a C string for each attribute, and then null.
        unsafe { ffi::texts(|index| sys::cvl_attributes_name(&self.0, index)) }
    }

    /// An integer.
    pub fn int(&self, name: &str) -> Result<i64> {
        call_for!(cvl_attributes_get_int(&self.0, c_string(name)?.as_ptr()))
    }

    /// A float or an integer.
    pub fn float(&self, name: &str) -> Result<f64> {
        call_for!(cvl_attributes_get_float(&self.0, c_string(name)?.as_ptr()))
    }

    /// A string.
    pub fn string(&self, name: &str) -> Result<String> {
        let text = call_for!(cvl_attributes_get_string(&self.0, c_string(name)?.as_ptr()))?;
        // SAFETY: the text lives as long as the attributes.
        Ok(unsafe { ffi::text(text) }.unwrap_or_default())
    }

    /// A tensor, or a list of numbers as `i64` or `f64`.
    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        create!(cvl_attributes_get_tensor(&self.0, c_string(name)?.as_ptr())).map(Tensor::new)
    }
}

/// A custom operator. An input that is left out is `None`. Tensors are row-major, and have the types that the shape
/// rule saw, whatever the model's precision. An error or a panic fails the run that called it.
pub trait Operator: Send + Sync + 'static {
    /// The outputs' types. It is called whenever a plan is made.
    fn shape_rule(&self, attributes: &Attributes, inputs: &[Option<TensorType>]) -> Result<Vec<TensorType>>;

    /// Writes the outputs, which start as zeros. It also serves a layer whose inputs are all constant.
    fn cpu(&self, attributes: &Attributes, inputs: &[Option<&TensorRef>], outputs: &mut [&mut TensorRef])
    -> Result<()>;

    /// Queues the writing of the outputs on `stream`.
    #[allow(unused_variables)]
    fn cuda(
        &self,
        attributes: &Attributes,
        inputs: &[Option<&TensorRef>],
        outputs: &mut [&mut TensorRef],
        stream: Stream,
    ) -> Result<()> {
        Err(Error::Unsupported("the custom operator has no function for CUDA".into()))
    }
}

/// Layers that are loaded or added from now on, in the whole process, use this operator for `name`, in place of any
/// other. In an ONNX file that name is "domain.Type".
pub fn register_operator<O: Operator>(name: &str, operator: O) -> Result<()> {
    let name = c_string(name)?;
    hand_over(operator, |release, user| {
        let definition = sys::cvl_operator {
            struct_size: size_of::<sys::cvl_operator>(),
            user,
            release,
            shape_rule: Some(infer::<O>),
            cpu: Some(compute::<O, false>),
            cuda: Some(compute::<O, true>),
        };
        call!(cvl_operator_register(name.as_ptr(), &definition))
    })
}

/// Models and graphs that already use the operator keep it.
pub fn unregister_operator(name: &str) -> Result<()> {
    call!(cvl_operator_unregister(c_string(name)?.as_ptr()))
}

unsafe extern "C" fn infer<O: Operator>(
    user: *mut c_void,
    attributes: *const sys::cvl_attributes,
    inputs: *const sys::cvl_tensor_type,
    input_count: usize,
    outputs: *mut sys::cvl_tensor_type,
    output_count: usize,
) -> sys::cvl_status {
    // SAFETY: `user` is the operator that was handed over with this function; the rest is good for this call.
    let (operator, attributes, inputs) =
        unsafe { (&*user.cast::<O>(), &*attributes.cast(), ffi::array(inputs, input_count)) };
    status_of(|| {
        let to_type = |raw: &sys::cvl_tensor_type| {
            let shape = raw.shape[..raw.rank as usize].iter().map(|&size| size as usize).collect();
            (raw.dtype != 0).then_some(TensorType { dtype: DType(raw.dtype), shape })
        };
        let results = operator.shape_rule(attributes, &inputs.iter().map(to_type).collect::<Vec<_>>())?;
        require(results.len() == output_count, || {
            format!("the shape rule gives {} outputs, but the layer has {output_count}", results.len())
        })?;
        for (index, TensorType { dtype, shape }) in results.iter().enumerate() {
            let sizes = std::array::from_fn(|axis| shape.get(axis).map_or(0, |&size| size as i64));
            // SAFETY: there are `output_count` entries.
            unsafe {
                outputs.add(index).write(sys::cvl_tensor_type { dtype: dtype.0, rank: ffi::rank(shape), shape: sizes })
            };
        }
        Ok(())
    })
}

unsafe extern "C" fn compute<O: Operator, const CUDA: bool>(
    user: *mut c_void,
    attributes: *const sys::cvl_attributes,
    inputs: *const *const sys::cvl_tensor,
    input_count: usize,
    outputs: *const *const sys::cvl_tensor,
    output_count: usize,
    stream: sys::cvl_stream,
) -> sys::cvl_status {
    // SAFETY: `user` is as for `infer`. A handle or null is an optional reference, and outputs overlap nothing.
    let (operator, attributes, inputs, mut outputs, stream) = unsafe {
        let outputs: Vec<_> =
            ffi::array(outputs, output_count).iter().map(|&raw| TensorRef::from_raw_mut(raw)).collect();
        (
            &*user.cast::<O>(),
            &*attributes.cast(),
            ffi::array(inputs.cast(), input_count),
            outputs,
            Stream::from_raw(stream),
        )
    };
    status_of(|| {
        if CUDA {
            return operator.cuda(attributes, inputs, &mut outputs, stream);
        }
        outputs.iter_mut().try_for_each(|output| output.clear())?;
        operator.cpu(attributes, inputs, &mut outputs)
    })
}
