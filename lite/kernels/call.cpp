#include "lite/kernels/call.hpp"

#include <map>
#include <mutex>

#include "core/axes.hpp"
#include "core/process.hpp"
#include "cuda/capture.hpp"
#include "lite/buffer_pool.hpp"
#include "lite/devices.hpp"
#include "lite/places.hpp"
#include "lite/plan.hpp"
#include "lite/recent.hpp"
#include "lite/stream_key.hpp"
#include "ops/views.hpp"

namespace convlite::kernels {
namespace {

using build::Expr;

constexpr size_t kPlansKept = 256;
constexpr size_t kStreamsKept = 16;
constexpr size_t kSpareHostBytes = size_t{256} << 20;
constexpr size_t kSpareDeviceBytes = size_t{1} << 30;

/// Where an argument may not lie, in bytes from `out`. Calls that share a plan differ only in their addresses.
class Clearance {
 public:
  Clearance() = default;
  Clearance(const Layout& argument, const Layout& out, bool in_place)
      : may_coincide_(in_place && TensorType(argument) == TensorType(out) && lie_alike(argument, out)) {
    const Layout::Extent read = argument.extent();
    const Layout::Extent written = out.extent();
    if (read.size() > 0 && written.size() > 0) forbidden_ = {written.begin - read.end, written.end - read.begin};
  }

  bool allows(const void* argument, const void* out) const {
    const auto distance = int64_t(reinterpret_cast<uintptr_t>(argument) - reinterpret_cast<uintptr_t>(out));
    return distance <= forbidden_.begin || distance >= forbidden_.end || (distance == 0 && may_coincide_);
  }

 private:
  bool may_coincide_ = false;
  Layout::Extent forbidden_;  // Without its ends.
};

/// True if each stride steps past all the smaller ones, which is how slices and transposes of an array lie.
bool has_distinct_elements(const Layout& layout) {
  if (layout.shape.count() == 0) return true;
  Shape shape = layout.shape;
  Shape strides = layout.strides;
  simplify_loop(shape, {&strides, 1});
  int64_t reach = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (std::abs(strides[axis]) <= reach) return false;
    reach += (shape[axis] - 1) * std::abs(strides[axis]);
  }
  return true;
}

Shape channels_last_strides(const Shape& shape) {
  return row_major_strides(shape.permuted({0, 2, 3, 1})).permuted({0, 3, 1, 2});
}

bool is_channels_last(const Layout& layout) {
  return layout.shape.rank() == 4 && !layout.is_row_major() &&
         is_row_major(layout.shape.permuted({0, 2, 3, 1}), layout.strides.permuted({0, 2, 3, 1}));
}

/// What a result is a transpose or reshape of, and the result's memory seen as that. Its kernel can then write in
/// place.
std::pair<Value, Layout> before_views(const Graph& graph, Value result, const Layout& memory) {
  const Node* node = graph.producer(result);
  if (node == nullptr) return {result, memory};
  const TensorType& source = graph.type(node->inputs[0]);
  const std::optional<Shape> strides = ops::strides_before(node->op, source.shape, memory);
  return strides ? before_views(graph, node->inputs[0], {source, *strides}) : std::pair(result, memory);
}

}  // namespace

Expr Scope::floats(size_t index, int rank) const {
  const Expr x = arguments[index];
  if (!x) return x;
  require(x.dtype() == DType::F32 || is_half(x.dtype()), names[index], " is ", x.dtype(),
          ", but must be float32, float16 or bfloat16");
  require(x.dtype() == arguments[0].dtype(), names[index], " is ", x.dtype(), ", but ", names[0], " is ",
          arguments[0].dtype());
  require(rank == kAnyRank || x.rank() == rank, names[index], " has shape ", x.shape(), ", but must have ", rank,
          " axes");
  return x;
}

Expr Scope::previous(Expr like) const {
  if (!out) return out;
  require(out.shape() == like.shape(), "out has shape ", out.shape(), ", but the result has ", like.shape());
  return scaled(out.cast(like.dtype()), beta);
}

bool Scope::has_kernel_for(Expr result) const {
  if (result.constant() != nullptr) return false;
  const Problem problem = problem_of(graph, *graph.producer(result.value()));
  return std::ranges::any_of(
      kernels, [&](const Kernel& kernel) { return kernel.name != kReferenceKernel.name && kernel.accepts(problem); });
}

Expr scaled(Expr x, double alpha) {
  if (alpha == 1) return x;
  const bool would_round = is_half(x.dtype()) && Tensor::from_reals({x.dtype(), {}}, {&alpha, 1}).real(0) != alpha;
  return would_round ? (x.cast(DType::F32) * alpha).cast(x.dtype()) : x * alpha;
}

