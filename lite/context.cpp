#include "lite/context.hpp"

#include "core/interrupt.hpp"
#include "cuda/backend.hpp"
#include "lite/custom_kernel.hpp"
#include "lite/tensors.hpp"

namespace convlite {
namespace {

/// Views with gaps may interleave, so only dense tensors are known to meet.
bool overlap(const Tensor& a, const Tensor& b) {
  return a.place == b.place && ranges_meet(a, b) && (a.data == b.data || (a.is_row_major() && b.is_row_major()));
}

}  // namespace

Arena::Arena(const std::shared_ptr<Allocator>& allocator) : allocator_(cuda::tightly_packed(allocator)) {}

void* Arena::reserve(int64_t bytes, Stream& stream) {
  if (!memory_ || bytes > bytes_) {
    if (memory_) stream.synchronize();
    memory_ = nullptr;
    memory_ = allocator_->allocate(bytes);
    bytes_ = bytes;
  }
  return memory_.get();
}

Context::Context(std::shared_ptr<const Model> model, std::optional<void*> stream, std::shared_ptr<Arena> arena)
    : model_(std::move(model)),
      stream_(model_->device().open_stream(stream)),
      arena_(arena ? std::move(arena) : std::make_shared<Arena>(model_->options().allocator)),
      device_memory_(model_->options().allocator),
      host_memory_(host_allocator()) {}

Context::~Context() { close(); }

void Context::check(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const auto check_all = [&](std::string_view role, std::span<const Tensor> tensors, const std::vector<Port>& ports) {
    require(tensors.size() == ports.size(), "the model has ", ports.size(), " ", role, "s, but ", tensors.size(),
            " were given");
    const Place place = model_->device().place();
    for (size_t i = 0; i < ports.size(); ++i) {
      const Tensor& tensor = tensors[i];
      require(tensor || tensor.shape.count() == 0, role, " \"", ports[i].name, "\" has no data");
      require(tensor.place.is_host() || tensor.place == place, role, " \"", ports[i].name, "\" is on ", tensor.place,
              ", but the model is on ", place);
      require(reinterpret_cast<uintptr_t>(tensor.data) % byte_size(tensor.dtype) == 0, role, " \"", ports[i].name,
              "\" is not aligned to its ", tensor.dtype, " elements");
    }
  };
  check_all("input", inputs, model_->inputs());
  for (size_t i = 0; i < inputs.size(); ++i) model_->check_input(i, inputs[i]);
  if (!outputs.empty()) check_all("output", outputs, model_->outputs());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto meets = [&](const Tensor& other) { return overlap(outputs[i], other); };
    require(std::ranges::none_of(inputs, meets) && std::ranges::none_of(outputs.first(i), meets), "output \"",
            model_->outputs()[i].name, "\" overlaps an input or another output");
  }
}

const Context::Prepared& Context::prepare(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                          std::shared_ptr<const Remainder> remainder) {
  signature_.inputs.clear();
  signature_.outputs.clear();
  signature_.needed_values.clear();
  for (const Tensor& input : inputs) signature_.inputs.push_back(External::of(input));
  for (const Tensor& output : outputs) signature_.outputs.push_back(External::of(output));
  for (size_t i = 0; remainder && i < inputs.size(); ++i) {
    if (!remainder->sources[i].is_needed) continue;
    std::string& values = signature_.needed_values;
    const size_t bytes = inputs[i].extent().end;
    values.resize(values.size() + bytes);
    stream_->copy(inputs[i].data, values.data() + values.size() - bytes, bytes);
    stream_->synchronize();
  }
  signature_.remainder = std::move(remainder);

  const auto find_or_make = [&](auto& cache) -> const Prepared& {
    const Prepared* known = cache.find([&](const Prepared& each) { return each.plan->signature == signature_; });
    if (known != nullptr) return *known;
    std::shared_ptr<const Plan> plan = model_->plan(signature_);
    std::unique_ptr<Executor> executor = has_custom_step(plan->program)
                                             ? make_stepwise_executor(plan->program)
                                             : model_->backend().make_executor(plan->program);
    if (cache.is_full()) stream_->synchronize();  // Queued work may use the plan that goes.
    return cache.add({std::move(plan), std::move(executor)});
  };
  return signature_.remainder ? find_or_make(later_segments_) : find_or_make(prepared_);
}

