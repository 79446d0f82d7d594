// A model with picture reading in front and a task's head behind, planned and run as one network.
#pragma once

#include "lite/context.hpp"
#include "lite/vision/placement.hpp"

namespace convlite::vision {

/// Refuses a model that needs more than pictures.
const Port& picture_port(const Model& model);

/// How a model takes its pictures.
struct PictureInput {
  PictureInput(const Port& port, const Settings& settings);

  ops::ReadPictures read;
  DType dtype;
  bool channels_last = false;
  int64_t fixed_batch = 0;  ///< Zero if the model takes any number.
};

/// What a head is built from.
struct HeadInputs {
  Graph& graph;
  Values outputs;  ///< The model's own: all of them, or those that the "outputs" setting lists.
  Value prepared;  ///< The model's input.
  Value pictures;
  Value frames;
  int64_t capacity;
  const PictureInput& input;

  int64_t batch() const { return graph.shape(pictures)[0]; }
  /// Refuses any other number of outputs.
  void require_outputs(size_t count) const;
};

struct Head {
  std::vector<DType> result_types;
  std::function<Values(const HeadInputs&)> lower;
};

/// Serves one call at a time.
class Pipeline {
 public:
  /// Shares `model`'s packed weights.
  Pipeline(const Model& model, const Settings& settings, const Head& head);

  /// Plans for one picture, so that a head which does not fit the model fails before any picture is given.
  void plan(int64_t capacity);
  /// Refuses what is not a picture, and cuts the rest into the batches that `run` takes.
  std::vector<std::span<const Tensor>> batches(std::span<const Tensor> pictures) const;
  /// The head's results, on the host. Their first axis may go on past the pictures. `capacity` reaches the head, and is
  /// all that a plan depends on besides the number of pictures.
  std::vector<Tensor> run(std::span<const Tensor> pictures, int64_t capacity);

  const Placement& placement() const { return placement_; }
  Stream& stream() { return context_.stream(); }

  static constexpr int64_t kLargestBatch = 32;

 private:
  std::array<Tensor, 3> make_inputs(int64_t count, int64_t capacity) const;
  /// The address of each picture's first byte where the model's device can read it.
  void stage(std::span<const Tensor> pictures, ops::PictureRow* rows);

  PictureInput input_;
  Placement placement_;
  bool reverses_channels_;
  Arena staging_;
  Context context_;  // Last, so that its stream has finished before the staging memory goes.
};

}  // namespace convlite::vision
