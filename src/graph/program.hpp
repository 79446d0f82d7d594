// A graph made ready to run: a flat list of launches over one arena.
#pragma once

#include "graph/kernel.hpp"

namespace convlite {

struct Buffer {
  enum class Kind : uint8_t { Arena, External, Constant };
  Kind kind = Kind::Arena;
  int64_t bytes = 0;     ///< Of an arena buffer.
  int64_t position = 0;  ///< Its offset in the arena, or its index among the program's inputs and then outputs.
  Tensor constant = {};
};

struct Step {
  Problem problem;
  const Kernel* kernel = nullptr;
  std::string label;
  Launch launch = {};
  int64_t scratch_offset = 0;
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;
};

/// The addresses of a program's operands, for one arena and one set of inputs and outputs.
class Bindings {
 public:
  explicit Bindings(const Program& program);

  /// Returns the steps whose addresses changed, which at first is all of them.
  const std::vector<int>& bind(void* arena, std::span<void* const> externals);
  void run_step(int index, Stream& stream) const;

 private:
  const Program& program_;
  char* arena_ = nullptr;
  std::vector<void*> addresses_;  // For each step its outputs, then its inputs.
  std::vector<size_t> first_address_;
  std::vector<int> external_steps_;
  std::vector<int> changed_;
};

/// Runs one program, one call at a time. The program must outlive it.
class Executor {
 public:
  virtual ~Executor() = default;
  /// `externals` holds the inputs' addresses, then the outputs'.
  virtual void run(Stream& stream, void* arena, std::span<void* const> externals) = 0;
  /// Runs several times over, and returns each step's typical time in microseconds.
  virtual std::vector<double> profile(Stream& stream, void* arena, std::span<void* const> externals) = 0;
};

/// Launches the steps one after another.
std::unique_ptr<Executor> make_stepwise_executor(const Program& program);

}  // namespace convlite
