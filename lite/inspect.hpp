// Ways of running a plan that report on each step.
#pragma once

#include "lite/context.hpp"

namespace convlite {

using StepVisitor = std::function<void(const Step& step, double microseconds, const Tensor& output)>;

/// Gives each step's typical time, and no output.
Context::Launcher profiler(StepVisitor visit);
/// Gives a host copy of each output of each step, and no time.
Context::Launcher dumper(StepVisitor visit, Place place);

}  // namespace convlite
