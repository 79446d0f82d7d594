#include "harness.hpp"

namespace convlite::test {

std::vector<Target> cuda_targets() { return {{"cuda", "cuda", {DType::F32, DType::F16, DType::BF16}}}; }

}  // namespace convlite::test