struct Call::Entry {
  std::string_view function;
  std::vector<int64_t> key;
  std::array<std::optional<External>, kMostArguments + 1> operands;  // Then `out`.
  std::shared_ptr<const Plan> plan = {};
  Layout result = {};
  std::array<Clearance, kMostArguments> clearances = {};
  std::mutex busy = {};
  std::unique_ptr<Executor> executor = {};  // For whoever holds `busy`.
};

/// A device's backend, plans and spare memory, which last as long as the process.
class Call::Station {
 public:
  explicit Station(Place place) : options{to_string(place)}, backend(open_backend(options)) {
    options.allocator = backend->device()->allocator();
  }

  static Station& at(Place place) {
    static auto& mutex = *new Mutex;
    static auto& stations = *new std::map<int, Station>;
    const std::lock_guard lock(mutex);
    return stations.try_emplace(place.is_host() ? -1 : place.index, place).first->second;
  }

  template <class Matches>
  std::shared_ptr<Entry> find(const Matches& matches) {
    const std::lock_guard lock(mutex_);
    const std::shared_ptr<Entry>* found =
        entries_.find([&](const std::shared_ptr<Entry>& each) { return matches(*each); });
    return found != nullptr ? *found : nullptr;
  }

  /// Freeing an old plan's device memory waits for the work that uses it.
  void remember(std::shared_ptr<Entry> entry) {
    const std::lock_guard lock(mutex_);
    entries_.add(std::move(entry));
  }

  /// Memory that is reused in the order of one stream.
  std::shared_ptr<Allocator> pool(void* stream) {
    const StreamKey key(stream);
    const std::lock_guard lock(mutex_);
    if (const Pool* found = pools_.find([&](const Pool& each) { return each.stream == key; })) return found->memory;
    const size_t spare = backend->device()->place().is_host() ? kSpareHostBytes : kSpareDeviceBytes;
    return pools_.add({key, std::make_shared<BufferPool>(options.allocator, spare)}).memory;
  }

  /// A GPU's steps are launched one by one: a graph would have to be pointed at new addresses on most calls.
  std::unique_ptr<Executor> make_executor(const Program& program) const {
    return backend->device()->place().is_host() ? backend->make_executor(program) : make_stepwise_executor(program);
  }

  Options options;
  std::shared_ptr<Backend> backend;

 private:
  struct Pool {
    StreamKey stream;
    std::shared_ptr<Allocator> memory;
  };

  Mutex mutex_;
  Recent<std::shared_ptr<Entry>, kPlansKept> entries_;
  Recent<Pool, kStreamsKept> pools_;
};

Call::Call(std::string_view function, std::initializer_list<Argument> arguments) : function_(function) {
  for (const Argument& argument : arguments) {
    names_.at(count_) = argument.name;
    tensors_[count_++] = &argument.tensor;
  }
}

Place Call::check(const Tensor& out) const {
  require(out || beta_ == 0, "beta is ", beta_, ", but there is no out to add to");
  const Place place = count_ > 0 ? tensors_[0]->place : out.place;
  const auto check_memory = [&](const Tensor& tensor, std::string_view name) {
    require(tensor.place == place, name, " is on ", tensor.place, ", but ", names_[0], " is on ", place);
    require((reinterpret_cast<uintptr_t>(tensor.data) & (byte_size(tensor.dtype) - 1)) == 0, name,
            " is not aligned to its ", tensor.dtype, " elements");
  };
  if (out) check_memory(out, "out");
  for (size_t i = 0; i < count_; ++i) {
    if (*tensors_[i]) check_memory(*tensors_[i], names_[i]);
  }
  return place;
}

bool Call::matches(const Entry& entry, const Tensor& out) const {
  const auto same = [](const std::optional<External>& known, const Tensor& tensor) {
    return tensor ? known == External::of(tensor) : !known;
  };
  bool equal = entry.function == function_ && std::ranges::equal(entry.key, std::span(key_).first(key_size_)) &&
               same(entry.operands.back(), out);
  for (size_t i = 0; equal && i < count_; ++i) equal = same(entry.operands[i], *tensors_[i]);
  return equal;
}

