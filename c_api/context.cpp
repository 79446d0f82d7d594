#include "c_api/model.hpp"
#include "lite/runner.hpp"

using namespace convlite;
using namespace convlite::c_api;

struct cvl_context {
  Runner runner;
};

namespace {

Runner& runner_of(cvl_context* context) { return need(context, "context").runner; }

StepVisitor to_visitor(cvl_step_fn visit, void* user) {
  return [visit = &need(visit, "visit"), user](const Step& step, const StepTime& time, const Tensor& output) {
    const std::string kernel(step.kernel->name);
    const cvl_tensor handle{output};
    const cvl_step described{sizeof(cvl_step),
                             step.label.c_str(),
                             kernel.c_str(),
                             step.launch.detail.c_str(),
                             time.microseconds,
                             output ? &handle : nullptr,
                             time.limits.arithmetic_microseconds,
                             time.limits.memory_microseconds};
    call_back([&] { return visit(user, &described); });
  };
}

}  // namespace

cvl_status cvl_context_create(const cvl_model* model, cvl_context** context) {
  return create(context, "context", [&] { return Runner(need(model, "model").model); });
}

void cvl_context_destroy(cvl_context* context) {
  if (context != nullptr && !context->runner.is_stranded()) delete context;
}

cvl_status cvl_context_set_stream(cvl_context* context, cvl_stream stream) {
  return guard([&] { runner_of(context).set_stream(stream); });
}

cvl_status cvl_context_share_arena(cvl_context* context, cvl_context* other) {
  return guard([&] { runner_of(context).share_arena(need(other, "other").runner); });
}

cvl_status cvl_context_bind_input(cvl_context* context, size_t index, const cvl_tensor* tensor) {
  return guard([&] { runner_of(context).bind_input(index, optional_tensor(tensor)); });
}

cvl_status cvl_context_bind_batch(cvl_context* context, size_t index, const cvl_tensor* const* parts, size_t count) {
  return guard([&] { runner_of(context).bind_batch(index, need_tensors(parts, count, "parts")); });
}

cvl_status cvl_context_bind_output(cvl_context* context, size_t index, const cvl_tensor* tensor) {
  return guard([&] { runner_of(context).bind_output(index, optional_tensor(tensor)); });
}

cvl_status cvl_context_run(cvl_context* context) {
  return guard([&] { runner_of(context).run(); });
}

cvl_status cvl_context_output(cvl_context* context, size_t index, cvl_tensor** tensor) {
  return create(tensor, "tensor", [&] { return runner_of(context).output(index); });
}

cvl_status cvl_context_run_async(cvl_context* context, cvl_completion_fn completion, void* user) {
  return guard([&] {
    runner_of(context).start([completion, user](const std::exception_ptr& failure) {
      if (completion == nullptr) return;
      const cvl_status status = failure ? guard([&] { std::rethrow_exception(failure); }) : CVL_OK;
      const Message message = failure ? last_message() : Message{};  // The callback's own failures would change it.
      guard([&] { completion(user, status, message.data()); });
    });
  });
}

cvl_status cvl_context_wait(cvl_context* context) {
  return guard([&] { runner_of(context).wait(); });
}

cvl_status cvl_context_profile(cvl_context* context, cvl_step_fn visit, void* user) {
  return guard([&] { runner_of(context).profile(to_visitor(visit, user)); });
}

cvl_status cvl_context_dump(cvl_context* context, cvl_step_fn visit, void* user) {
  return guard([&] { runner_of(context).dump(to_visitor(visit, user)); });
}
