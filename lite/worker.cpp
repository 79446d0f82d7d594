#include "lite/worker.hpp"

#include <condition_variable>
#include <deque>
#include <utility>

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
  std::shared_ptr<Queue> next_spare;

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

/// Queues whose threads wait for another owner. A thread that ended would call into CUDA, to free its state there,
/// and that is not safe while the process exits.
class Worker::Spares {
 public:
  static Spares& get() {
    static auto& spares = *new Spares;
    return spares;
  }

  void add(std::shared_ptr<Queue> queue) {
    const std::lock_guard lock(mutex_);
    queue->next_spare = std::move(first_);
    first_ = std::move(queue);
  }

  /// Null if there is none. The newest comes first, so those that a fork left behind come last.
  std::shared_ptr<Queue> take() {
    const std::lock_guard lock(mutex_);
    if (!first_ || first_->forks != fork_count()) return nullptr;
    return std::exchange(first_, std::move(first_->next_spare));
  }

 private:
  Mutex mutex_;
  std::shared_ptr<Queue> first_;
};

Worker::~Worker() {
  const std::shared_ptr<Queue> queue = live_queue();
  if (!queue) return;
  drain();
  if (queue->thread != std::this_thread::get_id()) {
    Spares::get().add(queue);
    return;
  }
  // The job that destroys it may go on for any time, so nobody else gets this thread.
  const std::lock_guard lock(queue->mutex);
  queue->closed = true;
}

std::shared_ptr<Worker::Queue> Worker::live_queue() const {
  const std::lock_guard lock(mutex_);
  return queue_ && queue_->forks == fork_count() ? queue_ : nullptr;
}

bool Worker::is_left_behind() const {
  const std::lock_guard lock(mutex_);
  return queue_ && queue_->forks != fork_count();
}

void Worker::post(std::function<void()> job) {
  std::shared_ptr<Queue> queue = live_queue();
  if (!queue) {
    queue = Spares::get().take();
    if (!queue) {
      queue = std::make_shared<Queue>();
      queue->thread = start_thread([queue] { queue->serve(); });
    }
    const std::lock_guard lock(mutex_);
    queue_ = queue;
  }
  const std::lock_guard lock(queue->mutex);
  queue->jobs.push_back(std::move(job));
  ++queue->unfinished;
  queue->changed.notify_all();
}

void Worker::drain() {
  while (!drain_within(kPollInterval)) {
  }
}

bool Worker::drain_within(std::chrono::milliseconds time) {
  const std::shared_ptr<Queue> queue = live_queue();
  if (!queue) return true;
  std::unique_lock lock(queue->mutex);
  if (queue->thread != std::this_thread::get_id())
    return queue->changed.wait_for(lock, time, [&] { return queue->unfinished == 0; });
  queue->run_all(lock);
  return true;
}

}  // namespace convlite
