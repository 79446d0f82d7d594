// Ways of running a plan that report on each step.
#pragma once

#include "lite/context.hpp"

namespace convlite {

struct StepTime {
  double microseconds = 0;
  Limits limits = {};
};

using StepVisitor = std::function<void(const Step& step, const StepTime& time, const Tensor& output)>;

/// Gives each step's typical time, and no output.
Context::Launcher profiler(StepVisitor visit, const Backend& backend);
/// Gives a host copy of each output of each step, and no time.
Context::Launcher dumper(StepVisitor visit, Place place);

}  // namespace convlite
