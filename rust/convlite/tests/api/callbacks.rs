use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use convlite::{
    Allocator, Attribute, Attributes, DType, Device, Error, Graph, LogLevel, Model, Operator, Options, Result, Stream,
    TensorRef, TensorType,
};

use crate::{X, Y, assert_fails, network, on_each_device, x_on};

/// Multiplies by its attribute `gain`, and panics if that is zero.
struct Scale {
    _alive: Arc<()>,
}

impl Operator for Scale {
    fn shape_rule(&self, _: &Attributes, inputs: &[Option<TensorType>]) -> Result<Vec<TensorType>> {
        Ok(inputs.iter().flatten().cloned().collect())
    }

    fn cpu(
        &self,
        attributes: &Attributes,
        inputs: &[Option<&TensorRef>],
        outputs: &mut [&mut TensorRef],
    ) -> Result<()> {
        let gain = attributes.float("gain")? as f32;
        assert!(gain != 0.0, "no gain");
        let x = inputs[0].unwrap().as_slice::<f32>()?;
        outputs[0].as_mut_slice()?.iter_mut().zip(x).for_each(|(y, x): (&mut f32, _)| *y = gain * x);
        Ok(())
    }

    fn cuda(
        &self,
        attributes: &Attributes,
        inputs: &[Option<&TensorRef>],
        outputs: &mut [&mut TensorRef],
        stream: Stream,
    ) -> Result<()> {
        outputs[0].device().synchronize(stream)?;
        let (x, mut y) = (inputs[0].unwrap().to(Device::Cpu)?, outputs[0].to(Device::Cpu)?);
        self.cpu(attributes, &[Some(&x)], &mut [&mut y])?;
        outputs[0].copy_from_on(&y, stream)
    }
}

fn scaling(attributes: &[(&str, Attribute<'_>)], options: &Options) -> Result<Model> {
    let mut graph = Graph::new()?;
    let x = graph.input("x", DType::F32, &[Some(2), Some(2)])?;
    let y = graph.add("Scale", &[x], attributes)?;
    graph.output("y", y)?;
    graph.build(options)
}

#[test]
fn a_custom_operator_runs_fails_and_is_released() {
    let alive = Arc::new(());
    convlite::register_operator("Scale", Scale { _alive: alive.clone() }).unwrap();
    on_each_device(|device, options| {
        let x = x_on(device)?;
        let run = |attributes: &[_]| scaling(attributes, &options)?.run(&[&x]);
        assert_eq!(run(&[("gain", Attribute::Int(2))])?[0].to_vec::<f32>()?, X.map(|x| 2.0 * x));
        assert_fails(run(&[]), "Scale: there is no attribute \"gain\"");
        let panicked = run(&[("gain", Attribute::Float(0.0))]).unwrap_err();
        assert_eq!(panicked, Error::Internal("Scale: a callback panicked: no gain".into()));
        Ok(())
    });
    convlite::unregister_operator("Scale").unwrap();
    assert_eq!(Arc::strong_count(&alive), 1);
}

struct Budget {
    limit: usize,
    used: AtomicUsize,
}

// SAFETY: the global allocator gives host memory, and the models below are on the CPU.
unsafe impl Allocator for Budget {
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        self.used
            .fetch_update(Relaxed, Relaxed, |used| Some(used + layout.size()).filter(|&sum| sum <= self.limit))
            .ok()?;
        // SAFETY: the library never asks for no bytes.
        NonNull::new(unsafe { alloc::alloc(layout) })
    }

    unsafe fn deallocate(&self, memory: NonNull<u8>, layout: Layout) {
        self.used.fetch_sub(layout.size(), Relaxed);
        // SAFETY: it came from `allocate`.
        unsafe { alloc::dealloc(memory.as_ptr(), layout) }
    }
}

#[test]
fn the_allocator_gets_everything_back() -> Result<()> {
    let run = |budget: Arc<Budget>| {
        network(&Options::new().device(Device::Cpu).threads(1).affinity([0]).allocator(budget))?
            .run(&[&*x_on(Device::Cpu)?])
    };
    let budget = Arc::new(Budget { limit: 1 << 30, used: 0.into() });
    let outputs = run(budget.clone())?;
    assert!(budget.used.load(Relaxed) > 0);
    assert_eq!(outputs[0].as_slice::<f32>()?, Y);
    drop(outputs);
    assert_eq!((budget.used.load(Relaxed), Arc::strong_count(&budget)), (0, 1));
    assert!(matches!(run(Arc::new(Budget { limit: 0, used: 0.into() })), Err(Error::OutOfMemory(_))));
    Ok(())
}

#[test]
fn a_plan_is_logged() {
    on_each_device(|device, options| {
        let messages = Arc::new(Mutex::new(Vec::new()));
        let sink = messages.clone();
        let model = network(&options.log(move |level, text| sink.lock().unwrap().push((level, text.to_owned()))))?;
        model.run(&[&*x_on(device)?])?;
        let (level, text) = messages.lock().unwrap().remove(0);
        assert!(level == LogLevel::Info && text.starts_with("planned (float32[2,2])"), "{text}");
        Ok(())
    });
}