void Context::execute(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  const Prepared& prepared = prepare(inputs, outputs);
  prepared.plan->rest ? execute_segments(prepared, inputs, outputs) : launch(prepared, inputs, outputs);
}

void Context::execute_segments(const Prepared& first, std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  constexpr int kMostSegments = 20'000;
  std::vector<Tensor> carried(inputs.begin(), inputs.end());
  const Prepared* segment = &first;
  for (int count = 1; segment->plan->rest; ++count) {
    if (count == kMostSegments)
      fail(ErrorCode::Unsupported, "one run depends on the data more than ", kMostSegments, " times");
    poll_interrupt();
    std::vector<Tensor> results;
    launch(*segment, carried, results);
    results.insert(results.begin(), carried.begin(), carried.end());
    carried.clear();
    for (const Remainder::Source& source : segment->plan->rest->sources) carried.push_back(results[source.index]);
    segment = &prepare(carried, outputs, segment->plan->rest);
  }
  launch(*segment, carried, outputs);
}

void Context::launch(const Prepared& prepared, std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  void* arena = arena_->reserve(prepared.plan->program.arena_bytes, *stream_);
  std::vector<Tensor> made;
  if (outputs.empty()) {
    for (const TensorType& type : prepared.plan->output_types) {
      made.push_back(allocate_tensor(device_memory_, type, model_->device().place()));
    }
  }
  addresses_.clear();
  for (const Tensor& input : inputs) addresses_.push_back(input.data);
  for (const Tensor& output : outputs.empty() ? made : outputs) addresses_.push_back(output.data);
  if (*launcher_) {
    (*launcher_)(prepared.plan->program, *prepared.executor, *stream_, arena, addresses_);
  } else {
    prepared.executor->run(*stream_, arena, addresses_);
  }
  if (outputs.empty()) outputs = std::move(made);
}

Tensor Context::to_device(const Tensor& tensor) {
  if (!tensor.place.is_host()) return tensor;
  Tensor staged = allocate_tensor(device_memory_, tensor, model_->device().place());
  const int64_t bytes = staged.extent().end;
  if (tensor.extent().begin == 0 && tensor.extent().end == bytes) {
    staged.strides = tensor.strides;
    stream_->copy(tensor.data, staged.data, bytes);
  } else {
    const Tensor dense = allocate_tensor(host_memory_, tensor, Place{});
    copy_elements(tensor, dense);
    stream_->copy(dense.data, staged.data, bytes);
    stream_->synchronize();
  }
  return staged;
}

void Context::to_host(const Tensor& from, const Tensor& to) {
  if (to.is_row_major()) return stream_->copy(from.data, to.data, from.extent().end);
  const Tensor dense = allocate_tensor(host_memory_, to, Place{});
  to_host(from, dense);
  stream_->synchronize();
  copy_elements(dense, to);
}

void Context::execute_staged(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  const Place place = model_->device().place();
  const auto is_resident = [&](const Tensor& tensor) { return tensor.place == place; };
  std::vector<Tensor> device_inputs;
  std::vector<Tensor> device_outputs;
  for (const Tensor& input : inputs) device_inputs.push_back(to_device(input));
  for (const Tensor& output : outputs) {
    device_outputs.push_back(is_resident(output) ? output : allocate_tensor(device_memory_, output, place));
  }
  execute(device_inputs, device_outputs);
  std::vector<Tensor> results = outputs.empty() ? device_outputs : outputs;
  const bool wants_host = outputs.empty() && std::ranges::none_of(inputs, is_resident);
  for (size_t i = 0; i < results.size(); ++i) {
    if (wants_host) results[i] = allocate_tensor(host_memory_, results[i], Place{});
    if (!is_resident(results[i])) to_host(device_outputs[i], results[i]);
  }
  stream_->synchronize();
  outputs = std::move(results);
}

void Context::run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, const Launcher& launcher) {
  launcher_ = &launcher;
  check(inputs, outputs);
  const Place place = model_->device().place();
  const auto is_resident = [&](const Tensor& tensor) { return tensor.place == place; };
  if (place.is_host() ||
      (!inputs.empty() && std::ranges::all_of(inputs, is_resident) && std::ranges::all_of(outputs, is_resident))) {
    return execute(inputs, outputs);
  }
  try {
    execute_staged(inputs, outputs);
  } catch (...) {
    stream_->synchronize();  // Copies that are queued use the caller's memory.
    throw;
  }
}

}  // namespace convlite
