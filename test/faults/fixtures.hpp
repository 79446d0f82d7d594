// What the fault tests share: devices, small models and tensors.
#pragma once

#include <convlite.hpp>

namespace convlite::faults {

/// Set by $CONVLITE_THOROUGH: every fault and a million runs, in place of a sample.
bool is_thorough();

/// Stands for a stream of the caller's: CUDA's own for each thread.
inline void* const kOwnStream = reinterpret_cast<void*>(2);

cvl::Options options_for(cvl_device device);
/// Takes the model's memory through the test's allocator, which can be made to fail.
void use_own_allocator(cvl::Options& options, cvl_device device);

/// Seeded values: floats from −1 to 1, or any bytes.
cvl::Tensor noise(const cvl::Shape& shape, cvl_device device = CVL_DEVICE_CPU, cvl_dtype dtype = CVL_FLOAT32);

/// A hash of results, which are the same bits on every run.
struct Digest {
  uint64_t value = 0;

  void add(const void* data, size_t bytes);
  void add(const cvl::Tensor& tensor);
  void add(const std::vector<cvl::Tensor>& tensors);
};

uint64_t digest_of(const std::vector<cvl::Tensor>& tensors);

struct DarknetFiles {
  std::string_view cfg;
  std::string weights;

  cvl::Model load(const cvl::Options& options) const { return cvl::Model::load_memory(cfg, options, weights); }
};

/// Two scales joined by a route, with a shortcut and a YOLO head, on pictures of 32 by 32.
const DarknetFiles& detector_files();
/// Ten classes from [1,3,8,8], with a layer of 1.4 MB: enough to be freed once packed, and to be given pages of its
/// own.
const DarknetFiles& heavy_files();

/// An ONNX file that doubles a vector once for each of its positive elements, in a Loop.
const std::string& looping_file();

/// Two convolutions of [?,8,?,?], with the registered operator `between` in between if one is named.
cvl::Graph convolutions(const std::string& between = "");

/// A custom operator that copies its input on either device, after calling `first`.
cvl::Operator copying(const std::function<void()>& first = [] {});

}  // namespace convlite::faults