std::shared_ptr<Call::Entry> Call::plan(const Station& station, const Tensor& out, const Formula& formula) const {
  auto entry = std::make_shared<Entry>(function_, std::vector(key_.begin(), key_.begin() + key_size_));
  Signature signature;
  Network network;
  Layer layer{std::string(function_), "", {}, {network.add_slot()}, {}};
  const auto add_input = [&](const Tensor& tensor) {
    signature.inputs.push_back(External::of(tensor));
    return network.add_input("", tensor.dtype, std::nullopt);
  };
  for (size_t i = 0; i < count_; ++i) {
    layer.inputs.push_back(*tensors_[i] ? add_input(*tensors_[i]) : kNoSlot);
    if (*tensors_[i]) entry->operands[i] = signature.inputs.back();
  }
  layer.inputs.push_back(beta_ != 0 ? add_input(out) : kNoSlot);
  const auto build = [&](Graph& graph, const Values& inputs) {
    Scope scope{graph,
                {},
                station.backend->device()->place().is_host(),
                {names_.begin(), names_.end()},
                {graph, inputs.back()},
                beta_,
                station.backend->kernels()};
    for (size_t i = 0; i < count_; ++i) scope.arguments.emplace_back(graph, inputs[i]);
    return formula(scope).value();
  };

  // A trial finds the result's type, and every fault of the arguments.
  Constants constants;
  Graph trial(constants);
  Values inputs;
  for (const Slot slot : layer.inputs)
    inputs.push_back(slot != kNoSlot ? trial.add_input(signature.inputs[trial.inputs().size()]) : Value{});
  const Value result = build(trial, inputs);
  const TensorType type = trial.type(result);
  entry->result = Layout::row_major(type);
  if (follows_layout_ && type.shape.rank() == 4 && is_channels_last(*tensors_[0]))
    entry->result.strides = channels_last_strides(type.shape);
  if (out) {
    require(TensorType(out) == type, "out is ", TensorType(out), ", but the result is ", type);
    require(has_distinct_elements(out), "out has strides ", out.strides, ", with which its elements may overlap");
    entry->operands.back() = External::of(out);
    for (size_t i = 0; i < count_; ++i) {
      if (*tensors_[i]) entry->clearances[i] = {*tensors_[i], out, in_place_};
    }
  }
  const External memory = entry->operands.back().value_or(External{entry->result});
  signature.outputs = {{before_views(trial, result, memory).second, memory.alignment}};
  layer.lower = [&](Graph& graph, const Values& values) -> Values {
    return {before_views(graph, build(graph, values), memory).first};
  };
  network.outputs.push_back({"out", layer.outputs[0], type.dtype});
  network.layers.push_back(layer);
  entry->plan = make_plan(network, signature, *station.backend, station.options, std::make_shared<ConstantCache>());
  entry->executor = station.make_executor(entry->plan->program);
  return entry;
}

void Call::launch(Target target, const Formula& formula) const {
  const Place place = check(target.out);
  void* const stream = place.is_host() ? nullptr : target.stream;
  Station& station = Station::at(place);
  // A captured call may be replayed at any time and on any stream, so it shares no memory, and must free none.
  const bool captured = !place.is_host() && cuda::is_capturing(place.index, stream);
  std::shared_ptr<Entry> entry = station.find([&](const Entry& each) { return matches(each, target.out); });
  if (!entry) {
    entry = plan(station, target.out, formula);
    if (!captured) station.remember(entry);
  }
  for (size_t i = 0; i < count_; ++i)
    require(entry->clearances[i].allows(tensors_[i]->data, target.out.data), "out overlaps ", names_[i]);

  const Program& program = entry->plan->program;
  std::shared_ptr<Allocator> memory;
  if (program.arena_bytes > 0 || !target.out) memory = captured ? station.options.allocator : station.pool(stream);
  const std::shared_ptr<void> arena = program.arena_bytes > 0 ? memory->allocate(program.arena_bytes) : nullptr;
  Tensor made;
  if (!target.out) {
    made = allocate_tensor(*memory, entry->result, place);
    made.strides = entry->result.strides;
  }
  if (captured) cuda::keep_for_capture(place.index, stream, {entry, arena, made.owner});

  std::array<void*, kMostArguments + 2> addresses{};
  size_t count = 0;
  for (size_t i = 0; i < count_; ++i) {
    if (*tensors_[i]) addresses[count++] = tensors_[i]->data;
  }
  if (beta_ != 0) addresses[count++] = target.out.data;
  addresses[count++] = target.out ? target.out.data : made.data;
  const std::unique_lock lock(entry->busy, std::try_to_lock);
  const std::unique_ptr<Executor> own = lock ? nullptr : station.make_executor(program);
  (lock ? entry->executor : own)->run(*stream_at(place, stream), arena.get(), {addresses.data(), count});
  if (!target.out) target.out = std::move(made);
}

void Call::run(Target target, const Formula& formula) const {
  try {
    launch(target, formula);
  } catch (const Error& error) {
    throw error.within(std::string(function_));
  }
}

}  // namespace convlite::kernels
