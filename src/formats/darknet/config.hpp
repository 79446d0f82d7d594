// The text of a .cfg file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convlite::darknet {

/// Reading a key ticks it off. A key without a fallback is required.
class Section {
 public:
  Section(std::string name, int line) : name_(std::move(name)), line_(line) {}
  /// The first of duplicate keys wins.
  void add(std::string key, std::string value);

  /// With aliases resolved, and without the brackets.
  const std::string& name() const { return name_; }
  int line() const { return line_; }

  std::string word(std::string_view key, std::string_view fallback);
  /// Refuses a value below `least`, or past 32 bits.
  int64_t integer(std::string_view key, std::optional<int64_t> fallback, int64_t least = 1);
  bool flag(std::string_view key) { return integer(key, 0, INT32_MIN) != 0; }
  double real(std::string_view key, double fallback);
  /// Empty if the key is absent.
  std::vector<int64_t> integers(std::string_view key);
  std::vector<double> reals(std::string_view key);

  /// Refuses the keys that were not read, unless they cannot change a result.
  void refuse_unread() const;

 private:
  struct Entry {
    std::string value;
    bool read = false;
  };
  const std::string* find(std::string_view key);

  std::string name_;
  int line_;
  std::map<std::string, Entry, std::less<>> entries_;
};

std::vector<Section> parse_config(std::string_view cfg);

}  // namespace convlite::darknet
