#include "harness.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "case.hpp"
#include "guarded_allocator.hpp"
#include "lite/context.hpp"
#include "lite/devices.hpp"
#include "staging.hpp"

namespace convlite::test {

Family::Family(std::string_view family_name, Cases (*family_make)()) : name(family_name), make(family_make) {
  all().push_back(*this);
}

std::vector<Family>& Family::all() {
  static std::vector<Family> families;
  return families;
}

namespace {

/// A case built for one float type: its graph, its inputs, and the reference's answer.
class Instance final : public Maker {
 public:
  Instance(const Case& source, Graph& target, DType type) : Maker(target, type) {
    graph.set_outputs(source.build(*this));
    expected = evaluate(graph, inputs);
  }

  Value input(const Tensor& values, Memory memory) override {
    const Shape& shape = values.shape;
    Tensor tensor = Tensor::empty({values.dtype, {shape.count() + 1}});
    static_cast<Layout&>(tensor) = Layout::row_major(values);
    if (memory == Memory::ChannelsLast)
      tensor.strides = {shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]};
    if (memory == Memory::Unaligned) tensor.data = tensor.as<char>() + byte_size(values.dtype);
    copy_elements(values, tensor);
    inputs.push_back(tensor);
    return graph.add_input(values);
  }

  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

/// The error allowed in one element, as a share of its own size plus the tensor's typical size.
double tolerance(DType dtype, int64_t reduction) {
  if (reduction == 0) return 0;
  const double sums = 1e-6 * (1 + std::sqrt(double(reduction)) / 2);
  return sums + (dtype == DType::F16 ? 3e-3 : dtype == DType::BF16 ? 2.4e-2 : 0);
}

/// Empty if they agree, and otherwise the worst element.
std::string compare(const Tensor& actual, const Tensor& expected, double allowed, const Ties& ties) {
  if (TensorType(actual) != TensorType(expected))
    return text("got ", TensorType(actual), ", not ", TensorType(expected));
  if (!is_float(actual.dtype) && actual.integers() == expected.integers()) return {};
  const std::vector<double> got = actual.reals();
  const std::vector<double> wanted = expected.reals();
  // A mean of magnitudes, capped, so that a few huge values cannot excuse errors in the small ones.
  double typical = 0;
  for (const double value : wanted)
    typical += std::isfinite(value) ? std::min(std::abs(value), 1e3) / double(wanted.size()) : 0;
  if (!is_float(actual.dtype)) allowed = 0;
  std::string report = is_float(actual.dtype) || ties.step > 0 ? "" : "the integers differ";
  double worst = allowed;
  int64_t wrong = 0;
  auto spare_ties = int64_t(1 + ties.share * double(got.size()));
  size_t i = 0;
  for_each_index(actual.shape, [&](const Shape& at) {
    const double a = got[i];
    const double b = wanted[i++];
    if (a == b || (std::isnan(a) && std::isnan(b))) return;
    const double error =
        std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) / (std::abs(b) + 1.25 * typical) : INFINITY;
    if (error <= allowed || (std::abs(a - b) <= 1.01 * ties.step && spare_ties-- > 0)) return;
    ++wrong;
    if (error <= worst) return;
    worst = error;
    report = text("at ", at, " got ", a, ", not ", b);
  });
  return report.empty() ? report : text(report, "; ", wrong, " of ", got.size(), " are wrong");
}

/// For each device, the kernels that some case has run.
std::map<std::string, std::set<std::string>>& reached() {
  static std::map<std::string, std::set<std::string>> kernels;
  return kernels;
}

class CaseTest final : public testing::Test {
 public:
  CaseTest(Target target, Case source) : target_(std::move(target)), case_(std::move(source)) {}

  void SetUp() override { target_.select(true); }
  void TearDown() override { target_.select(false); }

