// Exceptions from callbacks, with and without the C++ wrapper. The Python module's tests cover the rest of it.
#include <convlite.hpp>

#include "check.h"

namespace {

cvl::Model build(const std::string& op, const cvl::Options& options) {
  cvl::Graph graph;
  graph.output("y", graph.add(op, {graph.input("x", CVL_FLOAT32, {1})}));
  return graph.build(options);
}

void test_callbacks_that_throw() {
  cvl::Options options;
  options.device("cpu");
  const auto log = [](void*, cvl_log_level, const char*) { throw std::logic_error("no log"); };
  const auto release = [](void*) { throw std::logic_error("no release"); };
  OK(cvl_options_set_log(options.get(), log, release, nullptr));
  float value = -2;
  cvl::Context context(build("Abs", options));
  context.bind_input(0, cvl::Tensor::wrap(CVL_FLOAT32, {1}, &value, sizeof value));

  const auto visit = [](void*, const cvl_step*) -> cvl_status { throw std::logic_error("no visit"); };
  FAILS(cvl_context_profile(context.get(), visit, nullptr), CVL_INTERNAL_ERROR, "no visit");
  const auto complete = [](void*, cvl_status, const char*) { throw std::logic_error("no completion"); };
  OK(cvl_context_run_async(context.get(), complete, nullptr));
  context.wait();
  CHECK(*context.output(0).data<float>() == 2);
}

void test_an_operator_that_throws() {
  const auto same_types = [](const cvl_attributes*, const std::vector<cvl::TensorType>& inputs) { return inputs; };
  cvl::register_operator("Refuse", {same_types, [](auto&&...) { throw cvl::Error(CVL_UNSUPPORTED, "not today"); }});
  const cvl::Model model = build("Refuse", cvl::Options().device("cpu"));
  const cvl::Tensor x = cvl::Tensor::empty(CVL_FLOAT32, {1});
  FAILS(cvl::status_of([&] { model.run({x}); }), CVL_UNSUPPORTED, "Refuse: not today");
}

}  // namespace

int main() {
  OK(cvl::status_of(test_callbacks_that_throw));
  OK(cvl::status_of(test_an_operator_that_throws));
}
