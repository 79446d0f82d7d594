// What a backend's kernels look like to the planner.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/device.hpp"
#include "graph/constants.hpp"
#include "ops/op.hpp"

namespace convlite {

/// The alignment, in bytes, past which no kernel gains.
inline constexpr int kVectorAlignment = 16;

/// A kernel's input or output. An absent optional input tests false.
struct Operand : Layout {
  bool present = false;
  Tensor constant = {};              ///< The value on the host, if it is constant.
  int buffer = -1;                   ///< None for a `Format::Packed` constant.
  int64_t offset = 0;                ///< In bytes, from the buffer's address.
  int alignment = kVectorAlignment;  ///< Of the first element's address, up to `kVectorAlignment`.

  explicit operator bool() const { return present; }
  /// For [N, C, H, W] in `Format::ChannelsLast`: the elements from one pixel to the next.
  int64_t pixel_pitch() const;
};

/// The strides that a kernel needs of an operand. The planner arranges them, with a copy if it must.
struct Format {
  enum Order : uint8_t {
    Any,           ///< Any strides and alignment. An output's elements never overlap.
    RowMajor,      ///< Dense.
    ChannelsLast,  ///< A matrix of N·H·W pixels by C adjacent channels, whose pitch may exceed C. What lies between
                   ///< two pixels may be other tensors: it must not be written, and may be NaN.
    Packed,        ///< A constant is only read by `prepare`, and gets no address. Otherwise as `Any`.
  };
  Order order = Any;
  int alignment = 1;     ///< In bytes: of the first element, and of the pixel pitch.
  bool required = true;  ///< If not, it is a preference, and the kernel takes `Any`.

  bool operator==(const Format&) const = default;
};
bool satisfies(const Operand& operand, const Format& format);

/// An operator with its operands. Until `Kernel::prepare`, only their types and constants are known.
/// No output of a problem that reaches a kernel is empty, though an input may be.
struct Problem {
  Op op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;

  /// An absent operand past the end.
  const Operand& input(size_t index) const;
  const Operand& output(size_t index = 0) const { return outputs[index]; }
};

/// The addresses of one run. Those of absent and packed inputs are null, up to index 15.
struct Call {
  void* const* inputs;
  void* const* outputs;
  void* scratch;
  Stream& stream;

  template <class T = void>
  const T* input(size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T = void>
  T* output(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

/// A kernel made ready for one problem. `run` may be called from many threads at once, and allocates nothing.
struct Launch {
  std::function<void(const Call&)> run;
  size_t scratch_bytes = 0;  ///< Uninitialised, and good for one run.
  std::string detail = {};   ///< The variant chosen, for profiles.
};

class Backend;

/// What a kernel may use while it prepares.
struct Workshop {
  Allocator& allocator;  ///< Device memory.
  Stream& stream;        ///< For uploads and packing; it is synchronised before the plan's first run.
  Constants& constants;
  /// Picks among `count` variants that a kernel has ordered best first. It gives 0, except in tests and sweeps.
  std::function<size_t(size_t count)> choose;
  Place place;
  const Backend& backend;  ///< The one whose table holds the kernel.

  /// A host tensor with its strides, in device memory, shared between plans.
  Tensor upload(const Tensor& tensor) const;
  /// The device addresses of temporary copies of host tensors; null for absent ones. They serve the work that is
  /// queued on `stream` before the next call.
  std::vector<void*> stage(const std::vector<Tensor>& tensors);

  /// Steps take turns. One that starts at the end of a large tensor finds what was written last still in the cache.
  bool runs_backwards() const { return prepared % 2 == 1; }

  int prepared = 0;  ///< The steps before this one.
  std::shared_ptr<void> staging = {};
  int64_t staging_bytes = 0;
};

/// A row of a backend's table. The first row that accepts a problem gets it.
struct Kernel {
  std::string_view name;
  bool (*accepts)(const Problem& problem);
  /// The format of input `index`, or of the outputs for `kOutput`. Null means `Any` for all.
  Format (*format)(const Problem& problem, int index);
  Launch (*prepare)(const Problem& problem, Workshop& workshop);

  static constexpr int kOutput = -1;
};

/// Runs any operator's reference on host memory.
extern const Kernel kReferenceKernel;

}  // namespace convlite
