#include <cstdlib>

#include "harness.hpp"

namespace convlite::test {

std::vector<Target> cuda_targets() {
  const auto select_baseline = [](bool on) {
    on ? setenv("CONVLITE_CUDA_BASELINE", "1", 1) : unsetenv("CONVLITE_CUDA_BASELINE");
  };
  return {{"cuda", "cuda", {DType::F32, DType::F16, DType::BF16}},
          {"cuda_baseline", "cuda", {DType::F16}, select_baseline}};
}

}  // namespace convlite::test
