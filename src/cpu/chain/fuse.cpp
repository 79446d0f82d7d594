#include "cpu/chain/chain.hpp"
#include "cpu/conv/algorithms.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/formula.hpp"
#include "graph/layout.hpp"
#include "graph/rewrite.hpp"
#include "ops/spatial.hpp"

namespace convlite::cpu {
namespace {

/// Whether an operator can work on any band of rows by itself, and each band reads some row.
bool works_in_bands(const Problem& problem) {
  const auto is_usual = [](const ops::WindowAxis& axis) {
    return std::min(axis.pad_begin, axis.pad_end) >= 0 && std::max(axis.pad_begin, axis.pad_end) < axis.span();
  };
  const Operand& out = problem.output();
  if (out.shape.rank() != 4 || out.shape.count() == 0 || !(is_f32(out) || out.dtype == DType::U8)) return false;
  if (const std::optional<ops::Conv> conv = conv_of(problem.op)) {
    const auto is_fixed = [&](int index) { return !problem.input(index) || problem.input(index).constant; };
    return conv->kind == ops::Conv::Kind::Plain && is_usual(conv->window.y) && is_fixed(ops::kWeight) &&
           is_fixed(ops::kBias) && is_fixed(ops::kScale);
  }
  if (const auto* pool = problem.op.as<ops::Pool>()) {
    return is_usual(pool->window.y) && !(pool->ceil && pool->kind == ops::Pool::Kind::AverageWithPadding);
  }
  // A first layer reads a few planes of bytes more quickly than they could be written with their channels last.
  if (problem.op.as<ops::Quantise>() != nullptr || problem.op.as<ops::Lookup>() != nullptr)
    return out.shape[1] >= kManyChannels;
  const bool is_arithmetic = problem.op.as<ops::Unary>() != nullptr || problem.op.as<ops::Binary>() != nullptr ||
                             problem.op.as<Formula>() != nullptr;
  return is_f32(out) && (is_arithmetic || problem.op.as<ops::Dequantise>() != nullptr);
}

std::optional<Link> link_for(const Graph& graph, const Node& node, const Machine& machine,
                             std::span<const Kernel> kernels) {
  Problem problem = problem_of(graph, node);
  if (!works_in_bands(problem)) return std::nullopt;
  const Kernel& kernel = *std::ranges::find_if(kernels, [&](const Kernel& each) { return each.accepts(problem); });
  if (kernel.name == kReferenceKernel.name || kernel.name == kTapwiseKernel.name) return std::nullopt;
  const Algorithm algorithm =
      kernel.name == kConvolutionKernel.name ? algorithms_by_cost(problem, machine)[0] : Algorithm{};
  if (algorithm.transforms_late) return std::nullopt;
  return Link{std::move(problem), &kernel, -1, algorithm};
}

/// The floats that would take as much room.
double floats_in(const Operand& operand) {
  return double(byte_size(operand.dtype, operand.shape.count())) / sizeof(float);
}

/// Estimates, in cycles.
class Costs {
 public:
  explicit Costs(const Machine& machine) : machine_(machine), threads_(machine.team.size()) {}

  /// For threads to meet after a step, and for its result to reach the next through a far cache or memory.
  double handover(const Link& link) const {
    constexpr double kMeeting = 4000;
    const double floats = floats_in(link.problem.output()) / double(threads_);
    const auto past = [&](double room) { return std::max(floats - room, 0.0); };
    const double spilled = past(level2_floats() / 3) + 2 * past(4 * level2_floats());
    return (threads_ > 1 ? kMeeting : 0) + 2 * spilled * kCyclesToFetchFloat;
  }

  /// The busiest thread's time.
  double of(const Chain& chain) const {
    constexpr double kCall = 600;
    if (chain.links.size() == 1) return alone(chain.links[0]);
    const int64_t batch = chain.links[0].result()[0];
    const int64_t bands = chain.band_count(machine_);
    const int64_t own_bands = ceil_div(batch * bands, threads_);
    // It has some whole pictures, and a stretch of another whose edges its neighbours compute too.
    const int64_t pictures = own_bands / bands;
    const std::vector<Range> made = chain.rows_to_make(inner_stretch(chain, bands, own_bands % bands));
    double cycles = 0;
    double all_weights = 0;
    for (size_t i = 0; i < made.size(); ++i) {
      const Link& link = chain.links[i];
      cycles += work(link) / double(batch) * (double(pictures) + double(made[i].size()) / double(link.result()[2]));
      cycles += kCall * double(own_bands);
      all_weights += weights(link);
    }
    return cycles + fetching(all_weights, double(own_bands));
  }

