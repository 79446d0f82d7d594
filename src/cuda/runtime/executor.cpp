#include "cuda/runtime/executor.hpp"

#include <algorithm>

#include "core/interrupt.hpp"
#include "cuda/capture.hpp"
#include "cuda/runtime/launch.hpp"
#include "cuda/runtime/memory.hpp"

namespace convlite::cuda {
namespace {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

Owned<cudaGraph_t> capture(const std::function<void(cudaStream_t)>& enqueue) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  const Owned<cudaStream_t> owned(stream, cudaStreamDestroy);
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "capture a stream");
  cudaGraph_t graph = nullptr;
  try {
    enqueue(stream);
  } catch (...) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), "capture a stream");
  return {graph, cudaGraphDestroy};
}

/// A chain of kernel nodes. As a stream it records launches: a step's first run adds nodes, and later ones update them.
class Chain final : public KernelStream {
 public:
  Chain(const Bindings& bindings, int step_count, bool overlap) : overlap_(overlap) {
    cudaGraph_t graph = nullptr;
    check(cudaGraphCreate(&graph, 0), "create a graph");
    graph_.reset(graph);
    for (int step = 0; step < step_count; ++step) {
      first_node_.push_back(nodes_.size());
      bindings.run_step(step, *this);
    }
    cudaGraphExec_t instance = nullptr;
    check(cudaGraphInstantiate(&instance, graph), "instantiate a graph");
    instance_.reset(instance);
  }

  /// Launches already queued keep the addresses that they had.
  void update(const Bindings& bindings, int step) {
    next_node_ = first_node_[step];
    bindings.run_step(step, *this);
  }

  void launch_on(cudaStream_t stream) const { check(cudaGraphLaunch(instance_.get(), stream), "launch a graph"); }

  void submit(const KernelCall& call) override {
    void* argument = const_cast<void*>(call.parameters);
    const cudaKernelNodeParams parameters{const_cast<void*>(call.function),  call.shape.grid, call.shape.block,
                                          unsigned(call.shape.shared_bytes), &argument,       nullptr};
    if (instance_) {
      check(cudaGraphExecKernelNodeSetParams(instance_.get(), nodes_.at(next_node_++), &parameters), "update a graph");
      return;
    }
    cudaGraphNode_t node = nullptr;
    check(cudaGraphAddKernelNode(&node, graph_.get(), nullptr, 0, &parameters), "add a kernel to a graph");
    if (call.shape.cluster > 1) {
      cudaLaunchAttributeValue value{};
      value.clusterDim = {unsigned(call.shape.cluster), 1, 1};
      check(cudaGraphKernelNodeSetAttribute(node, cudaLaunchAttributeClusterDimension, &value), "form a cluster");
    }
    append(node, true);
  }

  void submit_foreign(const std::function<void(cudaStream_t)>& enqueue) override {
    const Owned<cudaGraph_t> child = capture(enqueue);
    if (instance_) {
      check(cudaGraphExecChildGraphNodeSetParams(instance_.get(), nodes_.at(next_node_++), child.get()),
            "update a graph");
      return;
    }
    cudaGraphNode_t node = nullptr;
    check(cudaGraphAddChildGraphNode(&node, graph_.get(), nullptr, 0, child.get()), "extend a graph");
    append(node, false);
  }

  void copy(const void* /*from*/, void* /*to*/, size_t /*bytes*/) override { refuse(); }
  void synchronize() override { refuse(); }
  void precede(void* /*other*/) override { refuse(); }
  void* native() const override { refuse(); }

 private:
  [[noreturn]] static void refuse() { fail(ErrorCode::Internal, "a step of a CUDA graph may only launch kernels"); }

  void append(cudaGraphNode_t node, bool is_kernel) {
    const cudaGraphEdgeData programmatic{
        cudaGraphKernelNodePortProgrammatic, 0, cudaGraphDependencyTypeProgrammatic, {}};
    const bool overlaps = overlap_ && is_kernel && ends_in_kernel_;
    if (!nodes_.empty()) {
      check(cudaGraphAddDependencies(graph_.get(), &nodes_.back(), &node, overlaps ? &programmatic : nullptr, 1),
            "order a graph");
    }
    nodes_.push_back(node);
    ends_in_kernel_ = is_kernel;
  }

