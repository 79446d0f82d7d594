// Parallel loops on the process's one thread pool.
#pragma once

#include <cstdint>
#include <vector>

namespace convlite::cpu {

struct Threads {
  int limit = 0;                   ///< 0 for all that the process may use.
  std::vector<int> affinity = {};  ///< Empty for no pinning.
};

struct Job;

/// One thread's tasks in a parallel loop. It has a contiguous range of its own, so that consecutive loops find their
/// data in the same core's cache, and then takes from the ends of the others' ranges.
class Share {
 public:
  Share(Job& job, int seat) : job_(job), seat_(seat), victim_(seat) {}
  /// Below `Team::size`, and different for each thread of the loop: an index for scratch memory.
  int seat() const { return seat_; }
  /// False when none is left, or another thread of the loop has failed.
  bool take(int64_t& task);

 private:
  Job& job_;
  int seat_;
  int victim_;
};

/// A model's claim on the pool. The calling thread always works too, and does all that no worker is free for.
/// Any number of threads may use a team at once.
class Team {
 public:
  /// Refuses a core that the process may not use.
  explicit Team(const Threads& threads = {});

  /// The most threads that one loop gets.
  int size() const { return size_; }

  /// Calls `body(share)` on up to `size()` threads, which between them take each of fewer than 2³² tasks once.
  template <class Body>
  void share(int64_t tasks, const Body& body) const {
    run(tasks, &body, [](const void* erased, Share& share) { (*static_cast<const Body*>(erased))(share); });
  }

  /// Calls `body(task, seat)` for each task.
  template <class Body>
  void for_each(int64_t tasks, const Body& body) const {
    share(tasks, [&](Share& share) {
      for (int64_t task = 0; share.take(task);) body(task, share.seat());
    });
  }

  /// Calls `body(begin, end, seat)` on even parts of `count` items, which take about `cycles` each. Parts are large
  /// enough to be worth handing to another thread.
  template <class Body>
  void for_ranges(int64_t count, int64_t cycles, const Body& body) const {
    const int64_t parts = part_count(count, cycles);
    for_each(parts, [&](int64_t part, int seat) { body(count * part / parts, count * (part + 1) / parts, seat); });
  }

  /// How many threads are worth using for work of so many cycles.
  int threads_for(double cycles) const;

 private:
  void run(int64_t tasks, const void* body, void (*call)(const void* body, Share& share)) const;
  int64_t part_count(int64_t count, int64_t cycles) const;

  std::vector<int> affinity_;
  int size_;
};

class Pool;

/// While it lives, the calling thread counts as occupying a core, which leaves one worker fewer for all callers.
/// Each loop holds one; hold one across a series of loops too.
class Occupancy {
 public:
  Occupancy();
  ~Occupancy();
  Occupancy(const Occupancy&) = delete;
  Occupancy& operator=(const Occupancy&) = delete;

 private:
  Pool* pool_ = nullptr;  // Null if this thread was counted already.
};

}  // namespace convlite::cpu
