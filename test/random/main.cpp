// convlite_random DEVICE FIRST COUNT: holds the plans of COUNT random graphs, from seed FIRST on, against the
// reference.
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <map>

#include "generate.hpp"
#include "judge.hpp"
#include "lite/devices.hpp"
#include "shrink.hpp"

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
  std::cout << verdict.fault << '\n' << rerun << std::endl;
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

class Tally {
 public:
  int64_t compared() const { return compared_; }
  int64_t faults() const { return faults_; }

  void add(uint64_t seed, const Trial& trial, const Verdict& verdict) {
    ++(verdict.compared ? compared_ : passed_over_);
    if (!verdict.compared) return;
    ++targets_[trial.setting.target.name];
    for (const auto& step : verdict.steps) ++steps_[step.first];
    if (!verdict.fault.empty()) {
      ++faults_;
      return;
    }
    Kind& kind = kinds_[kind_of(trial)];
    ++kind.graphs;
    kind.tolerances.insert(kind.tolerances.end(), verdict.tolerances.begin(), verdict.tolerances.end());
    kind.worst = std::max(kind.worst, {verdict.worst, seed});
  }

  void print() {
    const auto list = [](std::string_view title, const std::map<std::string, int64_t>& counts) {
      std::cout << title;
      for (const auto& [name, count] : counts)
        std::cout << (name == counts.begin()->first ? ": " : ", ") << name << ' ' << count;
      std::cout << '\n';
    };
    list("targets", targets_);
    list("steps", steps_);
    std::cout.precision(2);
    for (auto& [name, kind] : kinds_) {
      if (kind.tolerances.empty()) continue;
      std::ranges::sort(kind.tolerances);
      const auto decile = [&](size_t number) { return kind.tolerances[kind.tolerances.size() * number / 10]; };
      std::cout << name << ": " << kind.graphs << " graphs; tolerance " << decile(5)
                << " of an output's size, and under " << decile(9) << " for nine in ten; seed " << kind.worst.second
                << " used " << kind.worst.first << " of it\n";
    }
    std::cout << compared_ << " graphs compared, " << faults_ << " wrong; " << passed_over_
              << " had no promised answer\n";
  }

 private:
  struct Kind {
    int64_t graphs = 0;
    std::vector<double> tolerances;
    std::pair<double, uint64_t> worst;
  };

  /// The coarsest type in the graph or its setting.
  static std::string kind_of(const Trial& trial) {
    for (const DType dtype : {DType::U8, DType::I8, DType::BF16, DType::F16}) {
      const auto makes_it = [&](const Node& node) { return trial.graph.dtype(node.outputs[0]) == dtype; };
      if (trial.setting.precision == dtype || std::ranges::any_of(trial.graph.nodes(), makes_it))
        return text(is_float(dtype) ? dtype : DType::I8);
    }
    return text(DType::F32);
  }

  int64_t compared_ = 0;
  int64_t passed_over_ = 0;
  int64_t faults_ = 0;
  std::map<std::string, int64_t> targets_;
  std::map<std::string, int64_t> steps_;
  std::map<std::string, Kind> kinds_;
};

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
    if (count == 1) std::cout << to_string(trial) << std::endl;
    const Verdict verdict = judge(trial);
    tally.add(seed, trial, verdict);
    if (!verdict.fault.empty()) report_fault(seed, targets, trial, verdict);
    if (verdict.is_fatal) break;
  }
  tally.print();
  return tally.faults() == 0 && tally.compared() > 0 ? 0 : 1;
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
