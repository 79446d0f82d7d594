// A context as programs embed it: with bound tensors, runs in the background, and an arena that others may share.
#pragma once

#include <atomic>
#include <exception>

#include "lite/inspect.hpp"
#include "lite/worker.hpp"

namespace convlite {

/// Serves one call at a time, and refuses any other but `wait`.
class Runner {
 public:
  explicit Runner(std::shared_ptr<const Model> model);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// Until this is called, a run follows the default stream's work and is finished on return.
  void set_stream(void* native);
  void share_arena(Runner& other);

  /// An absent tensor unbinds.
  void bind_input(size_t index, const Tensor& tensor);
  void bind_output(size_t index, const Tensor& tensor);
  /// Each run joins the parts along their first axis.
  void bind_batch(size_t index, std::vector<Tensor> parts);

  void run();
  void profile(StepVisitor visit);
  void dump(StepVisitor visit);
  /// Of the latest run.
  Tensor output(size_t index);

  /// Runs on another thread, which then calls `completion` with the failure, if any. By then the runner is free.
  void start(std::function<void(const std::exception_ptr& failure)> completion);
  /// Waits for that and for the stream, and throws the failure once.
  void wait();
  /// Whether a `fork` left it in the middle of a run. It can then be neither used nor destroyed.
  bool is_stranded() const { return busy_ && worker_.is_left_behind(); }

 private:
  class Claim;
  struct SharedArena;

  void open(std::optional<void*> stream, std::shared_ptr<SharedArena> arena);
  void close();
  void check_bindings() const;
  void gather();
  void execute(const Context::Launcher& launcher);

  std::shared_ptr<const Model> model_;
  std::optional<void*> stream_;
  std::shared_ptr<SharedArena> arena_;
  std::unique_ptr<Context> context_;
  std::vector<Tensor> inputs_;
  std::vector<std::vector<Tensor>> parts_;  // For each input; empty unless it is gathered.
  std::vector<Tensor> outputs_;
  std::vector<Tensor> results_;
  std::exception_ptr failure_;
  std::atomic<bool> busy_ = false;
  Worker worker_;
};

}  // namespace convlite
