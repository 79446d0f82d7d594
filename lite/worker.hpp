// A thread that runs one owner's jobs in order.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "core/process.hpp"

namespace convlite {

/// It takes a thread with the first job, and again in the child of a `fork`, and leaves it to a later worker. Jobs must
/// not throw. A job may use the worker, and even destroy it.
class Worker {
 public:
  Worker() = default;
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
  class Spares;

  /// Null unless it has a thread in this process.
  std::shared_ptr<Queue> live_queue() const;

  mutable Mutex mutex_;  // One thread may drain while another posts the first job.
  std::shared_ptr<Queue> queue_;
};

}  // namespace convlite
