use convlite::{DType, Device, Result, Tensor, TensorView, TensorViewMut};

use crate::{assert_fails, on_each_device};

#[test]
fn views_copies_and_fills_follow_strides() {
    on_each_device(|device, _| {
        let mut tensor = Tensor::zeros(DType::I32, &[2, 3], device)?;
        tensor.view_mut().slice(1, 0..1)?.fill(7.0)?;
        let source = TensorView::from_strided(&[1, 2, 3, 4], &[2, 2], &[1, 2])?;
        tensor.view_mut().slice_by(1, 2, 2, -1)?.copy_from(&source)?;
        assert_eq!(tensor.to_vec::<i32>()?, [7, 3, 1, 7, 4, 2]);
        let turned = tensor.reshape(&[3, 2])?.transpose(&[1, 0])?;
        assert_eq!((turned.shape(), turned.strides(), turned.device()), (&[2, 3][..], &[1, 2][..], device));
        assert_eq!(turned.to_vec::<i32>()?, [7, 1, 4, 3, 7, 2]);
        assert_eq!(Tensor::pinned(DType::U8, &[3], device)?.as_slice::<u8>()?, [0; 3]);
        Ok(())
    });
}

#[test]
fn memory_is_used_in_place() -> Result<()> {
    let mut buffer = vec![0_u16; 4];
    TensorViewMut::from_mut_slice(&mut buffer, &[2, 2])?.slice(0, 1..2)?.fill(9.0)?;
    let address = buffer.as_ptr();
    let mut tensor = Tensor::from_vec(buffer, &[4])?;
    tensor.as_mut_slice::<u16>()?[0] = 1;
    assert_eq!((tensor.as_slice::<u16>()?, tensor.as_ptr().cast_const().cast()), (&[1, 0, 9, 9][..], address));
    assert_eq!(TensorView::from_bytes(&[0x21, 0x03], DType::U4, &[3])?.to(Device::Cpu)?.as_bytes()?, [0x21, 0x03]);
    Ok(())
}

#[test]
fn nothing_reaches_outside_a_buffer() -> Result<()> {
    let four = [0_f32; 4];
    assert_fails(TensorView::from_slice(&four, &[5]), "needs 20 bytes, but its buffer has 16");
    assert_fails(Tensor::from_vec(four.to_vec(), &[3]), "needs 12 bytes, but its buffer has 16");
    assert_fails(TensorView::from_strided(&four, &[2], &[4]), "needs 20 bytes");
    assert_fails(TensorView::from_strided(&four, &[2], &[usize::MAX]), "reach past any memory");
    assert_fails(TensorView::from_strided(&four, &[2, 2], &[1]), "needs 2 strides");
    assert_fails(TensorView::from_slice(&four, &[usize::MAX, 2]), "negative size");
    let tensor = TensorView::from_slice(&four, &[2, 2])?;
    assert_fails(tensor.view().slice(0, 1..3), "leave axis 0");
    assert_fails(tensor.as_slice::<f64>(), "holds float32, not float64");
    assert_fails(tensor.view().transpose(&[1, 0])?.as_slice::<f32>(), "not contiguous");
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn arrays_cross_with_any_strides() -> Result<()> {
    let array = ndarray::array![[1, 2, 3], [4, 5, 6]];
    let turned = array.slice(ndarray::s![.., ..;-2]).reversed_axes();
    let tensor = TensorView::try_from(turned)?;
    assert_eq!(tensor.to_vec::<i32>()?, [3, 6, 1, 4]);
    assert_eq!(tensor.as_array::<i32>()?, turned.into_dyn());
    let mut target = ndarray::Array2::<i32>::zeros((2, 2));
    TensorViewMut::try_from(target.view_mut().reversed_axes())?.copy_from(&tensor)?;
    assert_eq!(target, ndarray::array![[3, 1], [6, 4]]);
    Ok(())
}

#[cfg(feature = "half")]
#[test]
fn halves_are_elements() -> Result<()> {
    let mut tensor = Tensor::zeros(DType::BF16, &[1], Device::Cpu)?;
    tensor.fill(1.5)?;
    assert_eq!(tensor.as_slice::<half::bf16>()?, [half::bf16::from_f32(1.5)]);
    Ok(())
}

#[cfg(feature = "image")]
#[test]
fn pictures_are_rows_of_pixels() -> Result<()> {
    let picture = image::RgbImage::from_fn(4, 2, |x, y| image::Rgb([x as u8, y as u8, 9]));
    assert_eq!(TensorView::try_from(&picture)?.slice(0, 1..2)?.slice(1, 3..4)?.to_vec::<u8>()?, [3, 1, 9]);
    Ok(())
}
