// The two sources of settings besides the caller: the conventions of model families, and a model's own metadata.
#pragma once

#include "lite/vision/settings.hpp"

namespace convlite::vision {

/// Null past the last.
const char* preset_name(size_t index) noexcept;
std::vector<std::string_view> preset_names();
std::optional<Options> find_preset(std::string_view name);

/// The entries that start with "convlite.", and what the Ultralytics exporter writes.
Options stated_options(const Options& metadata);

}  // namespace convlite::vision
