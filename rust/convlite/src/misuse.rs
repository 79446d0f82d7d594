//! What must not compile. Each example differs from a correct program in one line.
//!
//! A view cannot outlive its buffer:
//! ```compile_fail,E0505
//! let buffer = vec![0_f32; 4];
//! let view = convlite::TensorView::from_slice(&buffer, &[4]).unwrap();
//! drop(buffer);
//! view.count();
//! ```
//!
//! A view of shared memory cannot write:
//! ```compile_fail,E0596
//! let mut view = convlite::TensorView::from_slice(&[0_f32; 4], &[4]).unwrap();
//! view.fill(1.0).unwrap();
//! ```
//!
//! A tensor cannot change under a slice of it:
//! ```compile_fail,E0502
//! fn misuse(mut tensor: convlite::Tensor) -> f32 {
//!     let elements: &[f32] = tensor.as_slice().unwrap();
//!     tensor.fill(1.0).unwrap();
//!     elements[0]
//! }
//! ```
//!
//! Elements cannot be read as any type that the caller likes:
//! ```compile_fail,E0277
//! fn misuse(tensor: convlite::Tensor) {
//!     tensor.as_slice::<bool>().unwrap();
//! }
//! ```
//!
//! A run cannot write what it reads:
//! ```compile_fail,E0502
//! fn misuse(model: convlite::Model, mut tensor: convlite::Tensor) {
//!     model.run_into(&[&tensor], &mut [&mut tensor], Default::default()).unwrap();
//! }
//! ```
//!
//! A bound buffer cannot be touched while the context may still write it:
//! ```compile_fail,E0506
//! fn misuse(model: convlite::Model) {
//!     let mut buffer = [0_f32; 4];
//!     let mut context = model.context().unwrap();
//!     context.bind_output(0, convlite::TensorViewMut::from_mut_slice(&mut buffer, &[4]).unwrap()).unwrap();
//!     buffer[0] = 1.0;
//!     context.run().unwrap();
//! }
//! ```
//!
//! An output cannot be held across the next run:
//! ```compile_fail,E0499
//! fn misuse(mut context: convlite::Context) {
//!     let outputs = context.outputs().unwrap();
//!     context.run().unwrap();
//!     outputs[0].count();
//! }
//! ```
//!
//! A run in the background cannot borrow, since its future could be forgotten:
//! ```compile_fail,E0597
//! fn misuse(model: convlite::Model) {
//!     let buffer = vec![0_f32; 4];
//!     let mut context = model.context().unwrap();
//!     context.bind_input(0, convlite::TensorView::from_slice(&buffer, &[4]).unwrap()).unwrap();
//!     std::mem::forget(context.run_async());
//! }
//! ```
//!
//! Two threads cannot run one context:
//! ```compile_fail,E0499
//! fn misuse(mut context: convlite::Context) {
//!     std::thread::scope(|scope| {
//!         scope.spawn(|| context.run());
//!         scope.spawn(|| context.run());
//!     });
//! }
//! ```
//!
//! A callback cannot hold what is tied to one thread:
//! ```compile_fail,E0277
//! let count = std::rc::Rc::new(0);
//! let _ = convlite::Options::new().log(move |_, _| println!("{count}"));
//! ```
