// A network while its sections are read.
#pragma once

#include "core/file.hpp"
#include "formats/darknet/config.hpp"
#include "graph/network.hpp"

namespace convlite::darknet {

/// Knows each slot's shape, for one picture, and hands out the weights file's arrays in order.
class Assembly {
 public:
  Assembly(const Shape& input, Bytes weights);

  /// Reads one section as the next layer. `read_section` returns its output, or `kNoSlot` for a head.
  void add_section(Section& section, Slot (*read_section)(Assembly&, Section&));
  /// Refuses a weights file of any size but the one that the layers need.
  Network finish() &&;

  Slot previous() const;
  /// The layers that `key` lists, by absolute index or counting back from this one.
  std::vector<Slot> listed(Section& section, std::string_view key) const;
  const Shape& shape(Slot slot) const { return sizing_.shape(values_[slot]); }
  /// `slot` as [N, C, H, W]: a connected layer's outputs count as channels.
  Slot as_image(Slot slot);

  Slot take_weights(const Shape& shape);
  bool has_transposed_matrices() const { return transposed_; }
  Slot add(std::vector<Slot> inputs, Lowering lower);
  void add_output(Slot slot);

  /// States a setting of the vision tasks.
  void describe(std::string_view key, std::string_view value);
  /// States a setting for the latest output only.
  void describe_output(std::string_view key, std::string_view value);

 private:
  Slot layer(int64_t index) const;
  Slot track(Slot slot, Value value);

  Network network_;
  Bytes weights_;
  int64_t header_bytes_ = 0;
  int64_t taken_bytes_ = 0;
  bool transposed_ = false;
  std::vector<Slot> layers_;
  const Section* section_ = nullptr;

  // The layers are lowered here once, with the weights as inputs so that none is read before the file's size is
  // checked.
  Constants constants_;
  Graph sizing_{constants_};
  Values values_;
};

}  // namespace convlite::darknet
