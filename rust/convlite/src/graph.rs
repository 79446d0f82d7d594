//! Builds a network layer by layer.

use convlite_sys as sys;

use crate::error::Result;
use crate::ffi::{Handle, c_string, call, call_for, create, rank};
use crate::{DType, Model, Options, Tensor, TensorRef};

/// A tensor of one graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Value(sys::cvl_value);

impl Value {
    /// An optional input that is left out.
    pub const NONE: Self = Self(sys::CVL_NO_VALUE);
}

/// The value of a layer's attribute. Integers also serve as floats.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Attribute<'a> {
    Int(i64),
    Ints(&'a [i64]),
    Float(f64),
    Floats(&'a [f64]),
    String(&'a str),
    Tensor(&'a TensorRef),
}

fn to_handle(attributes: &[(&str, Attribute<'_>)]) -> Result<Handle<sys::cvl_attributes>> {
    let mut handle = create!(cvl_attributes_create())?;
    for &(name, value) in attributes {
        let owned_name = c_string(name)?;
        let (all, name) = (handle.get_mut(), owned_name.as_ptr());
        match value {
            Attribute::Int(value) => call!(cvl_attributes_set_int(all, name, value)),
            Attribute::Ints(values) => call!(cvl_attributes_set_ints(all, name, values.as_ptr(), values.len())),
            Attribute::Float(value) => call!(cvl_attributes_set_float(all, name, value)),
            Attribute::Floats(values) => call!(cvl_attributes_set_floats(all, name, values.as_ptr(), values.len())),
            Attribute::String(value) => call!(cvl_attributes_set_string(all, name, c_string(value)?.as_ptr())),
            Attribute::Tensor(value) => call!(cvl_attributes_set_tensor(all, name, value.raw())),
        }?;
    }
    Ok(handle)
}

/// A network of ONNX's operators, as its newest opset defines them.
pub struct Graph(Handle<sys::cvl_graph>);

impl Graph {
    /// An empty graph.
    pub fn new() -> Result<Self> {
        create!(cvl_graph_create()).map(Self)
    }

    /// Adds an input. A size of `None` is left open.
    pub fn input(&mut self, name: &str, dtype: DType, shape: &[Option<usize>]) -> Result<Value> {
        let to_size = |size: usize| size.try_into().unwrap_or(i64::MAX);
        let sizes: Vec<i64> = shape.iter().map(|size| size.map_or(sys::CVL_OPEN.into(), to_size)).collect();
        call_for!(cvl_graph_add_input(self.0.get_mut(), c_string(name)?.as_ptr(), dtype.0, rank(shape), sizes.as_ptr()))
            .map(Value)
    }

    /// Adds a host tensor, whose memory the graph and its models keep.
    pub fn constant(&mut self, tensor: Tensor) -> Result<Value> {
        call_for!(cvl_graph_add_constant(self.0.get_mut(), tensor.raw())).map(Value)
    }

    /// Adds a layer of the operator `op`, such as "Conv". Shapes are checked when the model is built.
    pub fn add(&mut self, op: &str, inputs: &[Value], attributes: &[(&str, Attribute<'_>)]) -> Result<Value> {
        Ok(self.add_named("", op, inputs, attributes, 1)?[0])
    }

    /// The same, with a name for errors and timings, and any number of outputs.
    pub fn add_named(
        &mut self,
        name: &str,
        op: &str,
        inputs: &[Value],
        attributes: &[(&str, Attribute<'_>)],
        output_count: usize,
    ) -> Result<Vec<Value>> {
        let mut outputs = vec![Value::NONE; output_count];
        call!(cvl_graph_add_layer(
            self.0.get_mut(),
            c_string(op)?.as_ptr(),
            c_string(name)?.as_ptr(),
            to_handle(attributes)?.get(),
            inputs.as_ptr().cast(),
            inputs.len(),
            outputs.as_mut_ptr().cast(),
            outputs.len(),
        ))?;
        Ok(outputs)
    }

    /// Makes a value the next output.
    pub fn output(&mut self, name: &str, value: Value) -> Result<()> {
        call!(cvl_graph_add_output(self.0.get_mut(), c_string(name)?.as_ptr(), value.0))
    }

    /// A model of the graph as it is now.
    pub fn build(&self, options: &Options) -> Result<Model> {
        create!(cvl_graph_build(self.0.get(), options.to_handle()?.get())).map(Model::new)
    }
}
