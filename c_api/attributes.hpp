// The handle of a layer's attributes.
#pragma once

#include "formats/onnx/operators.hpp"

struct cvl_attributes {
  convlite::onnx::Attributes attributes;
};
