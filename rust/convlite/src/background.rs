//! Runs in the background. They own their context, and with it their buffers, and hand it back.

use std::ffi::{c_char, c_void};
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll, Waker};

use convlite_sys as sys;

use crate::Context;
use crate::error::{Result, status_of};
use crate::ffi::call;

type Outcome = (Context<'static>, Result<()>);

struct Job<F> {
    context: Context<'static>,
    completion: F,
}

impl Context<'static> {
    /// Starts a run and returns at once. `completion` gets the context back when the run is over: on a thread of the
    /// library, or on this one if the run could not start.
    pub fn run_then<F: FnOnce(Self, Result<()>) + Send + 'static>(mut self, completion: F) {
        unsafe extern "C" fn finish<F: FnOnce(Context<'static>, Result<()>)>(
            user: *mut c_void,
            _: sys::cvl_status,
            _: *const c_char,
        ) {
            // SAFETY: `user` is the job below, and a run completes once.
            let Job { mut context, completion } = *unsafe { Box::from_raw(user.cast::<Job<F>>()) };
            status_of(|| {
                let result = context.wait();
                completion(context, result);
                Ok(())
            });
        }

        let context = self.handle.get_mut();
        let job = Box::into_raw(Box::new(Job { context: self, completion }));
        if let Err(error) = call!(cvl_context_run_async(context, Some(finish::<F>), job.cast())) {
            // SAFETY: a run that fails to start never completes, so the job is still ours.
            let job = unsafe { Box::from_raw(job) };
            (job.completion)(job.context, Err(error));
        }
    }

    /// Starts a run and returns at once.
    pub fn run_async(self) -> Run {
        let shared = Arc::new(Shared::default());
        let run = Run(shared.clone());
        self.run_then(move |context, result| {
            let mut state = shared.lock();
            state.outcome = Some((context, result));
            let waker = state.waker.take();
            drop(state);
            shared.finished.notify_one();
            waker.into_iter().for_each(Waker::wake);
        });
        run
    }
}

#[derive(Default)]
struct State {
    outcome: Option<Outcome>,
    waker: Option<Waker>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    finished: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A run in flight, for any executor. It gives back the context, with the run's result.
///
/// Dropping it neither waits nor stops the run, whose end then drops the context.
#[must_use]
pub struct Run(Arc<Shared>);

impl Run {
    /// Blocks until the run is over.
    pub fn wait(self) -> (Context<'static>, Result<()>) {
        let mut state = self.0.lock();
        loop {
            if let Some(outcome) = state.outcome.take() {
                return outcome;
            }
            state = self.0.finished.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl Future for Run {
    type Output = (Context<'static>, Result<()>);

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Self::Output> {
        let mut state = self.0.lock();
        state.waker = Some(task.waker().clone());
        state.outcome.take().map_or(Poll::Pending, Poll::Ready)
    }
}
