// Makes one of the library's requests fail, and counts what it holds.
#pragma once

#include <convlite.hpp>
#include <ostream>

namespace convlite::faults {

enum class Request : uint8_t {
  Host,           ///< `operator new`, aligned memory or a thread, from any thread.
  Device,         ///< Any call of CUDA that can run out of memory.
  UserAllocator,  ///< Of the one that `use_own_allocator` gives.
  Poll,           ///< For an interrupt, on the thread that armed the fault.
};

struct Fault {
  Request request = Request::Host;
  int64_t index = INT64_MAX;  ///< How many such requests succeed first.
  bool persists = false;      ///< Whether the later ones fail too, until `disarm`.
};

void arm(const Fault& fault);
/// Returns how many requests of the fault's kind were made.
int64_t disarm();
/// Counts a request, and says whether it is to fail.
bool fails(Request request);
/// Disarms the fault. Throws unless it has struck, and `status` is what that should give.
void expect_struck(cvl_status status, const char* message);

/// Calls `call`, and once more if the fault makes it fail.
template <class Call>
auto attempt(Call call) {
  try {
    return call();
  } catch (const cvl::Error& error) {
    expect_struck(error.status(), error.what());
  } catch (const std::bad_alloc& error) {
    expect_struck(CVL_OUT_OF_MEMORY, error.what());
  }
  return call();
}

struct Holdings {
  int64_t host_blocks = 0;
  int64_t device_objects = 0;  ///< Memory, address ranges, streams, events and graphs.

  bool operator==(const Holdings&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Holdings& held) {
    return out << held.host_blocks << " blocks and " << held.device_objects << " objects of CUDA";
  }
};

Holdings holdings();
/// These wait a while for threads that are ending to let go of theirs.
Holdings holdings_at_rest();
Holdings holdings_settled_on(const Holdings& expected);
void count_device_objects(int change);

struct MemoryInUse {
  int64_t mapped = 0;
  int64_t resident = 0;
};

/// In bytes, by this process.
MemoryInUse memory_in_use();
/// The GPU's memory that is in use, by any process.
int64_t device_bytes_used();

}  // namespace convlite::faults
