use convlite::ops::{self, Activation, Call, Layout, Packing, Quantised, Resizing, Window};
use convlite::{DType, Device, Result, Stream, Tensor};

use crate::{assert_fails, on_each_device};

fn on(device: Device, values: &[f32], shape: &[usize]) -> Result<Tensor> {
    Tensor::from_vec(values.to_vec(), shape)?.to(device)
}

fn values<const SCALED: bool>(call: Call<'_, SCALED>) -> Result<Vec<f32>> {
    call.run()?.to_vec()
}

#[test]
fn windows_slide_as_they_are_told() {
    on_each_device(|device, _| {
        let x = on(device, &[1.0, 2.0, 3.0, 4.0], &[1, 1, 1, 4])?;
        let w = on(device, &[1.0, 10.0], &[1, 1, 1, 2])?;
        let plain = Window::default();
        assert_eq!(values(ops::conv2d(&x, &w, None, plain.stride(1, 2).padding([0, 1, 0, 0])))?, [10.0, 32.0]);
        assert_eq!(values(ops::conv2d(&x, &w, None, plain.dilation(1, 2)))?, [31.0, 42.0]);
        assert_fails(ops::conv2d(&x, &w, None, plain.layout(Layout::Nhwc)).run(), "conv2d");
        assert_eq!(values(ops::conv2d_grad_input(&w, &w, 1, 3, plain))?, [1.0, 20.0, 100.0]);
        assert_eq!(values(ops::conv2d_grad_weight(&x, &w, 1, 3, 0, plain))?, [21.0, 32.0, 43.0]);
        assert_eq!(values(ops::max_pool2d(&x, 1, 3, plain.stride(1, 3), true))?, [3.0, 4.0]);
        let columns = ops::im2col(&x, 1, 2, plain).run()?;
        assert_eq!(values(ops::col2im(&columns, 1, 4, 1, 2, plain, false, 0.0))?, [1.0, 4.0, 6.0, 4.0]);
        assert_eq!(values(ops::resize(&x, 0, 1, 2, Resizing::Bilinear))?, [1.5, 3.5]);
        Ok(())
    });
}

#[test]
fn results_go_to_new_tensors_given_ones_or_in_place() {
    on_each_device(|device, _| {
        let bias = on(device, &[-1.0, 5.0], &[2])?;
        let mut x = Tensor::zeros(DType::F32, &[1, 2, 1, 1], device)?;
        ops::fill_channels(&mut x, &bias, Stream::default())?;
        let mut out = ops::upsample(&x, 2).run()?;
        ops::upsample(&x, 2).scaled(2.0, 10.0).run_into(&mut out)?;
        assert_eq!(out.to_vec::<f32>()?, [[-12.0; 4], [60.0; 4]].concat());
        ops::in_place(&mut x, |x| ops::bias_activation(x, &bias, Activation::Relu))?;
        assert_eq!(ops::cast(&x, DType::I32).run()?.to_vec::<i32>()?, [0, 10]);
        assert_fails(ops::relu(&x).run_into(&mut out), "relu");
        Ok(())
    });
}

#[test]
fn quantised_channels_are_packed() {
    on_each_device(|device, _| {
        let x = Tensor::from_vec(vec![1_i8, 2, 3], &[1, 3, 1, 1])?.to(device)?;
        let (from, to) =
            (Quantised::new(Packing::Nchw, DType::I8, 2.0, 0), Quantised::new(Packing::Nchw4, DType::I8, 1.0, 0));
        assert_eq!(ops::relayout(&x, from, to, 1, 0, 0, 0).run()?.to_vec::<i8>()?, [2, 4, 6, 0]);
        Ok(())
    });
}
