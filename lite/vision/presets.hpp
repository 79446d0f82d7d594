// The two sources of settings besides the caller: the conventions of model families, and a model's own metadata.
#pragma once

#include "lite/vision/settings.hpp"

namespace convlite::vision {

/// Null past the last.
const char* preset_name(size_t index) noexcept;
std::vector<std::string_view> preset_names();
std::optional<Entries> find_preset(std::string_view name);

/// The entries that start with "convlite.", and what the Ultralytics exporter writes.
Entries stated_entries(const Entries& metadata);

}  // namespace convlite::vision
