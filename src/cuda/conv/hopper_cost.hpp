// The cost model that ranks the Hopper convolution kernel's schedules.
#pragma once

#include "cuda/conv/hopper_schedule.hpp"

namespace convlite::cuda {

double estimate_microseconds(const HopperSchedule& schedule, const ConvShape& shape, const Card& card);

}  // namespace convlite::cuda
