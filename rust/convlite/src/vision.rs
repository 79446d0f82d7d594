//! Pictures in, answers out.

use convlite_sys as sys;

use crate::error::Result;
use crate::ffi::{self, Handle, c_string, call, create};
use crate::tensor_ref::handles;
use crate::{Model, Stream, Tensor, TensorRef};

/// One of a picture's likeliest classes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// The class's index.
    pub label: usize,
    /// A probability.
    pub score: f32,
}

/// An object in a picture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// Left, top, right and bottom, in the picture's own pixels, and not clipped to it.
    pub corners: [f32; 4],
    /// The class's index.
    pub label: usize,
    /// The model's confidence.
    pub score: f32,
}

/// The values that the setting "preset" may have.
pub fn presets() -> Vec<String> {
    // SAFETY: the query gives a C string for each preset, and then null.
    unsafe { ffi::texts(|index| sys::cvl_preset_name(index)) }
}

fn to_handle(settings: &[(&str, &str)]) -> Result<Handle<sys::cvl_settings>> {
    let mut handle = create!(cvl_settings_create())?;
    for (key, value) in settings {
        call!(cvl_settings_set(handle.get_mut(), c_string(key)?.as_ptr(), c_string(value)?.as_ptr()))?;
    }
    Ok(handle)
}

fn to_predictions(handle: Handle<sys::cvl_predictions>) -> Vec<Prediction> {
    // SAFETY: the data lives as long as the handle.
    let raw = unsafe { ffi::array(sys::cvl_predictions_data(handle.get()), sys::cvl_predictions_count(handle.get())) };
    raw.iter().map(|each| Prediction { label: each.label as usize, score: each.score }).collect()
}

fn to_detections(handle: Handle<sys::cvl_detections>) -> Vec<Detection> {
    // SAFETY: the data lives as long as the handle.
    let raw = unsafe { ffi::array(sys::cvl_detections_data(handle.get()), sys::cvl_detections_count(handle.get())) };
    let convert = |&sys::cvl_detection { x1, y1, x2, y2, score, label }| Detection {
        corners: [x1, y1, x2, y2],
        label: label as usize,
        score,
    };
    raw.iter().map(convert).collect()
}

macro_rules! task {
    ($(#[$doc:meta])* $task:ident($object:ident, $create:ident, $class_name:ident, $run:ident) -> $answer:ty, $convert:expr) => {
        $(#[$doc])*
        ///
        /// Pictures are `u8` tensors of [height, width] or [height, width, channels], of any sizes and strides, on
        /// the host or on the model's device. A task shares its model's weights; make one for each thread.
        pub struct $task(Handle<sys::$object>);

        impl $task {
            /// `settings` say what the model's file does not, such as `[("preset", "yolox")]`.
            pub fn new(model: &Model, settings: &[(&str, &str)]) -> Result<Self> {
                create!($create(model.handle.get(), to_handle(settings)?.get())).map(Self)
            }

            /// Empty if they are not known.
            pub fn class_names(&self) -> Vec<String> {
                // SAFETY: the query gives a C string for each class, and then null.
                unsafe { ffi::texts(|label| sys::$class_name(self.0.get(), label)) }
            }

            /// One answer for each picture.
            pub fn run(&mut self, pictures: &[&TensorRef]) -> Result<Vec<$answer>> {
                self.run_on(pictures, Stream::default())
            }

            /// The same, after the work queued on `stream`.
            pub fn run_on(&mut self, pictures: &[&TensorRef], stream: Stream) -> Result<Vec<$answer>> {
                let (task, count) = (self.0.get_mut(), pictures.len());
                // SAFETY: the task is exclusively borrowed, and writes one new handle for each picture.
                let results = unsafe {
                    ffi::create_many(count, |results| sys::$run(task, handles(pictures), count, results, stream.as_raw()))
                };
                Ok(results?.map($convert).collect())
            }
        }
    };
}

task! {
    /// Gives a picture's likeliest classes, by falling score.
    Classifier(cvl_classifier, cvl_classifier_create, cvl_classifier_class_name, cvl_classifier_run)
        -> Vec<Prediction>, to_predictions
}
task! {
    /// Gives a picture's objects, by falling score.
    Detector(cvl_detector, cvl_detector_create, cvl_detector_class_name, cvl_detector_run)
        -> Vec<Detection>, to_detections
}
task! {
    /// Gives each pixel's class, as a `u8` tensor of the picture's height and width.
    Segmenter(cvl_segmenter, cvl_segmenter_create, cvl_segmenter_class_name, cvl_segmenter_run) -> Tensor, Tensor::new
}
