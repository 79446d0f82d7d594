#include "cpu/kernels/formula.hpp"

#include "cpu/kernels.hpp"
#include "cpu/kernels/blocks.hpp"
#include "graph/layout.hpp"
#include "graph/rewrite.hpp"

namespace convlite::cpu {
namespace {

/// Without stages if the node cannot be part of one.
Formula as_formula(const Graph& graph, const Node& node) {
  if (const auto* formula = node.op.as<Formula>()) return *formula;
  if (node.op.as<ops::Unary>() == nullptr && node.op.as<ops::Binary>() == nullptr) return {};
  const Problem problem = problem_of(graph, node);
  return kUnaryKernel.accepts(problem) || kBinaryKernel.accepts(problem) ? Formula{{{node.op}}} : Formula{};
}

/// Only the last stage writes the output, which may be one of the inputs.
void compute(const Formula& formula, const Routines& simd, const BlockLoop::Blocks& blocks, Extent extent) {
  Staged first;
  Staged running;
  Staged other;
  Source value = first.read(simd, blocks[1], extent);
  const Block* next = &blocks[2];
  for (const Formula::Stage& stage : formula.stages) {
    const Sink out = &stage == &formula.stages.back() ? running.open(blocks[0], extent) : running.buffer(extent);
    if (const auto* unary = stage.op.as<ops::Unary>()) {
      simd.unary(unary->function, value, out, extent);
    } else {
      const std::array operands{value, other.read(simd, *next++, extent)};
      simd.binary(stage.op.as<ops::Binary>()->kind, operands[stage.chained_input], operands[1 - stage.chained_input],
                  out, extent);
    }
    value = out;
  }
  running.flush(simd, blocks[0], extent);
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kStageCycles = 4;
  const Formula formula = *problem.op.as<Formula>();
  return launch_blocks(problem, workshop, kStageCycles * std::ssize(formula.stages),
                       [formula](const Routines& simd, const BlockLoop::Blocks& blocks, Extent extent) {
                         compute(formula, simd, blocks, extent);
                       });
}

}  // namespace

void Formula::reference(const Tensors& in, const Tensors& out) const {
  Tensor value = in[0];
  int next = 1;
  for (const Stage& stage : stages) {
    std::vector<Tensor> operands{value};
    if (stage.op.as<ops::Binary>() != nullptr) operands.insert(operands.end() - stage.chained_input, in[next++]);
    value = evaluate(stage.op, operands)[0];
  }
  copy_elements(value, out[0]);
}

std::string Formula::describe() const {
  std::string description;
  for (const Stage& stage : stages) description += text(stage.op, stage.chained_input, ";");
  return description;
}

Graph fuse_elementwise(const Graph& graph) {
  constexpr size_t kMostStages = 16;
  return Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const bool is_stage = !as_formula(graph, node).stages.empty();
    for (size_t i = 0; is_stage && i < inputs.size(); ++i) {
      const Node* producer = graph.use_count(node.inputs[i]) == 1 ? rewriter.target.producer(inputs[i]) : nullptr;
      if (producer == nullptr) continue;
      Formula formula = as_formula(rewriter.target, *producer);
      Values all = producer->inputs;
      if (inputs.size() == 2) all.push_back(inputs[1 - i]);
      if (formula.stages.empty() || formula.stages.size() == kMostStages || all.size() >= BlockLoop::kMaxOperands)
        continue;
      formula.stages.push_back({node.op, int(i)});
      return {rewriter.target.add(formula, all)};
    }
    return {};
  });
}

const Kernel kFormulaKernel{"formula", [](const Problem& problem) { return problem.op.as<Formula>() != nullptr; },
                            nullptr, prepare};

}  // namespace convlite::cpu
