use std::thread;

use convlite::{Classifier, DType, Device, Error, Graph, Model, Options, Port, Stream, Tensor, TensorView};

use crate::{X, Y, assert_fails, network, on_each_device, x_on};

#[test]
fn the_library_describes_itself() {
    assert_eq!(convlite::version(), env!("CARGO_PKG_VERSION"));
    for device in Device::all() {
        println!("testing {device}: {}", device.product().unwrap());
        assert_eq!(device.to_string().parse(), Ok(device));
    }
    assert_eq!(Device::all()[0], Device::Cpu);
}

#[test]
fn outputs_follow_the_inputs_device() {
    on_each_device(|device, options| {
        let model = network(&options)?;
        assert_eq!(model.inputs(), [Port { name: "x".into(), dtype: DType::F32, shape: Some(vec![None, Some(2)]) }]);
        assert_eq!((model.device(), model.find_output("y")?), (device, 0));
        for place in [Device::Cpu, device] {
            let x = x_on(place)?;
            let outputs = model.run(&[&x])?;
            assert_eq!((outputs[0].device(), outputs[0].to_vec()?), (place, Y.to_vec()));
            let mut y = Tensor::zeros(DType::F32, &[2, 2], place)?;
            model.run_into(&[&x], &mut [&mut y], Stream::default())?;
            assert_eq!(y.to_vec::<f32>()?, Y);
        }
        Ok(())
    });
}

#[test]
fn a_darknet_model_loads_from_memory() {
    let cfg = "[net]\nwidth=2\nheight=2\nchannels=1\n[convolutional]\nfilters=1\nsize=1\nactivation=linear\n";
    let header = [0, 2, 0, 0, 0].map(i32::to_le_bytes);
    let weights = [header.concat(), [1_f32, 10.0].map(f32::to_le_bytes).concat()].concat();
    on_each_device(|_, options| {
        let model = Model::from_bytes(cfg.as_bytes(), Some(&weights), &options)?;
        let x = TensorView::from_slice(&X, &[1, 1, 2, 2])?;
        assert_eq!(model.run(&[&x])?[0].as_slice::<f32>()?, [31.0, 11.0, 11.0, 41.0]);
        Ok(())
    });
}

#[test]
fn threads_share_a_model() {
    on_each_device(|_, options| {
        let model = &network(&options)?;
        let work = |first: f32| {
            let x = Tensor::from_vec(vec![first, 0.0], &[1, 2]).unwrap();
            (0..200).all(|_| model.run(&[&x]).unwrap()[0].as_slice::<f32>() == Ok(&[first; 2]))
        };
        thread::scope(|scope| {
            let threads = [1.0, 2.0, 3.0, 4.0].map(|first| scope.spawn(move || work(first)));
            assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
        });
        Ok(())
    });
}

#[test]
fn errors_have_their_kinds() {
    let options = Options::new();
    assert!(matches!(Model::load("absent.onnx", &options), Err(Error::Io(text)) if text.contains("absent.onnx")));
    assert!(matches!(Model::load("a\0b", &options), Err(Error::InvalidArgument(_))));
    assert!(matches!(Model::from_bytes(&[0x08], None, &options), Err(Error::InvalidModel(_))));
    assert!(matches!(network(&options.clone().device(Device::Cuda(999))), Err(Error::Device(_))));
    assert!(matches!(Graph::new().unwrap().add("Frobnicate", &[], &[]), Err(Error::Unsupported(_))));
    let model = network(&options).unwrap();
    assert_fails(model.run(&[&TensorView::from_slice(&X, &[4]).unwrap()]), "expects [?,2]");
    assert_fails(model.find_input("z"), "its inputs are \"x\"");
}

#[test]
fn a_classifier_takes_pictures() {
    on_each_device(|_, options| {
        let mut graph = Graph::new()?;
        let x = graph.input("x", DType::F32, &[None, Some(3), Some(4), Some(4)])?;
        let means = graph.add("GlobalAveragePool", &[x], &[])?;
        let scores = graph.add("Flatten", &[means], &[])?;
        graph.output("scores", scores)?;
        let settings = [("preset", "imagenet"), ("names", "red\ngreen\nblue")];
        let mut classifier = Classifier::new(&graph.build(&options)?, &settings)?;
        let green = Tensor::from_vec([0_u8, 255, 0].repeat(30), &[5, 6, 3])?;
        let best = classifier.run(&[&green])?[0][0];
        assert_eq!(classifier.class_names()[best.label], "green");
        Ok(())
    });
}
