// Finds the devices, and opens their backends.
#pragma once

#include "graph/backend.hpp"
#include "lite/options.hpp"

namespace convlite {

/// The CPU, then every usable GPU.
std::vector<Place> available_places();

/// Reads "cpu", "cuda", "cuda:N" or "auto", which is the first usable GPU or else the CPU.
Place parse_place(const std::string& device);

/// Fails with the cause where the device cannot be used.
std::shared_ptr<Backend> open_backend(const Options& options);

}  // namespace convlite
