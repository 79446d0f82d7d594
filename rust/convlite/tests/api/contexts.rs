use std::sync::mpsc;

use convlite::{DType, Device, Tensor, TensorView, TensorViewMut};

use crate::{X, Y, assert_fails, network, on_each_device, x_on};

#[test]
fn bound_buffers_are_refilled_and_written() {
    on_each_device(|device, options| {
        let mut y = [0_f32; 4];
        let mut context = network(&options)?.context()?;
        assert_fails(context.run(), "input \"x\" is not bound");
        context.bind_input(0, Tensor::zeros(DType::F32, &[2, 2], device)?)?;
        context.bind_output(0, TensorViewMut::from_mut_slice(&mut y, &[2, 2])?)?;
        context.input_mut(0, 0)?.copy_from(&*x_on(device)?)?;
        context.run()?;
        drop(context);
        assert_eq!(y, Y);
        Ok(())
    });
}

#[test]
fn a_batch_is_gathered_in_a_shared_arena() {
    on_each_device(|device, options| {
        let x = x_on(device)?;
        let mut context = network(&options)?.context()?;
        context.share_arena(&mut network(&options)?.context()?)?;
        context.bind_batch(0, [x.view().slice(0, 1..2)?, x.view()])?;
        assert_fails(context.input_mut(0, 0), "no writable tensor");
        assert_fails(context.outputs(), "run it first");
        context.run()?;
        assert_eq!(context.outputs()?[0].to_vec::<f32>()?, [&Y[2..], &Y].concat());
        Ok(())
    });
}

#[test]
fn a_future_hands_the_context_back() {
    on_each_device(|device, options| {
        let (mut context, result) = network(&options)?.context()?.run_async().wait();
        assert_fails(result, "not bound");
        context.bind_input(0, x_on(device)?)?;
        for _ in 0..100 {
            let (returned, result) = pollster::block_on(context.run_async());
            result?;
            context = returned;
            assert_eq!(context.outputs()?[0].to_vec::<f32>()?, Y);
        }
        context.bind_output(0, Tensor::zeros(DType::F32, &[3], Device::Cpu)?)?;
        let (context, result) = context.run_async().wait();
        assert_fails(result, "output \"y\"");
        drop(context.run_async());
        Ok(())
    });
}

#[test]
fn a_completion_may_drop_the_context_and_even_panic() {
    on_each_device(|_, options| {
        let mut context = network(&options)?.context()?;
        context.bind_input(0, TensorView::from_slice(&X, &[2, 2])?)?;
        let (sender, receiver) = mpsc::channel();
        context.run_then(move |mut context, result| {
            sender.send(result.and_then(|()| context.outputs()?[0].to_vec::<f32>())).unwrap();
            panic!("this stays on the Rust side");
        });
        assert_eq!(receiver.iter().collect::<Vec<_>>(), [Ok(Y.to_vec())]);
        Ok(())
    });
}

#[test]
fn steps_are_timed_and_dumped() {
    on_each_device(|device, options| {
        let mut context = network(&options)?.context()?;
        context.bind_input(0, x_on(device)?)?;
        let profile = context.profile()?;
        assert!(profile.iter().any(|step| step.layer == "mix"), "{profile:?}");
        assert!(profile.iter().map(|step| step.microseconds).sum::<f64>() > 0.0);
        let last = context.dump()?.pop().and_then(|step| step.output).expect("a dump has outputs");
        assert_eq!(last.as_slice::<f32>()?.iter().sum::<f32>(), Y.iter().sum());
        Ok(())
    });
}
