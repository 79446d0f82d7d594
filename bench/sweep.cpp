// Times every variant of every distinct launch of some models, which is what the cost models are fitted to.
//
//   convlite_sweep DEVICE VARIANTS MODEL:BATCH:PRECISION...
//
// For each model it prints the whole run's time, then each step's share of it and its floor, then the first VARIANTS
// variants of each step not seen before, best estimate first. With no variants it prints the overheads instead, which
// needs an open batch. Times are in microseconds, and fields are separated by tabs.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>
#include <set>

#include "lite/arena.hpp"
#include "lite/load.hpp"
#include "lite/model.hpp"

namespace convlite {
namespace {

template <class... Fields>
void print(const Fields&... fields) {
  std::cout << (text(fields, '\t') + ...) << '\n';
}

std::string describe(const Step& step) {
  std::string result = text(step.kernel->name, '\t', step.problem.op, '\t');
  for (const Operand& input : step.problem.inputs) result += input ? text(TensorType(input), ' ') : "- ";
  return text(result, '\t', TensorType(step.problem.output()));
}

template <class Work>
double microseconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

class Sweep {
 public:
  Sweep(const std::string& device, const std::string& path, int64_t batch, DType precision)
      : model_(load_network(path), {.device = device, .precision = precision}),
        stream_(model_.device().open_stream({})) {
    Signature signature;
    for (const Port& port : model_.inputs()) {
      const Tensor input = Tensor::empty({port.dtype, port.shape.value().with(0, batch)});
      std::minstd_rand engine;  // NOLINT(bugprone-random-generator-seed)
      for (int64_t i = input.shape.count(); i-- > 0;) input.set_real(i, double(engine()) / std::minstd_rand::max());
      signature.inputs.push_back({input});
      stream_->copy(input.data, externals_.emplace_back(allocate(input.extent().end)), input.extent().end);
    }
    plan_ = model_.plan(signature);
    for (const TensorType& type : plan_->output_types)
      externals_.push_back(allocate(byte_size(type.dtype, type.shape.count())));
    arena_ = allocate(plan_->program.arena_bytes + kScratchBytes);
  }

  double time_whole() { return time(plan_->program); }

  /// Planning another batch size, queueing one run, and the arena beside the most that is live at one step.
  void print_overheads() {
    Signature signature = plan_->signature;
    for (External& input : signature.inputs) ++input.shape[0];
    const double planning = microseconds_of([&] { model_.plan(signature); });
    const std::unique_ptr<Executor> executor = model_.backend().make_executor(plan_->program);
    const auto queue = [&] { return microseconds_of([&] { executor->run(*stream_, arena_, externals_); }); };
    const double first = queue();
    std::array<double, 15> warm{};
    std::ranges::generate(warm, queue);
    std::ranges::sort(warm);
    stream_->synchronize();
    print("overheads", "new shape", float(planning + first), "host call", float(warm[warm.size() / 2]), "arena",
          plan_->program.arena_bytes, "live", live_bytes(plan_->program));
  }

  void print_profile() {
    const Program& program = plan_->program;
    const std::vector<double> times = model_.backend().make_executor(program)->profile(*stream_, arena_, externals_);
    for (size_t i = 0; i < times.size(); ++i) {
      const Step& step = program.steps[i];
      const Limits limits = model_.backend().limits(step.problem);
      print("step", times[i], std::max(limits.arithmetic_microseconds, limits.memory_microseconds), describe(step),
            step.launch.detail);
    }
  }

  void print_variants(size_t most, std::set<std::string>& seen) {
    for (const Step& step : plan_->program.steps) {
      if (!seen.insert(describe(step)).second) continue;
      for (size_t variant = 0, count = 1; variant < std::min(count, most); ++variant) {
        const auto choose = [&](size_t offered) { return count = offered, variant; };
        Constants constants = plan_->constants;
        Workshop workshop{*model_.options().allocator, *stream_,        constants, choose,
                          model_.device().place(),     model_.backend()};
        const Step tried{
            step.problem, step.kernel, {}, step.kernel->prepare(step.problem, workshop), plan_->program.arena_bytes};
        if (count == 1 || tried.launch.scratch_bytes > kScratchBytes) continue;
        const size_t links = step.problem.output().shape.count() > 4'000'000 ? 3 : 12;
        print("variant", float(time({plan_->program.buffers, std::vector(links, tried)}) / double(links)),
              describe(step), tried.launch.detail);
      }
    }
  }

 private:
  static constexpr int64_t kScratchBytes = 256 << 20;

  void* allocate(int64_t bytes) { return memory_.emplace_back(model_.options().allocator->allocate(bytes)).get(); }

  /// The difference between two numbers of runs leaves out the cost of waiting.
  double time(const Program& program) {
    const std::unique_ptr<Executor> executor = model_.backend().make_executor(program);
    const auto time_runs = [&](int count) {
      return microseconds_of([&] {
        for (int run = 0; run < count; ++run) executor->run(*stream_, arena_, externals_);
        stream_->synchronize();
      });
    };
    time_runs(1);
    const double one = time_runs(1);
    const int more = program.steps.size() > 12 ? 20 : one > 150 ? 1 : 5;
    return (std::min(time_runs(1 + more), time_runs(1 + more)) - std::min(one, time_runs(1))) / more;
  }

  Model model_;
  std::vector<std::shared_ptr<void>> memory_;
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<const Plan> plan_;
  std::vector<void*> externals_;
  void* arena_ = nullptr;
};

void sweep(const std::vector<std::string>& arguments) {
  require(arguments.size() > 2, "usage: convlite_sweep DEVICE VARIANTS MODEL:BATCH:PRECISION...");
  const int variants = std::stoi(arguments[1]);
  std::set<std::string> seen;
  for (const std::string& row : std::span(arguments).subspan(2)) {
    const size_t colon = row.find(':');
    const DType precision = row.ends_with(":fp16") ? DType::F16 : row.ends_with(":bf16") ? DType::BF16 : DType::F32;
    Sweep sweep(arguments[0], row.substr(0, colon), std::stoi(row.substr(colon + 1)), precision);
    print("model", float(sweep.time_whole()), row);
    if (variants == 0) sweep.print_overheads();
    if (variants > 0) sweep.print_profile();
    if (variants > 1) sweep.print_variants(variants, seen);
    std::cout.flush();
  }
}

}  // namespace
}  // namespace convlite

int main(int argc, char** argv) {
  try {
    convlite::sweep({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