 private:
  double level2_floats() const { return double(machine_.level2_bytes) / sizeof(float); }

  /// The rows of `count` bands that have others on as many sides as can be.
  static Range inner_stretch(const Chain& chain, int64_t bands, int64_t count) {
    if (count == 0) return {};
    const int64_t first = 2 * count < bands ? count : bands - count;
    return {chain.band(bands, first).begin, chain.band(bands, first + count - 1).end};
  }

  /// Weights that do not stay in cache are fetched for each pass over them.
  double fetching(double floats, double passes) const {
    return floats * kCyclesToFetchFloat * (floats > level2_floats() / 3 ? std::max(passes, 1.0) : 1);
  }

  double alone(const Link& link) const {
    constexpr double kPixelsInBlock = 512;
    const auto threads = double(threads_);
    const auto outputs = double(link.result().count());
    const double by_rows = fetching(weights(link), outputs / double(link.result()[1]) / threads / kPixelsInBlock);
    const double by_columns =
        fetching(weights(link) / threads + floats_in(link.problem.input(0)) + floats_in(link.problem.output()), 1);
    return work(link) / threads + std::min(by_rows, by_columns);
  }

  double work(const Link& link) const {
    if (link.kernel->name == kConvolutionKernel.name) return link.algorithm.cycles;
    const auto size = double(link.rows_of(0).size);
    if (is_integer_conv(link.problem)) return double(link.result().count()) / machine_.simd.lanes * (3 + size / 2);
    return floats_in(link.problem.output()) / machine_.simd.lanes * (3 + size * size / 2);
  }

  static double weights(const Link& link) {
    if (is_integer_conv(link.problem)) return floats_in(link.problem.input(ops::kWeight));
    if (link.problem.op.as<ops::Conv>() == nullptr) return 0;
    const Winograd* transforms = link.algorithm.winograd;
    const double growth = transforms != nullptr
                              ? double(transforms->side) / double(link.rows_of(0).size) * double(link.algorithm.cell)
                              : 1;
    return double(link.problem.input(ops::kWeight).shape.count()) * growth * growth;
  }

  const Machine& machine_;
  int64_t threads_;
};

}  // namespace

Graph fuse_chains(const Graph& graph, const Machine& machine, std::span<const Kernel> kernels) {
  const Costs costs(machine);
  const auto as_chain = [&](const Graph& owner, const Node& node) -> Chain {
    if (const auto* chain = node.op.as<Chain>()) return *chain;
    std::optional<Link> link = link_for(owner, node, machine, kernels);
    return link ? Chain{{std::move(*link)}} : Chain{};
  };
  return Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const Chain own = as_chain(graph, node);
    for (size_t i = 0; i < inputs.size() && !own.links.empty(); ++i) {
      const Node* producer =
          inputs[i] && graph.use_count(node.inputs[i]) == 1 ? rewriter.target.producer(inputs[i]) : nullptr;
      if (producer == nullptr) continue;
      Chain chain = as_chain(rewriter.target, *producer);
      if (chain.links.empty() || chain.links.size() == Chain::kMostLinks) continue;
      const double apart = costs.of(chain) + costs.handover(chain.links.back()) + costs.of(own);
      chain.links.push_back(own.links[0]);
      chain.links.back().chained_input = int(i);
      if (costs.of(chain) >= apart) continue;
      Values all = producer->inputs;
      for (size_t j = 0; j < inputs.size(); ++j) all.push_back(j == i ? Value{} : inputs[j]);
      rewriter.target.set_label(producer->label);
      return {rewriter.target.add(chain, all)};
    }
    return {};
  });
}

}  // namespace convlite::cpu
