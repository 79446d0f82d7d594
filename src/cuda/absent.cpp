// The CUDA backend of a build without CUDA.
#include "cuda/backend.hpp"
#include "cuda/capture.hpp"

namespace convlite::cuda {

std::vector<int> usable_devices() { return {}; }

std::shared_ptr<Backend> make_backend(int /*index*/) {
  fail(ErrorCode::Device, "CUDA is not available: this build of convlite was made without it");
}

std::unique_ptr<Stream> borrow_stream(const Device& gpu, void* native) { return gpu.open_stream(native); }

std::shared_ptr<Allocator> tightly_packed(const std::shared_ptr<Allocator>& source) { return source; }

bool is_capturing(int /*index*/, void* /*stream*/) { return false; }

void keep_for_capture(int /*index*/, void* /*stream*/, const Resources& /*resources*/) {}

}  // namespace convlite::cuda
