//! Prints the microseconds that a run of net.onnx on eight floats takes from Rust, at best.

use std::time::Instant;

use convlite::{Device, Model, Options, TensorView};

fn main() -> convlite::Result<()> {
    const ROUNDS: u32 = 50;
    const CALLS: u32 = 2000;
    let model = Model::load("net.onnx", &Options::new().device(Device::Cpu))?;
    let input = TensorView::from_slice(&[0_f32; 8], &[8])?;
    let mut best = f64::INFINITY;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for _ in 0..CALLS {
            model.run(&[&input])?;
        }
        best = best.min(1e6 * start.elapsed().as_secs_f64() / f64::from(CALLS));
    }
    println!("{best}");
    Ok(())
}
