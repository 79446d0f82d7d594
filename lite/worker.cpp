#include "lite/worker.hpp"

#include <condition_variable>
#include <deque>

#include "core/interrupt.hpp"
#include "core/process.hpp"

namespace convlite {

struct Worker::Queue {
  const int forks = fork_count();
  std::thread::id thread;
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
  if (is_left_behind()) return;
  drain();
  const std::lock_guard lock(queue_->mutex);
  queue_->closed = true;
  queue_->changed.notify_all();
}

bool Worker::is_left_behind() const { return queue_->forks != fork_count(); }

void Worker::post(std::function<void()> job) {
  if (is_left_behind()) queue_ = std::make_shared<Queue>();
  const std::lock_guard lock(queue_->mutex);
  if (queue_->thread == std::thread::id{}) queue_->thread = start_thread([queue = queue_] { queue->serve(); });
  queue_->jobs.push_back(std::move(job));
  ++queue_->unfinished;
  queue_->changed.notify_all();
}

void Worker::drain() {
  while (!drain_within(kPollInterval)) {
  }
}

bool Worker::drain_within(std::chrono::milliseconds time) {
  if (is_left_behind()) return true;
  std::unique_lock lock(queue_->mutex);
  if (queue_->thread != std::this_thread::get_id())
    return queue_->changed.wait_for(lock, time, [&] { return queue_->unfinished == 0; });
  queue_->run_all(lock);
  return true;
}

}  // namespace convlite
