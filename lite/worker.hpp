// A thread that runs one owner's jobs in order.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace convlite {

/// The thread starts with the first job, and again in the child of a `fork`. Jobs must not throw. A job may use the
/// worker, and even destroy it.
class Worker {
 public:
  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Finishes the jobs first.
  ~Worker();

  void post(std::function<void()> job);
  /// Returns once no job is left. From a job, it runs those that wait.
  void drain();
  /// The same, but false if `time` passes first.
  bool drain_within(std::chrono::milliseconds time);
  /// Whether its thread and jobs stayed in the parent of this process.
  bool is_left_behind() const;

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
};

}  // namespace convlite
