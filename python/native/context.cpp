// Contexts, which the package's class wraps.
#include "exchange.hpp"

namespace convlite::python {
namespace {

/// The Python class lets one thread in at a time.
class Context {
 public:
  Context(const cvl::Model& model, py::handle stream, Context* arena_owner)
      : model_(model), handle_(model), stream_(to_stream(stream)) {
    const bool has_stream = !stream.is_none();
    unlocked([&] {
      if (has_stream) handle_.set_stream(stream_);
      if (arena_owner != nullptr) handle_.share_arena(arena_owner->handle_);
    });
  }

  py::list run(py::handle inputs, py::handle out) {
    const std::shared_ptr<Exchange> exchange = bind(inputs, out);
    unlocked([&] { handle_.run(); });
    return results(*exchange, out);
  }

  /// `finish` gets the outputs and None, or None and the error.
  void run_async(py::handle inputs, py::handle out, py::handle finish) {
    handle_.run_async(
        [this, exchange = bind(inputs, out), out = Held(out), finish = Held(finish)](const cvl::Error* failure) {
          finish.notify([&] {
            try {
              if (failure == nullptr)
                return py::make_tuple(py::object(results(*exchange, out.get())), py::object(py::none()));
              throw cvl::Error(*failure);
            } catch (const cvl::Error& error) {
              return py::make_tuple(py::object(py::none()), to_exception(error));
            }
          });
        });
  }

  void wait() {
    unlocked([&] { handle_.wait(); });
  }

  py::list steps(py::handle inputs, bool dump) {
    const std::shared_ptr<Exchange> exchange = bind(inputs, py::none());
    py::list rows;
    for (cvl::Context::Step& step : unlocked([&] { return dump ? handle_.dump() : handle_.profile(); })) {
      const py::tuple names =
          py::make_tuple(to_str(step.layer.c_str()), to_str(step.kernel.c_str()), to_str(step.detail.c_str()));
      const py::tuple results =
          dump ? py::tuple(py::make_tuple(Exchange().give(std::move(step.output))))
               : py::tuple(py::make_tuple(step.microseconds, step.arithmetic_microseconds, step.memory_microseconds));
      rows.append(names + results);
    }
    return rows;
  }

 private:
  /// Binds afresh for each run, so that it follows what the tensors' streams have been given since. A tuple is a batch.
  std::shared_ptr<Exchange> bind(py::handle inputs, py::handle out) {
    auto exchange = std::make_shared<Exchange>(py::int_(reinterpret_cast<uintptr_t>(stream_)));
    for (size_t i = 0; i < std::max(py::len(inputs), cvl_model_input_count(model_.get())); ++i) {
      const py::object input = i < py::len(inputs) ? inputs[py::int_(i)] : py::object(py::none());
      const std::string name = port_label("input", cvl_model_input(model_.get(), i));
      if (py::isinstance<py::tuple>(input)) {
        std::vector<cvl::Tensor> parts;
        for (const py::handle part : input) parts.push_back(exchange->read(part, name));
        unlocked([&] { handle_.bind_batch(i, parts); });
      } else {
        handle_.bind_input(i, input.is_none() ? cvl::Tensor() : exchange->read(input, name));
      }
    }
    const size_t given = out.is_none() ? 0 : py::len(out);
    for (size_t i = 0; i < std::max(given, cvl_model_output_count(model_.get())); ++i) {
      const std::string name = port_label("output", cvl_model_output(model_.get(), i));
      handle_.bind_output(i, i < given ? exchange->write(out[py::int_(i)], name) : cvl::Tensor());
    }
    return exchange;
  }

  py::list results(const Exchange& exchange, py::handle out) {
    if (!out.is_none() && py::len(out) > 0) return py::list(py::reinterpret_borrow<py::object>(out));
    py::list outputs;
    for (size_t i = 0; i < cvl_model_output_count(model_.get()); ++i) outputs.append(exchange.give(handle_.output(i)));
    return outputs;
  }

  const cvl::Model& model_;
  cvl::Context handle_;
  cvl_stream stream_;
};

}  // namespace

void bind_context(py::module_& module) {
  WaitingClass<Context>(module, "Context")
      .def(py::init<const cvl::Model&, py::handle, Context*>(), py::keep_alive<1, 2>())
      .def("run", &Context::run)
      .def("run_async", &Context::run_async)
      .def("wait", &Context::wait)
      .def("steps", &Context::steps);
}

}  // namespace convlite::python
