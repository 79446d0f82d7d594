#include "cpu/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace convlite::cpu {
namespace {

/// Version 2 keeps "quota period" in one file and version 1 in two. Without a limit, the quota is "max" or -1.
std::optional<int> quota_of(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return int(std::clamp<int64_t>(quota / period, 1, INT32_MAX));
}

}  // namespace

Cores allowed_cores() {
  Cores cores;
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(getpid(), sizeof mask, &mask) == 0) {
    for (int core = 0, left = CPU_COUNT(&mask); left > 0; ++core) {
      cores[core] = CPU_ISSET(core, &mask);
      left -= int(cores[core]);
    }
    return cores;
  }
#endif
  return cores.set() >> (cores.size() - std::clamp<size_t>(std::thread::hardware_concurrency(), 1, cores.size()));
}

int current_core() {
#ifdef __linux__
  return sched_getcpu();
#else
  return -1;
#endif
}

void run_on([[maybe_unused]] const Cores& cores) {
#ifdef __linux__
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (size_t core = 0, left = cores.count(); left > 0; ++core) {
    if (cores[core]) CPU_SET(core, &mask);
    left -= size_t(cores[core]);
  }
  sched_setaffinity(0, sizeof mask, &mask);
#endif
}

std::optional<int> quota_in_cores(const std::string& root) {
  std::optional<int> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is "number:controllers:path", with no controllers in version 2.
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (path += '/'; path.starts_with('/');) {
      path.resize(path.rfind('/'));
      if (const std::optional<int> quota = quota_of(mount + path))
        tightest = std::min(*quota, tightest.value_or(*quota));
    }
  }
  return tightest;
}

int64_t level2_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
#endif
  return int64_t{512} << 10;
}

}  // namespace convlite::cpu
