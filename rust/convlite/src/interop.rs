//! Views of the arrays and pictures of other crates.

#[cfg(feature = "ndarray")]
mod arrays {
    use ndarray::{ArrayView, ArrayViewD, ArrayViewMut, Axis, Dimension, IxDyn, ShapeBuilder};

    use crate::{Device, Element, Error, Result, TensorRef, TensorView, TensorViewMut};

    impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for TensorView<'a> {
        type Error = Error;

        fn try_from(array: ArrayView<'a, T, D>) -> Result<Self> {
            let data = array.as_ptr().cast_mut().cast();
            // SAFETY: the array's elements are borrowed for as long.
            unsafe { Self::from_raw_parts(data, T::DTYPE, array.shape(), Some(array.strides()), Device::Cpu) }
        }
    }

    impl<'a, T: Element, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for TensorViewMut<'a> {
        type Error = Error;

        fn try_from(mut array: ArrayViewMut<'a, T, D>) -> Result<Self> {
            let data = array.as_mut_ptr().cast();
            // SAFETY: the array's elements are distinct, and exclusively borrowed for as long.
            unsafe { Self::from_raw_parts(data, T::DTYPE, array.shape(), Some(array.strides()), Device::Cpu) }
        }
    }

    impl TensorRef {
        /// A view of a host tensor, with any strides.
        pub fn as_array<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
            let first = self.on_host::<T>(T::DTYPE)?;
            if self.count() == 0 {
                return Ok(ArrayView::from_shape(self.shape(), &[]).expect("an empty shape fits no elements"));
            }
            // ndarray builds views from forward strides, at the lowest address.
            let backward = || self.strides().iter().enumerate().filter(|(_, stride)| **stride < 0);
            let lowest: isize = backward().map(|(axis, stride)| stride * (self.shape()[axis] as isize - 1)).sum();
            let forward: Vec<usize> = self.strides().iter().map(|stride| stride.unsigned_abs()).collect();
            let layout = IxDyn(self.shape()).strides(IxDyn(&forward));
            // SAFETY: these are the tensor's own elements, which stay unchanged while it is borrowed.
            let mut array = unsafe { ArrayView::from_shape_ptr(layout, first.offset(lowest).cast_const()) };
            backward().for_each(|(axis, _)| array.invert_axis(Axis(axis)));
            Ok(array)
        }
    }
}

#[cfg(feature = "image")]
mod pictures {
    use std::ops::Deref;

    use image::{ImageBuffer, Pixel};

    use crate::{Element, Error, Result, TensorView};

    /// A view of [height, width, channels], as the vision tasks take it.
    impl<'a, P, Container> TryFrom<&'a ImageBuffer<P, Container>> for TensorView<'a>
    where
        P: Pixel<Subpixel: Element>,
        Container: Deref<Target = [P::Subpixel]>,
    {
        type Error = Error;

        fn try_from(picture: &'a ImageBuffer<P, Container>) -> Result<Self> {
            let shape = [picture.height() as usize, picture.width() as usize, P::CHANNEL_COUNT.into()];
            Self::from_slice(picture.as_raw(), &shape)
        }
    }
}
