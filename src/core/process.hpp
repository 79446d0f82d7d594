// Threads and locks for a guest in another's process, which has its own signals and may fork at any moment.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

namespace convlite {

/// How many forks led to this process. A thread that was started under another count does not exist here.
int fork_count();

/// Runs `body`, which must not throw, on a detached thread that takes none of the program's signals.
std::thread::id start_thread(std::function<void()> body);

/// For short sections that run none of the user's code. `fork` waits until they are all free, so the child finds them
/// unlocked, and what they guard whole.
class Mutex {
 public:
  Mutex();
  ~Mutex();
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  friend class Mutexes;

  std::mutex mutex_;
  Mutex* previous_ = nullptr;
  Mutex* next_ = nullptr;
};

/// A lock for long work that may run the user's code. The wait can be interrupted, and fails where it would never end:
/// if this thread holds the lock, or one that a `fork` left behind.
class Turn {
 public:
  /// `subject` names what is guarded, such as "the arena".
  explicit Turn(const char* subject) : subject_(subject) {}

  void lock();
  void unlock();

 private:
  void wait();

  const char* subject_;
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
  std::atomic<int> holders_fork_count_ = fork_count();
};

}  // namespace convlite
