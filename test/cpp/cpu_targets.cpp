#include "harness.hpp"

namespace convlite::test {

std::vector<Target> cpu_targets() { return {{"cpu", "cpu", {DType::F32}}}; }

}  // namespace convlite::test
