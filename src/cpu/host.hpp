// What the operating system says of the processor, and of this process's share of it.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>

namespace convlite::cpu {

/// As many as a `cpu_set_t` holds.
using Cores = std::bitset<1024>;

/// The cores in the process's affinity mask.
Cores allowed_cores();
/// The core that the calling thread is on, or −1.
int current_core();
/// Confines the calling thread to `cores`, where the system has such a call.
void run_on(const Cores& cores);

/// The tightest CPU quota of the process's control groups and their ancestors, in cores, rounded down to at least one.
/// `root` stands in front of "/proc" and "/sys".
std::optional<int> quota_in_cores(const std::string& root = "");

/// The size of one core's second-level cache.
int64_t level2_bytes();

}  // namespace convlite::cpu
