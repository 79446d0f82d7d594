//! The safe crate, on every device that the library has.

mod callbacks;
mod contexts;
mod kernels;
mod models;
mod tensors;

use convlite::{Attribute, DType, Device, Graph, Model, Options, Result, Tensor};

/// Maps rows of two to `relu([a + b, a - b])`, through a temporary.
fn network(options: &Options) -> Result<Model> {
    let mut graph = Graph::new()?;
    let x = graph.input("x", DType::F32, &[None, Some(2)])?;
    let weight = graph.constant(Tensor::from_vec(vec![2_f32, 2.0, 2.0, -2.0], &[2, 2])?)?;
    let product = graph.add_named("mix", "Gemm", &[x, weight], &[("alpha", Attribute::Float(0.5))], 1)?[0];
    let y = graph.add("Relu", &[product], &[])?;
    graph.output("y", y)?;
    graph.build(options)
}

const X: [f32; 4] = [3.0, 1.0, 1.0, 4.0];
const Y: [f32; 4] = [4.0, 2.0, 5.0, 0.0];

fn x_on(device: Device) -> Result<Tensor> {
    Tensor::from_vec(X.to_vec(), &[2, 2])?.to(device)
}

fn on_each_device(test: impl Fn(Device, Options) -> Result<()>) {
    for device in Device::all() {
        test(device, Options::new().device(device)).unwrap_or_else(|error| panic!("on {device}: {error}"));
    }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("the call should fail").to_string();
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}
