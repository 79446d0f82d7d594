#include "gil.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <utility>

namespace convlite::python {
namespace {

/// Taking the GIL from a busy thread costs 5 ms, so calls that are shorter than this never do.
constexpr std::chrono::milliseconds kLookInterval{100};

/// A single kernel polls for its step, its task and the end of those, and should not pay for reading the clock.
constexpr int64_t kTinyCallPolls = 3;

thread_local Unlocked* innermost = nullptr;

/// Before 3.14, Python ends a thread that wants the GIL during shutdown by unwinding its stack. That would abort the
/// process at the first `noexcept`, so such a thread sleeps here instead, as it does in later versions.
template <class Result, class... Arguments>
[[gnu::noinline]] Result outlive_shutdown(Result (*function)(Arguments...), Arguments... arguments) {
  struct Sleeper {
    bool has_returned = false;
    ~Sleeper() {
      while (!has_returned) pause();
    }
  } sleeper;
  if constexpr (std::is_void_v<Result>) {
    function(arguments...);
    sleeper.has_returned = true;
  } else {
    const Result result = function(arguments...);
    sleeper.has_returned = true;
    return result;
  }
}

PyGILState_STATE take_gil() {
  if (Py_IsInitialized() == 0) throw cvl::Error(CVL_INTERRUPTED, "Python is shutting down");
  return outlive_shutdown(PyGILState_Ensure);
}

py::object apply(py::handle function, const py::tuple& arguments) {
  PyObject* const result = outlive_shutdown(PyObject_CallObject, function.ptr(), arguments.ptr());
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

/// Good to a few milliseconds, at a fifth of the steady clock's cost.
std::chrono::nanoseconds coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

}  // namespace

Locked::Locked() : state_(take_gil()) {}

Unlocked::Unlocked() : outer_(std::exchange(innermost, this)), thread_(PyEval_SaveThread()) {
  cvl_set_interrupt(is_interrupted, this);
}

Unlocked::~Unlocked() { lock(); }

void Unlocked::lock() {
  if (thread_ == nullptr) return;
  innermost = outer_;
  cvl_set_interrupt(outer_ != nullptr ? is_interrupted : nullptr, outer_);
  outlive_shutdown(PyEval_RestoreThread, std::exchange(thread_, nullptr));
}

void Unlocked::finish() {
  lock();
  if (ending_) std::rethrow_exception(ending_);
}

bool Unlocked::pass_on(const py::error_already_set& error) {
  if (innermost == nullptr || error.matches(PyExc_Exception)) return false;
  innermost->ending_ = std::make_exception_ptr(error);
  return true;
}

int32_t Unlocked::is_interrupted(void* self) {
  Unlocked& scope = *static_cast<Unlocked*>(self);
  if (scope.ending_) return 1;
  if (++scope.polls_ <= kTinyCallPolls) return 0;
  if (const std::chrono::nanoseconds now = coarse_time(); now >= scope.next_look_) {
    if (scope.next_look_.count() != 0 && is_main_thread() && Py_IsInitialized() != 0) scope.run_signal_handlers();
    scope.next_look_ = now + kLookInterval;
  }
  return int32_t(bool(scope.ending_));
}

void Unlocked::run_signal_handlers() {
  const Locked locked;
  if (PyErr_CheckSignals() != 0) ending_ = std::make_exception_ptr(py::error_already_set());
}

void release_object(void* object) {
  if (Py_IsInitialized() == 0) return;
  const Locked locked;
  outlive_shutdown(Py_DecRef, static_cast<PyObject*>(object));
}

py::object Held::call(const py::tuple& arguments) const {
  try {
    return apply(get(), arguments);
  } catch (const py::error_already_set& error) {
    if (Unlocked::pass_on(error)) throw cvl::Error(CVL_INTERRUPTED, "the call was interrupted");
    throw cvl::Error(CVL_INTERNAL_ERROR, error.what());
  }
}

void Held::notify(const std::function<py::tuple()>& arguments) const {
  if (Py_IsInitialized() == 0) return;
  const Locked locked;
  const py::error_scope unrelated;  // Memory is also released while an exception unwinds.
  try {
    apply(get(), arguments());
  } catch (py::error_already_set& error) {
    if (!Unlocked::pass_on(error)) error.discard_as_unraisable(py::reinterpret_borrow<py::object>(get()));
  }
}

}  // namespace convlite::python
