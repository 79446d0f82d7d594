// A graph with all that is needed to run it.
#pragma once

#include "dice.hpp"
#include "graph/graph.hpp"
#include "harness.hpp"

namespace convlite::test {

/// Each default is the plainest choice.
struct Setting {
  Target target;
  std::optional<DType> precision = {};
  int threads = 1;
  /// What the CPU backend takes its cache to be, or zero for the true size. A small one cuts small tensors into bands.
  int64_t level2_bytes = 0;
  /// Unless it is zero, it picks a kernel that gets all it accepts, and each kernel's variant.
  uint64_t tuning_seed = 0;

  /// The CPU takes float16 to mean float32.
  std::optional<DType> honoured_precision() const {
    return target.device == "cpu" && precision == DType::F16 ? std::nullopt : precision;
  }
};

struct Trial {
  std::shared_ptr<Constants> constants = std::make_shared<Constants>();
  Graph graph{*constants};
  std::vector<Tensor> inputs;   ///< On the host, each in a block of its own.
  std::vector<Tensor> outputs;  ///< Likewise, as they are before the run.
  Setting setting;
};

/// The setting, the caller's tensors and the nodes, a line each.
std::string to_string(const Trial& trial);

/// How a tensor lies in its block. The default is row-major.
struct Placement {
  std::optional<Shape> order = {};  ///< The axes, outermost first.
  int gap_axis = -1;                ///< Its positions are `gap` elements further apart than they need be.
  int64_t gap = 0;
  int reversed_axis = -1;
  int64_t lead = 0;  ///< Elements before the first.

  static Placement channels_last(int rank);
  static Placement any(int rank, Dice& dice);
};

/// What a block holds wherever nothing was written. In every float type it makes NaN.
inline constexpr char kUnwritten = '\xFF';

Tensor unwritten(const TensorType& type, const Placement& placement = {});
Tensor placed(const Tensor& values, const Placement& placement = {});

}  // namespace convlite::test