  void TestBody() override {
    try {
      backend_ = open_backend({.device = target_.device});
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    for (const DType dtype : case_.in_integers ? std::vector{DType::F32} : target_.dtypes) {
      if (case_.one_type && dtype != DType::F32) continue;
      Constants constants;
      Graph graph(constants);
      const Instance instance(case_, graph, dtype);
      rivals_.clear();
      run_variants(instance, "");
      for (const std::string& kernel : std::set(rivals_)) run_variants(instance, kernel);
    }
  }

 private:
  void run_variants(const Instance& instance, const std::string& kernel) {
    // Where a kernel has more variants than this, each case takes a sample that its name seeds.
    constexpr size_t kMostVariants = 16;
    std::mt19937 sampler(std::hash<std::string>()(text(case_.name, instance.dtype)));
    size_t variants = 1;
    for (size_t variant = 0; variant < std::min(variants, kMostVariants); ++variant) {
      const auto allocator = std::make_shared<GuardedAllocator>(*backend_->device());
      const auto choose = [&](std::string_view name, const Problem&, size_t count) -> size_t {
        if (!kernel.empty() && name != kernel) return 0;
        variants = std::max(variants, count);
        return (count > kMostVariants && variant > 0 ? sampler() : variant) % count;
      };
      run(instance, {.device = target_.device, .allocator = allocator, .tuning = {kernel, choose}});
      EXPECT_EQ(allocator->broken_guards(), 0) << "a kernel wrote outside its memory: " << launches_;
    }
  }

  void run(const Instance& instance, const Options& options) {
    const auto model = std::make_shared<Model>(as_network(instance.graph), options);
    Context context(model);
    std::vector<Tensor> inputs;
    Signature signature;
    for (const Tensor& input : instance.inputs) {
      inputs.push_back(upload(input, *options.allocator, context.stream(), model->device().place()));
      signature.inputs.push_back(External::of(inputs.back()));
    }
    note_kernels(model->plan(signature)->program, instance.dtype);
    std::vector<Tensor> outputs;
    for (const Tensor& expected : instance.expected) {
      outputs.push_back(allocate_tensor(*std::make_shared<GuardedAllocator>(*host_device()), expected, Place{}));
    }
    try {
      context.run(inputs, outputs);
    } catch (const Error& error) {
      FAIL() << error.what() << "\n  " << launches_;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string report =
          compare(outputs[i], instance.expected[i], tolerance(instance.dtype, case_.reduction), case_.ties);
      EXPECT_TRUE(report.empty()) << "output " << i << " " << report << "\n  " << launches_;
    }
  }

  void note_kernels(const Program& program, DType dtype) {
    launches_ = text(dtype, ":");
    for (const Step& step : program.steps) {
      launches_ += text(" ", step.kernel->name, "(", step.launch.detail, ")");
      reached()[target_.device].emplace(step.kernel->name);
      for (const Kernel& other : backend_->kernels()) {
        const bool is_rival = other.name != step.kernel->name && other.name != kReferenceKernel.name;
        if (is_rival && other.accepts(step.problem)) rivals_.emplace(other.name);
      }
    }
  }

  Target target_;
  Case case_;
  std::shared_ptr<Backend> backend_;
  std::set<std::string> rivals_;  // Kernels that accept a step which another one got.
  std::string launches_;
};

/// Fails a whole run in which some kernel was never reached.
class Coverage final : public testing::Environment {
 public:
  void TearDown() override {
    const testing::UnitTest& run = *testing::UnitTest::GetInstance();
    if (run.test_to_run_count() != run.total_test_count()) return;
    for (const auto& [device, names] : reached()) {
      const std::shared_ptr<Backend> backend = open_backend({.device = device});
      for (const Kernel& kernel : backend->kernels()) {
        EXPECT_TRUE(names.contains(std::string(kernel.name))) << "no case reaches " << kernel.name << " on " << device;
      }
    }
  }
};

void register_cases(const std::vector<Target>& targets) {
  for (const Target& target : targets) {
    for (const Family& family : Family::all()) {
      for (const Case& each : family.make()) {
        if (target.dtypes.empty() && !each.in_integers) continue;
        testing::RegisterTest(text(target.name, "/", family.name).c_str(), each.name.c_str(), nullptr, nullptr,
                              __FILE__, __LINE__, [=]() -> testing::Test* { return new CaseTest(target, each); });
      }
    }
  }
}

}  // namespace
}  // namespace convlite::test

int main(int argc, char** argv) {
  using namespace convlite::test;
  testing::InitGoogleTest(&argc, argv);
  register_cases(cpu_targets());
  register_cases(cuda_targets());
  testing::AddGlobalTestEnvironment(new Coverage);
  return RUN_ALL_TESTS();
}
