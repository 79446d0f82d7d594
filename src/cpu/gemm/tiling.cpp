#include "cpu/gemm/tiling.hpp"

namespace convlite::cpu {
namespace {

constexpr int64_t kLevel1Floats = 8192;
constexpr int64_t kMostRows = 512;
constexpr double kTaskCycles = 16000;

}  // namespace

Tiling::Tiling(const Machine& machine, const Panels& panels, const Workload& work)
    : rows_(work.rows), panels_(panels.count()) {
  const double weights = double(work.depth) * double(panels.total_width());
  const double row_multiplies = multiply_cycles(machine.simd, weights) / work.speed;
  // Rows, unlike weights, are not fetched ahead.
  const double row_fetch = work.row_cycles + 2 * double(work.row_floats) * kCyclesToFetchFloat;
  const int threads =
      machine.team.threads_for(double(rows_) * (row_multiplies + row_fetch) + weights * kCyclesToFetchFloat);

  // Threads that split the rows each fetch all the weights, and threads that split the columns all the rows.
  double least = std::numeric_limits<double>::infinity();
  for (int64_t parts = 1; parts <= std::min<int64_t>(threads, panels_); ++parts) {
    const double share = double(ceil_div(panels_, parts)) / double(panels_);
    const auto rows = double(ceil_div(rows_, threads / parts));
    const double cycles = rows * (row_multiplies * share + row_fetch) + weights * share * kCyclesToFetchFloat;
    if (cycles >= least) continue;
    least = cycles;
    column_parts_ = parts;
  }

  // While the weights stay in the second-level cache, blocks can be small enough for the first.
  const int64_t level2_floats = machine.level2_bytes / int64_t{sizeof(float)};
  const bool weights_stay = weights / double(column_parts_) * 4 <= double(level2_floats);
  const int64_t room = weights_stay ? kLevel1Floats : level2_floats / 4;
  const int64_t most_rows = std::max(std::min(room / work.row_floats, kMostRows), work.least_rows);
  const int64_t row_parts = threads / column_parts_;
  blocks_ = std::min(rows_, row_parts * ceil_div(rows_, row_parts * most_rows));

  const double block_cycles = double(block_rows()) * row_multiplies / double(column_parts_);
  if (threads > 1)
    pieces_ = int64_t(std::clamp(block_cycles / kTaskCycles, 1.0, double(ceil_div(panels_, column_parts_))));
}

}  // namespace convlite::cpu
