// Letting go of the GIL and taking it, in ways that heed Ctrl-C and survive the interpreter's shutdown.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <convlite.hpp>
#include <variant>

namespace convlite::python {

namespace py = pybind11;

/// Holds the GIL, on any thread. Throws if the interpreter is shutting down.
class Locked {
 public:
  Locked();
  ~Locked() { PyGILState_Release(state_); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  PyGILState_STATE state_;
};

/// Lets go of the GIL. In a long call, the main thread takes it now and then to run the handlers of signals.
class Unlocked {
 public:
  Unlocked();
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

  /// Takes the GIL back, and throws what ended the call, if anything did.
  void finish();
  /// Ends this thread's call with `error` if that is one, such as `KeyboardInterrupt`, which no callback may swallow.
  static bool pass_on(const py::error_already_set& error);

 private:
  static int32_t is_interrupted(void* self);
  void run_signal_handlers();
  void lock();

  Unlocked* outer_;
  PyThreadState* thread_;
  int64_t polls_ = 0;
  std::chrono::nanoseconds next_look_{};
  std::exception_ptr ending_;
};

/// What `call` returns, computed without the GIL.
template <class Call>
auto unlocked(Call call) {
  if constexpr (std::is_void_v<decltype(call())>) {
    unlocked([&] { return call(), std::monostate(); });
  } else {
    Unlocked scope;
    try {
      auto result = call();
      scope.finish();
      return result;
    } catch (const cvl::Error&) {
      scope.finish();
      throw;
    }
  }
}

/// Destroying a handle may wait for a run whose callback needs the GIL. Once the interpreter is shutting down that run
/// would never end, so the handle is left to the system.
struct DestroyUnlocked {
  template <class T>
  void operator()(T* object) const {
    if (Py_IsInitialized() == 0) return;
    Unlocked scope;
    delete object;
  }
};

/// Binds a class whose destructor can wait or call back.
template <class T>
using WaitingClass = py::class_<T, std::unique_ptr<T, DestroyUnlocked>>;

/// A `cvl_release_fn` for a `PyObject*` whose reference the library holds.
void release_object(void* object);

/// A function for a callback to keep, which any thread may copy or drop without the GIL.
class Held {
 public:
  explicit Held(py::handle object) : object_(object.inc_ref().ptr(), release_object) {}
  py::handle get() const { return object_.get(); }

  /// Under the GIL. What the function raises is thrown as a `cvl::Error`.
  py::object call(const py::tuple& arguments) const;
  /// Takes the GIL, and calls it with the tuple that `arguments` makes. A failure has no caller to go to.
  void notify(const std::function<py::tuple()>& arguments) const;

 private:
  std::shared_ptr<PyObject> object_;
};

}  // namespace convlite::python