  bool overlap_;
  bool ends_in_kernel_ = false;
  Owned<cudaGraph_t> graph_{nullptr, cudaGraphDestroy};
  Owned<cudaGraphExec_t> instance_{nullptr, cudaGraphExecDestroy};
  std::vector<cudaGraphNode_t> nodes_;
  std::vector<size_t> first_node_;
  size_t next_node_ = 0;
};

Owned<cudaEvent_t> record_event(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "create an event");
  Owned<cudaEvent_t> owned(event, cudaEventDestroy);
  check(cudaEventRecord(event, stream), "record an event");
  return owned;
}

/// The median time of a replay among others, in microseconds. It is known to take `least` of those.
double time_replays(const Chain& chain, cudaStream_t stream, double least) {
  constexpr int kSamples = 5;
  constexpr double kLongSample = 200;
  const int replays = least < kLongSample ? 4 : 1;
  std::vector<Owned<cudaEvent_t>> events;
  for (int sample = 0; sample <= kSamples; ++sample) {
    for (int replay = 0; replay < replays; ++replay) chain.launch_on(stream);
    events.push_back(record_event(stream));
  }
  check(cudaStreamSynchronize(stream), "finish its work");
  std::vector<float> milliseconds(kSamples);
  for (int i = 0; i < kSamples; ++i) {
    check(cudaEventElapsedTime(&milliseconds[i], events[i].get(), events[i + 1].get()), "read a timer");
  }
  std::ranges::sort(milliseconds);
  return 1e3 * milliseconds[kSamples / 2] / replays;
}

class GraphExecutor final : public Executor {
 public:
  GraphExecutor(const Program& program, const Card& card, bool overlap)
      : bindings_(program), step_count_(int(program.steps.size())), card_(card), overlap_(overlap) {}
  GraphExecutor(const GraphExecutor&) = delete;
  GraphExecutor& operator=(const GraphExecutor&) = delete;
  ~GraphExecutor() override {
    release_on(card_.index, [chain = chain_.release()] { delete chain; });
  }

  void run(Stream& stream, void* arena, std::span<void* const> externals) override {
    const CardScope scope(card_.index);
    auto* const native = static_cast<cudaStream_t>(stream.native());
    // A failure below must not leave a graph with some of the old addresses.
    std::unique_ptr<Chain> chain = std::move(chain_);
    const std::vector<int>& changed = bindings_.bind(arena, externals);
    // A graph cannot be launched into the caller's own capture.
    if (step_count_ <= kMostDirectSteps || is_capturing(card_.index, native)) {
      for (int step = 0; step < step_count_; ++step) bindings_.run_step(step, stream);
      return;
    }
    if (chain) {
      for (const int step : changed) chain->update(bindings_, step);
    } else {
      chain = std::make_unique<Chain>(bindings_, step_count_, overlap_);
    }
    chain->launch_on(native);
    chain_ = std::move(chain);
  }

  /// Kernels overlap, so a step's time is what it adds to the chain of those before it.
  std::vector<double> profile(Stream& stream, void* arena, std::span<void* const> externals) override {
    run(stream, arena, externals);
    const CardScope scope(card_.index);
    std::vector<double> microseconds;
    double before = 0;
    for (int count = 1; count <= step_count_; ++count) {
      poll_interrupt();
      const double total = std::max(
          before, time_replays(Chain(bindings_, count, overlap_), static_cast<cudaStream_t>(stream.native()), before));
      microseconds.push_back(total - before);
      before = total;
    }
    return microseconds;
  }

 private:
  /// Launching so few kernels costs the host less than pointing a graph at new addresses.
  static constexpr int kMostDirectSteps = 2;

  Bindings bindings_;
  int step_count_;
  const Card& card_;
  bool overlap_;
  std::unique_ptr<Chain> chain_;
};

}  // namespace

std::unique_ptr<Executor> make_graph_executor(const Program& program, const Card& card, bool overlap) {
  return std::make_unique<GraphExecutor>(program, card, overlap);
}

}  // namespace convlite::cuda
