#include "lite/worker.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

namespace convlite {

struct Worker::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> jobs;
  int unfinished = 0;
  bool closed = false;

  void run_all(std::unique_lock<std::mutex>& lock) {
    while (!jobs.empty()) {
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
      --unfinished;
      changed.notify_all();
    }
  }

  void serve() {
    std::unique_lock lock(mutex);
    while (!closed) {
      changed.wait(lock, [&] { return closed || !jobs.empty(); });
      run_all(lock);
    }
  }
};

Worker::Worker() : queue_(std::make_shared<Queue>()) {}

Worker::~Worker() {
  if (!thread_.joinable()) return;
  drain();
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->closed = true;
  }
  queue_->changed.notify_all();
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

void Worker::post(std::function<void()> job) {
  const std::lock_guard lock(queue_->mutex);
  if (!thread_.joinable()) thread_ = std::thread([queue = queue_] { queue->serve(); });
  queue_->jobs.push_back(std::move(job));
  ++queue_->unfinished;
  queue_->changed.notify_all();
}

void Worker::drain() {
  std::unique_lock lock(queue_->mutex);
  if (thread_.get_id() == std::this_thread::get_id()) return queue_->run_all(lock);
  queue_->changed.wait(lock, [&] { return queue_->unfinished == 0; });
}

}  // namespace convlite
