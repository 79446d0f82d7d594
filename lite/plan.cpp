#include "lite/plan.hpp"

#include <chrono>

#include "core/interrupt.hpp"
#include "core/memory_limit.hpp"
#include "cuda/backend.hpp"
#include "lite/arena.hpp"
#include "lite/custom_kernel.hpp"
#include "lite/in_place.hpp"

namespace convlite {
namespace {

const Kernel& choose_kernel(const Backend& backend, const Tuning& tuning, const Problem& problem) {
  if (kCustomKernel.accepts(problem)) return kCustomKernel;
  for (const Kernel& kernel : backend.kernels()) {
    if (kernel.name == tuning.kernel && kernel.accepts(problem)) return kernel;
  }
  for (const Kernel& kernel : backend.kernels()) {
    if (kernel.accepts(problem)) return kernel;
  }
  fail(ErrorCode::Unsupported, "there is no kernel for ", TensorType(problem.input(0)), " on ",
       backend.device()->place());
}

/// Before any pass or kernel spends time on a graph that could never run.
void check_operands_fit_host(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.op.is_view()) continue;
    try {
      for (const Values* values : {&node.inputs, &node.outputs}) {
        for (const Value value : *values) {
          if (value) check_fits_host(graph.type(value));
        }
      }
    } catch (const Error& error) {
      throw error.within(text(node.op.name(), " \"", node.label, "\""));
    }
  }
}

std::vector<External> output_layouts(const Network& network, const Plan& plan) {
  std::vector<External> outputs = plan.rest ? std::vector<External>{} : plan.signature.outputs;
  for (size_t i = 0; i < plan.output_types.size(); ++i) {
    const TensorType& type = plan.output_types[i];
    if (i == outputs.size()) {
      outputs.push_back({Layout::row_major(type)});
      continue;
    }
    require(TensorType(outputs[i]) == type, "the tensor given for output \"", network.outputs[i].name, "\" is ",
            TensorType(outputs[i]), ", but the result is ", type);
  }
  return outputs;
}

/// A tensor for each input whose value the signature holds, and an absent one for the others.
std::vector<Tensor> known_inputs(const Signature& signature) {
  std::vector<Tensor> known(signature.inputs.size());
  size_t position = 0;
  for (size_t i = 0; signature.remainder && i < known.size(); ++i) {
    if (!signature.remainder->sources[i].is_needed) continue;
    known[i] = Tensor::empty(signature.inputs[i]);
    position += signature.needed_values.copy(known[i].as<char>(), known[i].extent().end, position);
  }
  return known;
}

void prepare_steps(Plan& plan, const Backend& backend, const Options& options, Originals* originals) {
  const std::unique_ptr<Stream> stream = backend.device()->open_stream(std::nullopt);
  const std::shared_ptr<Allocator> allocator = cuda::tightly_packed(options.allocator);
  Workshop workshop{*allocator, *stream, plan.constants, {}, backend.device()->place(), backend};
  for (Buffer& buffer : plan.program.buffers) {
    if (buffer.constant) buffer.constant = workshop.upload(buffer.constant);
  }
  for (Step& step : plan.program.steps) {
    poll_interrupt();
    workshop.choose = [&](size_t count) {
      return options.tuning.variant ? options.tuning.variant(step.kernel->name, step.problem, count) : 0;
    };
    step.launch = step.kernel->prepare(step.problem, workshop);
    ++workshop.prepared;
    if (originals != nullptr) originals->release(plan.program, step, plan.constants);
  }
  stream->synchronize();
}

void log_plan(const Plan& plan, std::chrono::steady_clock::duration time, const Options& options) {
  std::string inputs;
  for (const TensorType& input : plan.signature.inputs) inputs += text(inputs.empty() ? "" : ", ", input);
  const Program& program = plan.program;
  options.log(LogLevel::Info, text("planned (", inputs, ") in ", time / std::chrono::milliseconds(1), " ms: ",
                                   program.steps.size(), " steps, and an arena of ", program.arena_bytes, " bytes"));
  for (const Step& step : program.steps) {
    options.log(LogLevel::Debug,
                text(step.label, ": ", step.problem.op.name(), " to ", TensorType(step.problem.output()), " by ",
                     step.kernel->name, " ", step.launch.detail));
  }
}

}  // namespace

std::shared_ptr<const Plan> make_plan(const Network& network, const Signature& signature, const Backend& backend,
                                      const Options& options, std::shared_ptr<ConstantCache> cache,
                                      Originals* originals) {
  const auto start = std::chrono::steady_clock::now();
  auto plan = std::make_shared<Plan>(Plan{signature, {}, Constants(std::move(cache)), {}});
  const Types input_types(signature.inputs.begin(), signature.inputs.end());
  const Segment segment = trace_segment(signature.remainder ? signature.remainder->network : network, input_types,
                                        known_inputs(signature), plan->constants);
  plan->rest = segment.rest;
  if (backend.device()->place().is_host()) check_operands_fit_host(segment.graph);
  const Graph graph = backend.optimise(segment.graph, options.precision);
  for (const Value output : graph.outputs()) plan->output_types.push_back(graph.type(output));
  plan->program = assign_layouts(
      graph, signature.inputs, output_layouts(network, *plan),
      [&](const Problem& problem) -> const Kernel& { return choose_kernel(backend, options.tuning, problem); });
  prepare_steps(*plan, backend, options, plan->rest ? nullptr : originals);
  write_in_place(plan->program, [&](const Step& step) { return backend.overwritable_input(step); });
  lay_out_arena(plan->program);
  if (options.log) log_plan(*plan, std::chrono::steady_clock::now() - start, options);
  return plan;
}

}  // namespace convlite
