#include "cpu/threads.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/error.hpp"
#include "core/interrupt.hpp"
#include "core/process.hpp"
#include "cpu/host.hpp"

namespace convlite::cpu {
namespace {

constexpr int kMaxThreads = 128;
constexpr size_t kCacheLine = 64;
/// Long enough to bridge the gaps between a network's layers and between back-to-back runs.
constexpr std::chrono::microseconds kSpinTime{400};
constexpr int kUnpinned = -1;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Stores that go past the caches are not ordered by a release.
void finish_streaming() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
}

/// Spins until `done()`, for about `kSpinTime` at most.
template <class Done>
bool spin_until(const Done& done) {
  const auto burst = [&] {
    for (int i = 0; i < 256; ++i, relax()) {
      if (done()) return true;
    }
    return false;
  };
  if (burst()) return true;
  for (const auto end = std::chrono::steady_clock::now() + kSpinTime; std::chrono::steady_clock::now() < end;) {
    if (burst()) return true;
  }
  return false;
}

struct Worker;

/// One thread's place in a job. Only the seats in use are initialised.
struct alignas(kCacheLine) Seat {
  uint64_t range;  // Atomic: the first task in the low half, and the end in the high.
  Job* job;
  const void* body;
  Worker* worker;
  int index;
  int core;  // To pin the worker to.
  int caller_core;
};

thread_local bool is_counted = false;

}  // namespace

struct Job {
  void work(int seat) noexcept {
    try {
      Share share(*this, seat);
      call(seats[seat].body, share);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
      for (int i = 0; i < seat_count; ++i) std::atomic_ref(seats[i].range).store(0, std::memory_order_relaxed);
    }
    finish_streaming();
  }

  void (*call)(const void* body, Share& share);
  Seat* seats;
  int seat_count;
  std::atomic<bool> failed = false;
  std::exception_ptr failure = nullptr;
};

namespace {

/// `mailbox` goes from null to a seat when a caller offers one, and then either back to null if the caller finishes
/// first and withdraws it, or through `busy` as the worker takes it. So nobody waits for a worker that has not started.
struct alignas(kCacheLine) Worker {
  bool offer(Seat& seat) {
    void* idle = nullptr;
    if (!mailbox.compare_exchange_strong(idle, &seat)) return false;
    if (asleep.load()) {
      const std::lock_guard lock(mutex);
      wake.notify_one();
    }
    return true;
  }

  void withdraw_or_wait(Seat& seat) {
    const auto is_over = [&] { return mailbox.load(std::memory_order_acquire) != busy(&seat); };
    void* offered = &seat;
    if (mailbox.load() == offered && mailbox.compare_exchange_strong(offered, nullptr)) return;
    if (spin_until(is_over)) return;
    while (!is_over()) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }

  void sleep() {
    std::unique_lock lock(mutex);
    asleep = true;
    wake.wait(lock, [&] { return mailbox.load() != nullptr; });
    asleep = false;
  }

  /// Marks a seat as taken. Seats are aligned, so this is no other seat's address.
  static void* busy(Seat* seat) { return reinterpret_cast<char*>(seat) + 1; }

  std::atomic<void*> mailbox = nullptr;
  std::atomic<bool> asleep = false;
  std::mutex mutex;
  std::condition_variable wake;
};

}  // namespace

/// Never destroyed, and its threads are detached: they touch nothing else when idle, so the process may exit at any
/// time. The child of a `fork` abandons it, and starts another.
class Pool {
 public:
  static Pool& get() {
    Pool* pool = current_.load(std::memory_order_acquire);
    if (pool != nullptr && pool->forks_ == fork_count()) return *pool;
    auto fresh = std::make_unique<Pool>();
    if (!current_.compare_exchange_strong(pool, fresh.get())) return *pool;
    return *fresh.release();
  }

  Pool() { follow_process(); }

  /// Reads the affinity mask again, and returns it.
  Cores follow_process() {
    const Cores cores = allowed_cores();
    capacity_ = std::min({int(cores.count()), quota_, kMaxThreads});
    return cores;
  }

  int capacity() const { return capacity_.load(std::memory_order_relaxed); }

  /// Offers seats to the idle workers, as far as there are cores that no caller occupies.
  void recruit(Job& job) {
    const int occupied = std::max(1, callers.load(std::memory_order_relaxed));
    const int seats = std::min(job.seat_count, (capacity() + occupied - 1) / occupied);
    for (int index = 1; index < seats - 1; ++index) __builtin_prefetch(&workers_[index].mailbox, 1);
    for (int index = 0, seat = 1; index < capacity() - occupied && seat < seats; ++index) {
      if (index >= started_.load(std::memory_order_acquire) && !start_worker(index)) return;
      if (workers_[index].offer(job.seats[seat])) job.seats[seat++].worker = &workers_[index];
    }
  }

  std::atomic<int> callers = 0;

