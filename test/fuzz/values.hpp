// The elements of inputs and weights.
#pragma once

#include <convlite.h>

#include <span>
#include <string>

#include "choices.hpp"

namespace convlite::fuzz {

/// In floating point, so that it cannot overflow.
double count_of(std::span<const int64_t> shape);

/// The bytes of one element, which may be extreme.
std::string odd_value(Choices& choose, cvl_dtype dtype);
/// The bytes of `count` elements: small numbers, and in some tensors odd ones among them.
std::string make_values(Choices& choose, cvl_dtype dtype, int64_t count);

}  // namespace convlite::fuzz
