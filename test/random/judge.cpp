#include "judge.hpp"

#include <iomanip>
#include <sstream>
#include <utility>

#include "cpu/host.hpp"
#include "cpu/machine.hpp"
#include "cpu/simd/targets.hpp"
#include "estimate.hpp"
#include "guarded_allocator.hpp"
#include "lite/devices.hpp"
#include "lite/plan.hpp"
#include "staging.hpp"

namespace convlite::test {
namespace {

std::shared_ptr<Backend> backend_for(const Setting& setting) {
  if (setting.target.device != "cpu") return open_backend({.device = setting.target.device});
  return cpu::make_backend(cpu::Machine{cpu::choose_target().routines, cpu::Team({.limit = setting.threads}),
                                        setting.level2_bytes > 0 ? setting.level2_bytes : cpu::level2_bytes(),
                                        setting.precision});
}

/// Prefers one of the kernels that lose a node to another. Its choices seldom change as the rest of the graph shrinks.
Tuning tuning_for(const Setting& setting, const Graph& graph, const Backend& backend) {
  const uint64_t seed = setting.tuning_seed;
  if (seed == 0) return {};
  const auto rank = [&](std::string_view name) { return Dice(seed + std::hash<std::string_view>()(name)).seed(); };
  std::string_view preferred;
  const Graph optimised = backend.optimise(graph, setting.precision);
  for (const Node& node : optimised.nodes()) {
    const Problem problem = problem_of(optimised, node);
    bool is_taken = false;
    for (const Kernel& kernel : backend.kernels()) {
      if (problem.output().shape.count() == 0 || kernel.name == kReferenceKernel.name || !kernel.accepts(problem))
        continue;
      if (std::exchange(is_taken, true) && rank(kernel.name) < rank(preferred)) preferred = kernel.name;
    }
  }
  return {std::string(preferred), [seed](std::string_view, const Problem& problem, size_t count) {
            return Dice(seed + problem.output().shape.count()).below(int64_t(count));
          }};
}

/// The outputs as each of two runs leaves them.
using Runs = std::array<std::vector<Tensor>, 2>;

Runs run(const Trial& trial, const Graph& graph, const Backend& backend, const Options& options, Verdict& verdict) {
  const std::unique_ptr<Stream> stream = backend.device()->open_stream(std::nullopt);
  std::vector<Tensor> externals;
  std::vector<void*> addresses;
  const auto stage = [&](const std::vector<Tensor>& tensors) {
    std::vector<External> layouts;
    for (const Tensor& tensor : tensors) {
      externals.push_back(upload(tensor, *options.allocator, *stream, backend.device()->place()));
      addresses.push_back(externals.back().data);
      layouts.push_back(External::of(externals.back()));
    }
    return layouts;
  };
  const Signature signature{stage(trial.inputs), stage(trial.outputs)};
  const auto plan = make_plan(as_network(graph), signature, backend, options, std::make_shared<ConstantCache>());
  for (const Step& step : plan->program.steps)
    verdict.steps.emplace_back(text(step.problem.op.name(), " by ", step.kernel->name), step.launch.detail);

  const std::shared_ptr<void> arena = options.allocator->allocate(plan->program.arena_bytes);
  const std::unique_ptr<Executor> executor = backend.make_executor(plan->program);
  Runs runs;
  for (std::vector<Tensor>& outputs : runs) {
    executor->run(*stream, arena.get(), addresses);
    for (const Tensor& output : std::span(externals).subspan(trial.inputs.size()))
      outputs.push_back(upload(output, *host_allocator(), *stream, Place{}));
    stream->synchronize();
  }
  return runs;
}

/// Overwrites the output's elements.
bool has_written_gaps(const Tensor& output, const Tensor& before) {
  copy_elements(before, output);
  return !std::ranges::equal(block_of(output), block_of(before));
}

/// Empty if they agree, and otherwise the worst element.
std::string compare(const Tensor& actual, const Estimate& expected, Verdict& verdict) {
  const std::vector<double> got = actual.reals();
  std::string report;
  double worst = 0;
  int64_t wrong = 0;
  size_t next = 0;
  for_each_index(actual.shape, [&](const Shape& at) {
    const size_t i = next++;
    if (got[i] == expected.value[i]) return;
    const double tolerance = kDeviations * expected.error[i];
    const double share = std::isfinite(got[i]) ? std::abs(got[i] - expected.value[i]) / tolerance : INFINITY;
    wrong += share <= 1 ? 0 : 1;
    if (share <= worst) return;
    worst = share;
    std::ostringstream numbers;
    numbers << std::setprecision(8) << got[i] << ", not " << expected.value[i] << " ± " << std::setprecision(2)
            << tolerance;
    report = text("at ", at, " is ", numbers.str());
  });
  if (is_float(actual.dtype)) verdict.worst = std::max(verdict.worst, worst);
  return wrong > 0 ? text(report, "; ", wrong, " of ", got.size(), " are wrong") : "";
}

void note_tolerance(const Estimate& expected, Verdict& verdict) {
  if (expected.value.size() == 0) return;
  Reals errors = expected.error;
  double* const median = std::begin(errors) + errors.size() / 2;
  std::nth_element(std::begin(errors), median, std::end(errors));
  const double size = std::sqrt((expected.value * expected.value).sum() / double(errors.size()));
  if (*median > 0 && std::isnormal(size)) verdict.tolerances.push_back(kDeviations * *median / size);
}

std::string find_fault(const Trial& trial, const Graph& planned, const std::vector<Estimate>& estimates,
                       Verdict& verdict) {
  const std::shared_ptr<Backend> backend = backend_for(trial.setting);
  const auto allocator = std::make_shared<GuardedAllocator>(*backend->device());
  const Options options{.precision = trial.setting.precision,
                        .allocator = allocator,
                        .tuning = tuning_for(trial.setting, planned, *backend)};
  const auto [first, second] = run(trial, planned, *backend, options, verdict);
  if (allocator->broken_guards() > 0) return "a kernel wrote outside its memory";
  for (size_t i = 0; i < first.size(); ++i) {
    const Estimate& expected = estimates[trial.graph.outputs()[i].id];
    if (is_float(first[i].dtype)) note_tolerance(expected, verdict);
    if (const std::string report = compare(first[i], expected, verdict); !report.empty())
      return text("output ", i, " ", report);
    if (!std::ranges::equal(block_of(first[i]), block_of(second[i])))
      return text("output ", i, " differs in a second run");
    if (has_written_gaps(first[i], trial.outputs[i])) return text("output ", i, " was written between its elements");
  }
  return {};
}

}  // namespace

Verdict judge(const Trial& trial, const Graph* planned) {
  const std::optional<std::vector<Estimate>> estimates = estimate(trial);
  if (!estimates) return {};
  Verdict verdict{.compared = true};
  trial.setting.target.select(true);
  try {
    verdict.fault = find_fault(trial, planned != nullptr ? *planned : trial.graph, *estimates, verdict);
  } catch (const Error& error) {
    verdict.fault = error.what();
    verdict.is_fatal = error.code() == ErrorCode::Device;
  }
  trial.setting.target.select(false);
  return verdict;
}

}  // namespace convlite::test