 private:
  /// False if the system has no thread to give; the job then runs on fewer.
  bool start_worker(int index) {
    const std::lock_guard lock(start_mutex_);
    if (index < started_) return true;
    try {
      start_thread([this, index] { serve(workers_[index]); });
      ++started_;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
    return index < started_;
  }

  /// Allocates nothing between jobs, where a failure would have no caller to go to.
  [[noreturn]] void serve(Worker& self) {
    is_counted = true;
    for (;; self.sleep()) {
      const Cores cores = follow_process();
      run_on(cores);
      int core = kUnpinned;
      void* offered = nullptr;
      while (spin_until([&] { return (offered = self.mailbox.load(std::memory_order_relaxed)) != nullptr; })) {
        auto* seat = static_cast<Seat*>(offered);
        // All of this was just written by another core, so the misses are started together.
        __builtin_prefetch(seat, 1);
        if (!self.mailbox.compare_exchange_strong(offered, Worker::busy(seat))) continue;
        for (size_t line = 0; line < 4; ++line)
          __builtin_prefetch(static_cast<const char*>(seat->body) + line * kCacheLine);
        if (seat->core != core) {
          core = seat->core;
          run_on(core == kUnpinned ? cores : Cores().set(core));
        }
        seat->job->work(seat->index);
        // On a crowded machine the two may share a core, where to spin would only keep the caller waiting.
        const bool in_the_way = seat->caller_core >= 0 && seat->caller_core == current_core();
        self.mailbox.store(nullptr, std::memory_order_release);
        if (in_the_way) break;
      }
    }
  }

  static inline std::atomic<Pool*> current_ = nullptr;

  const int forks_ = fork_count();
  const int quota_ = quota_in_cores().value_or(kMaxThreads);
  std::atomic<int> capacity_ = 1;
  std::atomic<int> started_ = 0;
  std::mutex start_mutex_;
  std::array<Worker, kMaxThreads - 1> workers_;
};

Occupancy::Occupancy() {
  if (is_counted) return;
  pool_ = &Pool::get();
  is_counted = true;
  ++pool_->callers;
}

Occupancy::~Occupancy() {
  if (pool_ == nullptr) return;
  is_counted = false;
  --pool_->callers;
}

bool Share::take(int64_t& task) {
  constexpr uint64_t kEndUnit = uint64_t{1} << 32;
  if (seat_ == 0) poll_interrupt();
  do {
    const std::atomic_ref range(job_.seats[victim_].range);
    const bool own = victim_ == seat_;
    for (uint64_t seen = range.load(std::memory_order_relaxed); seen % kEndUnit < seen / kEndUnit;) {
      if (!range.compare_exchange_weak(seen, own ? seen + 1 : seen - kEndUnit, std::memory_order_relaxed)) continue;
      task = int64_t(own ? seen % kEndUnit : seen / kEndUnit - 1);
      return true;
    }
    for (int seat = 0; own && seat < job_.seat_count; ++seat) __builtin_prefetch(&job_.seats[seat]);
    if (++victim_ == job_.seat_count) victim_ = 0;
  } while (victim_ != seat_);
  return false;
}

Team::Team(const Threads& threads) : affinity_(threads.affinity) {
  Pool& pool = Pool::get();
  const Cores cores = pool.follow_process();
  for (const int core : affinity_) {
    require(size_t(core) < cores.size() && cores[core], "core ", core, " is not one that this process may run on");
  }
  size_ = pool.capacity();
  if (threads.limit > 0) size_ = std::min(size_, threads.limit);
  if (!affinity_.empty()) size_ = std::min(size_, int(affinity_.size()));
}

void Team::run(int64_t tasks, const void* body, void (*call)(const void* body, Share& share)) const {
  if (tasks <= 0) return;
  const Occupancy occupancy;
  std::array<Seat, kMaxThreads> seats;
  const int count = int(std::min<int64_t>(size_, tasks));
  const int caller_core = count > 1 ? current_core() : kUnpinned;
  Job job{call, seats.data(), count};
  for (int i = 0; i < count; ++i) {
    const uint64_t range = uint64_t(tasks * i / count) | uint64_t(tasks * (i + 1) / count) << 32;
    seats[i] = {range, &job, body, nullptr, i, affinity_.empty() ? kUnpinned : affinity_[i], caller_core};
  }
  if (count > 1) Pool::get().recruit(job);
  job.work(0);
  for (int i = 2; i < count; ++i) __builtin_prefetch(seats[i].worker);
  for (int i = 1; i < count && seats[i].worker != nullptr; ++i) seats[i].worker->withdraw_or_wait(seats[i]);
  if (job.failure) std::rethrow_exception(job.failure);
}

int Team::threads_for(double cycles) const {
  constexpr double kLeastCycles = 2500;  // About what it costs to hand work over and to learn that it is done.
  return int(std::clamp<double>(cycles / kLeastCycles, 1, size_));
}

int64_t Team::part_count(int64_t count, int64_t cycles) const {
  constexpr double kPartCycles = 20000;
  constexpr double kMostPartsEach = 16;
  if (count <= 1) return count;
  const double total = double(count) * double(cycles);
  const int threads = threads_for(total);
  const auto each = int64_t(std::clamp(total / threads / kPartCycles, 1.0, kMostPartsEach));
  return std::min(count, threads == 1 ? 1 : threads * each);
}

}  // namespace convlite::cpu
