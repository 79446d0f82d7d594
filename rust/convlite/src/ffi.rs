//! Handles, text and user pointers across the C ABI.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{self, NonNull};
use std::slice;

use convlite_sys as sys;

use crate::error::{Error, Result, check, status_of};

// Sizes and strides cross as they are.
const _: () = assert!(size_of::<usize>() == size_of::<i64>());

/// Calls a C function and checks its status.
///
/// Its use is sound if each pointer comes from a live reference, handle or `CString`, each count is its slice's, each
/// mutable handle and written tensor is exclusively borrowed, and what the library keeps is owned or outlives it.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: as the macro's documentation asks of its user.
        $crate::error::check(unsafe { convlite_sys::$function($($argument),*) })
    };
}

/// As `call`, and gives what the function writes to its last parameter.
macro_rules! call_for {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut result = std::mem::MaybeUninit::uninit();
        // SAFETY: a call that succeeds has written its out-parameter.
        $crate::ffi::call!($function($($argument,)* result.as_mut_ptr())).map(|()| unsafe { result.assume_init() })
    }};
}

/// As `call_for`, for a new handle.
macro_rules! create {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: a handle in an out-parameter is the caller's.
        $crate::ffi::call_for!($function($($argument),*)).map(|raw| unsafe { $crate::ffi::Handle::from_raw(raw) })
    };
}
pub(crate) use {call, call_for, create};

pub(crate) trait Object {
    const DESTROY: unsafe extern "C" fn(*mut Self);
}

macro_rules! objects {
    ($($object:ident: $destroy:ident),* $(,)?) => {
        $(impl Object for sys::$object {
            const DESTROY: unsafe extern "C" fn(*mut Self) = sys::$destroy;
        })*
    };
}

objects! {
    cvl_attributes: cvl_attributes_destroy,
    cvl_classifier: cvl_classifier_destroy,
    cvl_context: cvl_context_destroy,
    cvl_detections: cvl_detections_destroy,
    cvl_detector: cvl_detector_destroy,
    cvl_graph: cvl_graph_destroy,
    cvl_model: cvl_model_destroy,
    cvl_options: cvl_options_destroy,
    cvl_predictions: cvl_predictions_destroy,
    cvl_segmenter: cvl_segmenter_destroy,
    cvl_settings: cvl_settings_destroy,
    cvl_tensor: cvl_tensor_destroy,
}

pub(crate) struct Handle<T: Object>(NonNull<T>);

// SAFETY: convlite.h ties no handle to a thread, and every callback that one can hold is `Send` and `Sync`.
unsafe impl<T: Object> Send for Handle<T> {}
// SAFETY: a shared reference gives only the const handle, which convlite.h lets any number of threads use at once.
unsafe impl<T: Object> Sync for Handle<T> {}

impl<T: Object> Handle<T> {
    /// # Safety
    /// `raw` is a live handle that nothing else will destroy.
    pub unsafe fn from_raw(raw: *mut T) -> Self {
        Self(NonNull::new(raw).expect("a call that succeeds gives a handle"))
    }

    pub fn get(&self) -> *const T {
        self.0.as_ptr()
    }

    pub fn get_mut(&mut self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T: Object> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner.
        unsafe { T::DESTROY(self.0.as_ptr()) }
    }
}

/// The `count` new handles that `fill` writes to an array of nulls.
///
/// # Safety
/// If `fill` succeeds, it has written that many handles, which are the caller's.
pub(crate) unsafe fn create_many<T: Object>(
    count: usize,
    fill: impl FnOnce(*mut *mut T) -> sys::cvl_status,
) -> Result<impl Iterator<Item = Handle<T>>> {
    let mut raw = vec![ptr::null_mut(); count];
    check(fill(raw.as_mut_ptr()))?;
    // SAFETY: as the caller promises.
    Ok(raw.into_iter().map(|handle| unsafe { Handle::from_raw(handle) }))
}

pub(crate) fn c_string(text: impl AsRef<[u8]>) -> Result<CString> {
    let bytes = text.as_ref();
    CString::new(bytes)
        .map_err(|_| Error::InvalidArgument(format!("{:?} holds a null character", String::from_utf8_lossy(bytes))))
}

/// # Safety
/// `text` is null or a C string.
pub(crate) unsafe fn text(text: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// # Safety
/// `text_at` gives a C string for each index, until it gives null.
pub(crate) unsafe fn texts(text_at: impl Fn(usize) -> *const c_char) -> Vec<String> {
    // SAFETY: as the caller promises.
    (0..).map_while(|index| unsafe { text(text_at(index)) }).collect()
}

/// # Safety
/// As for `slice::from_raw_parts`, but an empty array may be null.
pub(crate) unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: as the caller promises.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(first, count) } }
}

/// A rank as C takes it. One that does not fit becomes one that C refuses.
pub(crate) fn rank<T>(shape: &[T]) -> i32 {
    shape.len().try_into().unwrap_or(i32::MAX)
}

/// Gives the library `state` as a callback's `user`, through `give(release, user)`. It is dropped if that fails.
pub(crate) fn hand_over<S: Send + 'static, R>(
    state: S,
    give: impl FnOnce(sys::cvl_release_fn, *mut c_void) -> Result<R>,
) -> Result<R> {
    unsafe extern "C" fn release<S>(user: *mut c_void) {
        status_of(|| {
            // SAFETY: `user` is the box below, and is released once.
            drop(unsafe { Box::from_raw(user.cast::<S>()) });
            Ok(())
        });
    }
    let user = Box::into_raw(Box::new(state)).cast();
    // SAFETY: a call that fails neither keeps nor releases `user`.
    give(Some(release::<S>), user).inspect_err(|_| unsafe { release::<S>(user) })
}
