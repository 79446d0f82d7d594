#include "lite/runner.hpp"

#include <utility>

#include "core/interrupt.hpp"
#include "core/process.hpp"
#include "lite/places.hpp"
#include "lite/tensors.hpp"
#include "ops/views.hpp"

namespace convlite {
namespace {

void check_index(size_t index, const std::vector<Port>& ports, std::string_view role) {
  require(index < ports.size(), "there is no ", role, " ", index, ": the model has ", ports.size());
}

bool is_bound(const Tensor& tensor) { return bool(tensor); }

bool is_on_gpu(const Tensor& tensor) { return !tensor.place.is_host(); }

}  // namespace

struct Runner::SharedArena {
  explicit SharedArena(const std::shared_ptr<Allocator>& allocator) : memory(std::make_shared<Arena>(allocator)) {}

  /// Orders `stream` behind the work that was queued last.
  void hand_to(Stream& stream) {
    const std::lock_guard lock(mutex);
    if (last_user != nullptr) last_user->precede(stream.native());
    last_user = &stream;
  }

  std::shared_ptr<Arena> memory;
  Turn turn{"the shared arena"};
  Mutex mutex;
  Stream* last_user = nullptr;  // Its queued work may still use the memory.
};

class Runner::Claim {
 public:
  explicit Claim(Runner& runner) : busy_(&runner.busy_) {
    if (!busy_->exchange(true)) return;
    fail(ErrorCode::InvalidArgument, runner.is_stranded()
                                         ? "the context was running when the process forked: make another"
                                         : "the context is busy: wait for its run first");
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (busy_ != nullptr) *busy_ = false;
  }

  /// Leaves the runner busy.
  void pass_on() { busy_ = nullptr; }

 private:
  std::atomic<bool>* busy_;
};

Runner::Runner(std::shared_ptr<const Model> model)
    : model_(std::move(model)),
      inputs_(model_->inputs().size()),
      parts_(inputs_.size()),
      outputs_(model_->outputs().size()) {
  open(std::nullopt, std::make_shared<SharedArena>(model_->options().allocator));
}

Runner::~Runner() {
  worker_.drain();
  close();
}

void Runner::open(std::optional<void*> stream, std::shared_ptr<SharedArena> arena) {
  auto context = std::make_unique<Context>(model_, stream, arena->memory);
  if (context_) close();
  stream_ = stream;
  arena_ = std::move(arena);
  context_ = std::move(context);
}

void Runner::close() {
  const std::unique_ptr<Context> context = std::move(context_);  // It may call the user's allocator as it goes.
  const std::lock_guard lock(arena_->mutex);
  if (arena_->last_user == &context->stream()) arena_->last_user = nullptr;
  context->close();
}

void Runner::set_stream(void* native) {
  const Claim claim(*this);
  open(native, arena_);
}

void Runner::share_arena(Runner& other) {
  if (&other == this) return;
  const Claim claim(*this);
  const Claim other_claim(other);
  const Place place = model_->device().place();
  const Place other_place = other.model_->device().place();
  require(place == other_place, "a context on ", place, " cannot use an arena on ", other_place);
  open(stream_, other.arena_);
}

void Runner::bind_input(size_t index, const Tensor& tensor) {
  const Claim claim(*this);
  check_index(index, model_->inputs(), "input");
  if (tensor) model_->check_input(index, tensor);
  inputs_[index] = tensor;
  parts_[index].clear();
}

void Runner::bind_output(size_t index, const Tensor& tensor) {
  const Claim claim(*this);
  check_index(index, model_->outputs(), "output");
  // A view of memory that the user has unbound must not stay within reach.
  if (outputs_[index]) results_.clear();
  outputs_[index] = tensor;
}

void Runner::bind_batch(size_t index, std::vector<Tensor> parts) {
  const Claim claim(*this);
  check_index(index, model_->inputs(), "input");
  require(!parts.empty(), "a batch needs at least one part");
  const Place place = parts[0].place;
  std::vector<const TensorType*> types;
  for (const Tensor& part : parts) {
    require(part.place == place, "the parts of a batch are on both ", place, " and ", part.place);
    types.push_back(&part);
  }
  const Device& device = model_->device();
  require(place.is_host() || place == device.place(), "the batch is on ", place, ", but the model is on ",
          device.place());
  const TensorType type = ops::Concat{0}.infer(InputTypes(types))[0];
  model_->check_input(index, type);
  Tensor& whole = inputs_[index];
  if (parts_[index].empty() || TensorType(whole) != type || whole.place != place) {
    const auto allocator = place == device.place() ? model_->options().allocator : device.pinned_allocator();
    whole = allocate_tensor(*allocator, type, place);
  }
  parts_[index] = std::move(parts);
}

void Runner::check_bindings() const {
  const auto check = [](const std::vector<Tensor>& tensors, const std::vector<Port>& ports, std::string_view role) {
    for (size_t i = 0; i < ports.size(); ++i)
      require(is_bound(tensors[i]), role, " \"", ports[i].name, "\" is not bound");
  };
  check(inputs_, model_->inputs(), "input");
  if (std::ranges::any_of(outputs_, is_bound)) check(outputs_, model_->outputs(), "output");
}

void Runner::gather() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    int64_t start = 0;
    for (const Tensor& part : parts_[i]) {
      copy_tensor(part, view_of(inputs_[i], ops::Slice{0, start, part.shape[0]}), context_->stream().native());
      start += part.shape[0];
    }
  }
}

void Runner::execute(const Context::Launcher& launcher) {
  results_.clear();
  check_bindings();
  Stream& stream = context_->stream();
  if (!stream_ && (std::ranges::any_of(inputs_, is_on_gpu) || std::ranges::any_of(outputs_, is_on_gpu))) {
    order_streams(model_->device().place(), nullptr, stream.native());
  }
  std::vector<Tensor> results;
  if (std::ranges::any_of(outputs_, is_bound)) results = outputs_;
  try {
    gather();
    const std::lock_guard lock(arena_->turn);
    arena_->hand_to(stream);
    context_->run(inputs_, results, launcher);
  } catch (...) {
    if (!stream_) stream.synchronize();  // What was queued uses the bound tensors.
    throw;
  }
  if (!stream_) stream.synchronize();
  results_ = std::move(results);
}

void Runner::run() {
  const Claim claim(*this);
  execute(nullptr);
}

void Runner::profile(StepVisitor visit) {
  const Claim claim(*this);
  execute(profiler(std::move(visit), model_->backend()));
}

void Runner::dump(StepVisitor visit) {
  const Claim claim(*this);
  execute(dumper(std::move(visit), model_->device().place()));
}

Tensor Runner::output(size_t index) {
  const Claim claim(*this);
  check_index(index, model_->outputs(), "output");
  require(!results_.empty(), "the context has no outputs: run it first");
  return results_[index];
}

void Runner::start(std::function<void(const std::exception_ptr& failure)> completion) {
  Claim claim(*this);
  check_bindings();
  worker_.post([this, completion = std::move(completion)] {
    std::exception_ptr failure;
    try {
      execute(nullptr);
      context_->stream().synchronize();
    } catch (...) {
      failure = std::current_exception();
      results_.clear();
    }
    failure_ = failure;
    busy_ = false;
    completion(failure);
  });
  claim.pass_on();
}

void Runner::wait() {
  while (!worker_.drain_within(kPollInterval)) poll_interrupt();
  const Claim claim(*this);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  context_->stream().synchronize();
}

}  // namespace convlite
