#include "lite/originals.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "graph/layout.hpp"
#include "lite/tensors.hpp"
#include "ops/elementwise.hpp"

namespace convlite {
namespace {

constexpr int64_t kLeastBytes = int64_t{128} << 10;

/// Whether `input` alone reads its constant's bytes, and only while it is prepared.
bool is_sole_reader(const Program& program, const Operand& input) {
  const auto meets = [&](const Operand& other) {
    return &other != &input && other.constant && ranges_meet(other.constant, input.constant);
  };
  return input.buffer < 0 &&
         std::ranges::none_of(
             program.steps, [&](const Step& step) { return std::ranges::any_of(step.problem.inputs, meets); });
}

/// The addresses stay valid, and the whole pages among them lose their contents.
void free_pages(const Tensor& tensor) {
  const auto page = uintptr_t(sysconf(_SC_PAGESIZE));
  char* const begin = tensor.as<char>() + tensor.extent().begin;
  const uintptr_t lead = -reinterpret_cast<uintptr_t>(begin) % page;
  const size_t bytes = (tensor.extent().size() - lead) / page * page;
#ifdef MADV_NOHUGEPAGE
  madvise(begin + lead, bytes, MADV_NOHUGEPAGE);  // Or the system would in time fill the hole again.
#endif
  madvise(begin + lead, bytes, MADV_DONTNEED);
}

}  // namespace

void Originals::release(const Program& program, const Step& step, Constants& constants) {
  for (const Operand& input : step.problem.inputs) {
    const Tensor& original = input.constant;
    const int64_t bytes = original ? byte_size(original.dtype, original.shape.count()) : 0;
    if (bytes < kLeastBytes || bytes != original.extent().size()) continue;
    const ExactCopy copy = find_exact_copy(constants, original);
    if (copy.empty() || !is_sole_reader(program, input)) continue;
    released_.insert(released_.end(), copy.begin(), copy.end());
    free_pages(original);
  }
}

void Originals::restore(const Backend& backend) {
  if (released_.empty()) return;
  const std::shared_ptr<Device> device = backend.device();
  const std::unique_ptr<Stream> stream = device->open_stream(std::nullopt);
  Constants constants;
  Workshop workshop{*host_allocator(), *stream, constants, [](size_t) { return size_t{0}; }, device->place(), backend};
  for (size_t i = 0; i < released_.size(); i += 2) {
    const Tensor& original = released_[i];
    const Tensor& copy = released_[i + 1];
    Problem problem{ops::Copy{copy.dtype}, {{copy, true}}, {{original, true}}};
    problem.outputs[0].alignment = External::of(original).alignment;  // A file's tensors start at any byte.
    const auto kernel =
        std::ranges::find_if(backend.kernels(), [&](const Kernel& each) { return each.accepts(problem); });
    kernel->prepare(problem, workshop).run({&copy.data, &original.data, nullptr, *stream});
  }
  released_ = {};
}

}  // namespace convlite
