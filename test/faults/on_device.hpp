// Tests that run on each device.
#pragma once

#include <gtest/gtest.h>

#include "fixtures.hpp"

namespace convlite::faults {

/// Skips a GPU that is not there.
class OnDevice : public testing::TestWithParam<cvl_device> {
 protected:
  void SetUp() override {
    if (on_gpu() && cvl_device_count() == 1) GTEST_SKIP() << "needs a GPU, and a build with CUDA";
  }
  static cvl_device device() { return GetParam(); }
  static bool on_gpu() { return device() != CVL_DEVICE_CPU; }
};

inline std::string device_label(const testing::TestParamInfo<cvl_device>& info) {
  return info.param == CVL_DEVICE_CPU ? "cpu" : "cuda";
}

/// The failure that `call` throws, as its status and its message.
template <class Call>
std::string failure_of(Call call) {
  try {
    call();
  } catch (const cvl::Error& error) {
    return std::to_string(error.status()) + ": " + error.what();
  }
  return "none";
}

}  // namespace convlite::faults

// NOLINTBEGIN(bugprone-macro-parentheses): it names a class
#define CONVLITE_ON_EACH_DEVICE(Suite) \
  class Suite : public OnDevice {};    \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values<cvl_device>(CVL_DEVICE_CPU, CVL_DEVICE_CUDA), device_label)
// NOLINTEND(bugprone-macro-parentheses)
