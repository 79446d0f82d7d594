// The state of running a model: an arena and a stream.
#pragma once

#include "lite/buffer_pool.hpp"
#include "lite/model.hpp"

namespace convlite {

/// Memory for temporaries, which grows to the largest plan's need. Contexts that never run at once may share one.
class Arena {
 public:
  explicit Arena(const std::shared_ptr<Allocator>& allocator);
  /// Waits for `stream` before it lets go of a smaller block.
  void* reserve(int64_t bytes, Stream& stream);

 private:
  std::shared_ptr<Allocator> allocator_;
  std::shared_ptr<void> memory_;
  int64_t bytes_ = 0;
};

/// Serves one call at a time, and keeps its model alive.
class Context {
 public:
  /// Runs a program in place of `executor.run`.
  using Launcher = std::function<void(const Program& program, Executor& executor, Stream& stream, void* arena,
                                      std::span<void* const> externals)>;

  /// Runs on the caller's `stream` if one is given, and in `arena` if one is given.
  explicit Context(std::shared_ptr<const Model> model, std::optional<void*> stream = std::nullopt,
                   std::shared_ptr<Arena> arena = nullptr);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Takes one tensor for each of the model's inputs, with any strides, on the host or on the model's device.
  /// Empty `outputs` are filled with new tensors: on the device if any input is, else on the host. Otherwise it holds
  /// one tensor for each output, which is written; those must not overlap the inputs or each other.
  /// If every tensor is on a GPU the work is only queued on `stream()`; otherwise it is finished on return.
  /// A model whose shapes or branches depend on the data waits for the stream wherever they do.
  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, const Launcher& launcher = {});

  const Model& model() const { return *model_; }
  Stream& stream() { return *stream_; }
  /// Waits for the queued work, which still uses the arena and the weights. Only the destructor may follow.
  void close() { stream_.reset(); }

 private:
  struct Prepared {
    std::shared_ptr<const Plan> plan;
    std::unique_ptr<Executor> executor;
  };

  void check(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
  /// Runs on tensors that are all on the model's device.
  void execute(std::span<const Tensor> inputs, std::vector<Tensor>& outputs);
  void execute_segments(const Prepared& first, std::span<const Tensor> inputs, std::vector<Tensor>& outputs);
  void launch(const Prepared& prepared, std::span<const Tensor> inputs, std::vector<Tensor>& outputs);
  /// The first segment, or the one that starts on `remainder`. The result is good until the next call.
  const Prepared& prepare(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                          std::shared_ptr<const Remainder> remainder = nullptr);
  /// Copies to the device and back whichever tensors are on the host.
  void execute_staged(std::span<const Tensor> inputs, std::vector<Tensor>& outputs);
  Tensor to_device(const Tensor& tensor);
  void to_host(const Tensor& from, const Tensor& to);

  std::shared_ptr<const Model> model_;
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<Arena> arena_;
  BufferPool device_memory_;
  BufferPool host_memory_;
  Recent<Prepared, Model::kPlansKept> prepared_;
  Recent<Prepared, Model::kLaterSegmentsKept> later_segments_;
  const Launcher* launcher_ = nullptr;  // Of the call in progress.
  Signature signature_;                 // These two are kept for their capacity.
  std::vector<void*> addresses_;
};

}  // namespace convlite
