// Counts what a run of trials reached, and how tight its tolerances were.
#pragma once

#include <map>

#include "judge.hpp"

namespace convlite::test {

class Tally {
 public:
  void add(uint64_t seed, const Trial& trial, const Verdict& verdict);
  bool has_passed() const { return faults_ == 0 && compared_ > 0; }
  void print();

 private:
  /// The trials whose coarsest type is the same.
  struct Kind {
    int64_t graphs = 0;
    std::vector<double> tolerances;
    std::pair<double, uint64_t> worst;  ///< A share of the tolerance, and the seed that used it.
  };

  int64_t compared_ = 0;
  int64_t passed_over_ = 0;
  int64_t faults_ = 0;
  std::map<std::string, int64_t> targets_;
  std::map<std::string, int64_t> steps_;
  std::map<DType, Kind> kinds_;
};

}  // namespace convlite::test
