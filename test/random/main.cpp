// convlite_random DEVICE FIRST COUNT: holds the plans of COUNT random graphs, from seed FIRST on, against the
// reference.
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "generate.hpp"
#include "judge.hpp"
#include "lite/devices.hpp"
#include "shrink.hpp"
#include "tally.hpp"

namespace convlite::test {
namespace {

constexpr int kSkipped = 77;
constexpr unsigned kMostSeconds = 120;

/// The command for the graph in hand, ready for a signal handler.
std::string rerun;

void report_crash(int signal) {
  constexpr std::string_view kCrashed = "crashed or hung; ";
  std::ignore = write(STDOUT_FILENO, kCrashed.data(), kCrashed.size());
  std::ignore = write(STDOUT_FILENO, rerun.data(), rerun.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void print(const Trial& trial, const Verdict& verdict) {
  std::cout << to_string(trial);
  for (const auto& [step, variant] : verdict.steps) std::cout << "step " << step << ' ' << variant << '\n';
  std::cout << verdict.fault << '\n' << rerun << '\n' << std::flush;
}

/// First by sizes, then by structure. It prints the smallest trial that still fails.
void report_fault(uint64_t seed, const std::vector<Target>& targets, Trial trial, Verdict verdict) {
  const Fails fails = [&](const Trial& smaller) {
    if (verdict.is_fatal) return false;
    Verdict own = judge(smaller);
    if (own.fault.empty()) return false;
    verdict = std::move(own);
    return true;
  };
  for (const int64_t largest : {1, 2, 3, 4, 8, 16, 32}) {
    Trial smaller = generate(seed, targets, largest);
    if (!fails(smaller)) continue;
    trial = std::move(smaller);
    break;
  }
  trial = shrink(std::move(trial), fails);
  print(trial, verdict);
}

int run(const std::string& program, const std::string& device, uint64_t first, uint64_t count) {
  try {
    open_backend({.device = device});
  } catch (const Error& error) {
    std::cout << error.what() << '\n';
    return kSkipped;
  }
  const std::vector<Target> targets = device == "cpu" ? cpu_targets() : cuda_targets();
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM}) std::signal(signal, report_crash);
  Tally tally;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    rerun = text("rerun: ", program, " ", device, " ", seed, " 1\n");
    alarm(kMostSeconds);
    const Trial trial = generate(seed, targets);
    if (count == 1) std::cout << to_string(trial) << '\n' << std::flush;
    const Verdict verdict = judge(trial);
    tally.add(seed, trial, verdict);
    if (!verdict.fault.empty()) report_fault(seed, targets, trial, verdict);
    if (verdict.is_fatal) break;
  }
  tally.print();
  return tally.has_passed() ? 0 : 1;
}

}  // namespace
}  // namespace convlite::test

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  const auto is_number = [](const std::string& word) {
    return !word.empty() && word.size() < 19 && word.find_first_not_of("0123456789") == std::string::npos;
  };
  if (argc != 4 || (words[1] != "cpu" && words[1] != "cuda") || !is_number(words[2]) || !is_number(words[3])) {
    std::cerr << "usage: convlite_random cpu|cuda FIRST_SEED COUNT\n";
    return 2;
  }
  return convlite::test::run(words[0], words[1], std::stoull(words[2]), std::stoull(words[3]));
}
