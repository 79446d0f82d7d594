// The C ABI's queries by position in a list or a map. Each gives null past the last.
#pragma once

#include <iterator>
#include <map>
#include <string>
#include <vector>

namespace convlite::c_api {

/// A copy of a map for one that a file can make long, since a map is walked to reach a position.
template <class Value>
struct Listed : std::vector<std::pair<std::string, Value>> {
  explicit Listed(const std::map<std::string, Value>& map) : Listed::vector(map.begin(), map.end()) {}
};

template <class Items>
const typename Items::value_type* item_at(const Items& items, size_t index) {
  return index < items.size() ? &*std::next(items.begin(), ptrdiff_t(index)) : nullptr;
}

inline const char* text_at(const std::vector<std::string>& texts, size_t index) {
  return index < texts.size() ? texts[index].c_str() : nullptr;
}

template <class Map>
const char* key_at(const Map& map, size_t index) {
  return index < map.size() ? item_at(map, index)->first.c_str() : nullptr;
}

template <class Map>
const char* value_at(const Map& map, size_t index) {
  return index < map.size() ? item_at(map, index)->second.c_str() : nullptr;
}

}  // namespace convlite::c_api
