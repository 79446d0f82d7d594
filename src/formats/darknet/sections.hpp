// The table of the sections that a cfg may hold.
#pragma once

#include <span>

#include "formats/darknet/assembly.hpp"

namespace convlite::darknet {

struct SectionReader {
  std::string_view name;
  Slot (*read)(Assembly& net, Section& section);
};

std::span<const SectionReader> layer_readers();
std::span<const SectionReader> head_readers();

}  // namespace convlite::darknet
