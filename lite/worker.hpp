// A thread that runs one owner's jobs in order.
#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace convlite {

/// The thread starts with the first job. Jobs must not throw. A job may use the worker, and even destroy it.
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

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace convlite
