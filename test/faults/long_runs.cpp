// Memory stays flat over runs whose shapes keep changing.
#include <iostream>

#include "injection.hpp"
#include "on_device.hpp"

namespace convlite::faults {
namespace {

struct Peak {
  Holdings held;
  int64_t resident_bytes = 0;
  int64_t device_bytes = 0;

  void include_now(bool on_gpu) {
    held = {std::max(held.host_blocks, holdings().host_blocks),
            std::max(held.device_objects, holdings().device_objects)};
    resident_bytes = std::max(resident_bytes, memory_in_use().resident);
    if (on_gpu) device_bytes = std::max(device_bytes, device_bytes_used());
  }
};

CONVLITE_ON_EACH_DEVICE(LongRuns);

/// Runs go round the eight newest shapes, no two of which are ever the same, on the model and on a single kernel.
TEST_P(LongRuns, LeaveMemoryFlat) {
  constexpr int kSides = 64;
  const int shapes_a_quarter = is_thorough() ? 1000 : 300;
  const int runs_a_shape = is_thorough() ? 250 : 4;
  const cvl::Model model = convolutions().build(options_for(device()));
  const cvl::Tensor memory = noise({8 * kSides * kSides}, device());
  std::array<cvl::Tensor, 8> recent;
  for (cvl::Tensor& input : recent) input = noise({2, 8, 1, 1}, device());

  std::array<Peak, 4> quarters;
  int shapes = 0;
  for (Peak& peak : quarters) {
    for (int i = 0; i < shapes_a_quarter; ++i, ++shapes) {
      const int shuffled = shapes * 1237 % (kSides * kSides);
      const int64_t height = 1 + shuffled / kSides;
      const int64_t width = 1 + shuffled % kSides;
      recent[shapes % recent.size()] = memory.slice(0, 0, 8 * height * width).reshape({1, 8, height, width});
      for (int run = 0; run < runs_a_shape; ++run) {
        const std::vector<cvl::Tensor> outputs = model.run({recent[(shapes + run) % recent.size()]});
        cvl_tensor* result = nullptr;
        if (run % 16 == 0) cvl::check(cvl_relu(outputs[0].get(), &result, nullptr));
        cvl_tensor_destroy(result);
      }
      if (i % 10 == 0) peak.include_now(on_gpu());
    }
    std::cout << "up to run " << shapes * runs_a_shape << ": " << peak.held << ", " << peak.resident_bytes / 1000
              << " kB resident, " << peak.device_bytes / 1000 << " kB on the GPU\n"
              << std::flush;
  }

  // The caches fill in the first quarter. Any leak is at least one block a shape.
  const Peak& early = quarters[1];
  const Peak& late = quarters[3];
  EXPECT_LT(late.held.host_blocks, early.held.host_blocks + shapes_a_quarter);
  EXPECT_LT(late.held.device_objects, early.held.device_objects + shapes_a_quarter);
  EXPECT_LT(late.resident_bytes, early.resident_bytes + early.resident_bytes / 10);
  // Other processes' use of the GPU counts too.
  EXPECT_TRUE(!is_thorough() || late.device_bytes <= early.device_bytes + (4 << 20));
}

}  // namespace
}  // namespace convlite::faults
