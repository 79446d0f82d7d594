// What the classifier, the detector and the segmenter share.
#pragma once

#include "lite/vision/class_names.hpp"
#include "lite/vision/pipeline.hpp"

namespace convlite::vision {

/// A task takes pictures: uint8 [H, W] or [H, W, C] with 1, 3 or 4 channels, of which a fourth is ignored. They may
/// have any sizes and strides, on the host or on the model's device. It serves one call at a time, and has finished
/// with the pictures on return. Any number of tasks may share one model's weights.
class Task {
 public:
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  /// One for each class, or none if they are not known.
  const std::vector<std::string>& names() const { return names_.all(); }
  /// The stream on which device pictures must be ready.
  Stream& stream() { return pipeline_.stream(); }

 protected:
  /// `lower` is first called by `pipeline_.plan`, once the derived task is built.
  Task(const Model& model, const Entries& entries, const Head& head)
      : settings_(model.network().metadata, entries), names_(settings_), pipeline_(model, settings_, head) {}
  ~Task() = default;

  Settings settings_;
  ClassNames names_;
  Pipeline pipeline_;
};

}  // namespace convlite::vision
