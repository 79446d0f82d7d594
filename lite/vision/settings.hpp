// What a vision task must know beyond the network: how to prepare pictures, how to read the outputs, and the names.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace convlite::vision {

/// Text by key, as the manual's page on vision tasks lists them.
using Entries = std::map<std::string, std::string>;

/// The caller's entries, over the preset that they name, over what the model's metadata states.
class Settings {
 public:
  /// Refuses an unknown key or preset.
  Settings(const Entries& metadata, const Entries& given);

  const Entries& all() const { return values_; }
  bool has(const std::string& key) const { return values_.contains(key); }
  /// A key without a fallback is required, and the error for its absence names the presets.
  std::string word(const std::string& key, const char* fallback = nullptr) const;
  /// The value's position among `choices`.
  int choice(const std::string& key, std::initializer_list<std::string_view> choices,
             const char* fallback = nullptr) const;
  bool flag(const std::string& key) const { return choice(key, {"0", "1"}, "0") == 1; }
  /// Separated by commas, and finite.
  std::vector<double> numbers(const std::string& key, const char* fallback = nullptr) const;
  double number(const std::string& key, const char* fallback = nullptr) const;
  /// As `numbers`, but whole and from 1 to 65535.
  std::vector<int64_t> sizes(const std::string& key, const char* fallback = nullptr) const;
  int64_t size(const std::string& key, const char* fallback = nullptr) const;

 private:
  Entries values_;
};

}  // namespace convlite::vision
