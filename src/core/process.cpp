#include "core/process.hpp"

#include <pthread.h>

#include <csignal>
#include <system_error>

#include "core/error.hpp"
#include "core/interrupt.hpp"

namespace convlite {

/// The list of every `Mutex` that exists.
class Mutexes {
 public:
  static void add(Mutex& added) {
    const std::lock_guard lock(list_mutex_);
    added.next_ = first_;
    if (first_ != nullptr) first_->previous_ = &added;
    first_ = &added;
  }

  static void remove(Mutex& removed) {
    const std::lock_guard lock(list_mutex_);
    (removed.previous_ != nullptr ? removed.previous_->next_ : first_) = removed.next_;
    if (removed.next_ != nullptr) removed.next_->previous_ = removed.previous_;
  }

  /// They nest in any order, so it lets go of all whenever one is taken.
  static void lock_all() {
    for (;; std::this_thread::yield()) {
      list_mutex_.lock();
      Mutex* taken = first_;
      while (taken != nullptr && taken->mutex_.try_lock()) taken = taken->next_;
      if (taken == nullptr) return;
      unlock_before(taken);
    }
  }

  static void unlock_all() { unlock_before(nullptr); }

 private:
  static void unlock_before(const Mutex* end) {
    for (Mutex* each = first_; each != end; each = each->next_) each->unlock();
    list_mutex_.unlock();
  }

  static inline std::mutex list_mutex_;
  static inline Mutex* first_ = nullptr;
};

namespace {

int forks = 0;  // Only written while the process has one thread.

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(Mutexes::lock_all, Mutexes::unlock_all, [] {
    ++forks;
    Mutexes::unlock_all();
  });
}

/// A new thread takes the mask of the one that starts it.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

int fork_count() { return forks; }

std::thread::id start_thread(std::function<void()> body) {
  const BlockedSignals blocked;
  try {
    std::thread thread([body = std::move(body)] {
#ifdef __linux__
      pthread_setname_np(pthread_self(), "convlite");
#endif
      body();
    });
    const std::thread::id id = thread.get_id();
    thread.detach();
    return id;
  } catch (const std::system_error& error) {
    fail(ErrorCode::OutOfMemory, "cannot start a thread: ", error.what());
  }
}

Mutex::Mutex() { Mutexes::add(*this); }

Mutex::~Mutex() { Mutexes::remove(*this); }

void Turn::lock() {
  if (!mutex_.try_lock()) wait();
  holders_fork_count_.store(fork_count(), std::memory_order_relaxed);
  holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

void Turn::unlock() {
  holder_.store({}, std::memory_order_relaxed);
  mutex_.unlock();
}

void Turn::wait() {
  // ThreadSanitizer does not know the call that waits on the steady clock.
  while (!mutex_.try_lock_until(std::chrono::system_clock::now() + kPollInterval)) {
    require(holders_fork_count_ == fork_count(), subject_,
            " was in use when the process forked, and cannot be used in the child: make another");
    require(holder_ != std::this_thread::get_id(), subject_, " is in use by the call that this one is made from");
    poll_interrupt();
  }
}

}  // namespace convlite
