#include "graph/layout.hpp"

#include <bit>
#include <numeric>
#include <utility>

#include "core/axes.hpp"
#include "ops/elementwise.hpp"
#include "ops/views.hpp"

namespace convlite {
namespace {

constexpr int kDeepestConcat = 32;

bool is_specific(const Format& format) {
  return format.order == Format::RowMajor || format.order == Format::ChannelsLast;
}

Format format_of(const Step& step, int index) {
  return step.kernel->format != nullptr ? step.kernel->format(step.problem, index) : Format{};
}

Shape strides_for(const TensorType& type, const Format& format) {
  const Shape& shape = type.shape;
  if (format.order != Format::ChannelsLast || shape.rank() != 4) return row_major_strides(shape);
  const int64_t pitch = round_up(shape[1], std::max(1, format.alignment * 8 / bit_width(type.dtype)));
  return {shape[2] * shape[3] * pitch, 1, shape[3] * pitch, pitch};
}

/// Dense strides with the axes in the order that `model` has them.
Shape strides_like(const Shape& shape, const Layout& model) {
  Shape order = axes_from(0, shape.rank());
  const auto key = [&](int64_t axis) { return std::pair(-std::abs(model.strides[axis]), axis); };
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return key(a) < key(b); });
  return row_major_strides(shape.permuted(order)).permuted(inverse_order(order));
}

Operand viewed(Operand operand, const Shape& shape, const View& view) {
  const int64_t bytes = view.offset * bit_width(operand.dtype) / 8;
  operand.shape = shape;
  operand.strides = view.strides;
  operand.offset += bytes;
  operand.alignment = int(std::gcd<int64_t>(operand.alignment, bytes));
  return operand;
}

bool same_memory(const Operand& a, const Operand& b) {
  return a.buffer == b.buffer && a.offset == b.offset && lie_alike(a, b);
}

Operand unplaced(const Graph& graph, Value value) {
  if (!value) return {};
  const Tensor* constant = graph.constant(value);
  return constant != nullptr ? Operand{*constant, true, *constant}
                             : Operand{Layout::row_major(graph.type(value)), true};
}

class LayoutPass {
 public:
  LayoutPass(const Graph& graph, const KernelChoice& choose)
      : graph_(graph), choose_(choose), values_(graph.value_count()) {}

  Program run(std::span<const External> inputs, std::span<const External> outputs) {
    for (size_t i = 0; i < inputs.size(); ++i) info(graph_.inputs()[i]).operand = add_external(inputs[i]);
    std::vector<Operand> results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      info(graph_.outputs()[i]).result = results.emplace_back(add_external(outputs[i]));
    }
    std::vector<std::optional<Step>> steps = look_ahead();
    for (size_t i = 0; i < steps.size(); ++i) {
      const Node& node = graph_.nodes()[i];
      label_ = node.label;
      if (node.op.is_view()) {
        place_view(node);
      } else if (node.op.as<ops::Concat>() != nullptr) {
        place_concat(node);
      } else {
        place_step(node, std::move(steps[i]));
      }
    }
    for (size_t i = 0; i < results.size(); ++i) copy(operand_of(graph_.outputs()[i]), results[i]);
    return std::move(program_);
  }

 private:
  struct Info {
    Operand operand;               // Once it is placed.
    std::vector<Operand> copies;   // In other formats.
    Format wanted;                 // By its first consumer that cares.
    Operand result;                // The caller's memory, if it is a graph output.
    const Node* concat = nullptr;  // Its first consumer of that kind, and where it starts there.
    int64_t concat_start = 0;
    int concat_depth = 0;  // Of concatenations around it, which `place` recurses through.
  };

  Info& info(Value value) { return values_[value.id]; }

  Operand add_buffer(const Layout& layout, Buffer buffer) {
    program_.buffers.push_back(std::move(buffer));
    return {layout, true, {}, int(program_.buffers.size()) - 1};
  }

  Operand add_external(const External& external) {
    Operand operand = add_buffer(external, {Buffer::Kind::External, 0, int64_t(program_.buffers.size())});
    operand.alignment = external.alignment;
    return operand;
  }

  Operand add_temporary(const TensorType& type, const Shape& strides) {
    const Layout layout{type, strides};
    return add_buffer(layout, {Buffer::Kind::Arena, layout.extent().end});
  }

  Operand add_constant(const Tensor& tensor) {
    Operand operand = add_buffer(tensor, {.kind = Buffer::Kind::Constant, .constant = tensor});
    operand.constant = tensor;
    return operand;
  }

  const Operand& operand_of(Value value) {
    if (!info(value).operand) info(value).operand = add_constant(*graph_.constant(value));
    return info(value).operand;
  }

  /// Chooses the kernels, last first, and tells each value what its consumers want of it.
  std::vector<std::optional<Step>> look_ahead() {
    std::vector<std::optional<Step>> steps(graph_.nodes().size());
    for (size_t index = steps.size(); index-- > 0;) {
      const Node& node = graph_.nodes()[index];
      const auto* concat = node.op.as<ops::Concat>();
      if (!node.op.is_view() && concat == nullptr) steps[index] = choose_step(node);
      const bool keeps_axes = !node.op.is_view() || node.op.as<ops::Slice>() != nullptr;
      if (node.op.is_view()) pass_result_back(node);
      int64_t start = 0;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!node.inputs[i]) continue;
        Info& input = info(node.inputs[i]);
        const Shape& shape = graph_.shape(node.inputs[i]);
        const Format own = steps[index] ? format_of(*steps[index], int(i)) : Format{};
        const bool follows_output = keeps_axes && shape.rank() == graph_.shape(node.outputs[0]).rank();
        const Format wanted = is_specific(own) || !follows_output ? own : info(node.outputs[0]).wanted;
        if (is_specific(wanted)) input.wanted = wanted;
        if (concat != nullptr) {
          input.concat_depth = (info(node.outputs[0]).concat_depth + 1) % kDeepestConcat;
          input.concat = input.concat_depth > 0 ? &node : nullptr;
          input.concat_start = std::exchange(start, start + shape[concat->axis]);
        }
      }
    }
    return steps;
  }

  /// Lets a value that is only transposed or reshaped into a graph output be written straight to the caller's memory.
  void pass_result_back(const Node& node) {
    const Operand& result = info(node.outputs[0]).result;
    if (!result || graph_.use_count(node.inputs[0]) != 1) return;
    const Shape& shape = graph_.shape(node.inputs[0]);
    const std::optional<Shape> strides = ops::strides_before(node.op, shape, result);
    if (strides) info(node.inputs[0]).result = viewed(result, shape, {*strides});
  }

  /// None if the node's outputs are all empty.
  std::optional<Step> choose_step(const Node& node) const {
    Problem problem = problem_of(graph_, node);
    if (std::ranges::all_of(problem.outputs, [](const Operand& out) { return out.shape.count() == 0; }))
      return std::nullopt;
    try {
      const Kernel& kernel = choose_(problem);
      return Step{std::move(problem), &kernel, node.label};
    } catch (const Error& error) {
      throw error.within(text(node.op.name(), " \"", node.label, "\""));
    }
  }

  void copy(const Operand& from, const Operand& to) {
    if (to.shape.count() == 0 || same_memory(from, to)) return;
    Problem problem{ops::Copy{to.dtype}, {from}, {to}};
    const Kernel& kernel = choose_(problem);
    program_.steps.push_back({std::move(problem), &kernel, label_});
  }

  /// A kernel may read a pixel's channels up to a multiple of its alignment. Only the arena is sure to reach that far.
  bool is_cut_short(const Operand& operand, const Format& format) const {
    return format.order == Format::ChannelsLast && program_.buffers[operand.buffer].kind != Buffer::Kind::Arena &&
           byte_size(operand.dtype, operand.shape[1]) % std::min(format.alignment, kVectorAlignment) != 0;
  }

  /// `value` in `format`.
  Operand read(Value value, const Format& format) {
    const Tensor* constant = graph_.constant(value);
    if (!value || (constant != nullptr && format.order == Format::Packed)) return unplaced(graph_, value);
    const Operand& operand = operand_of(value);
    if (!format.required || (satisfies(operand, format) && !is_cut_short(operand, format))) return operand;
    for (const Operand& other : info(value).copies) {
      if (satisfies(other, format)) return other;
    }
    const Layout layout{operand, strides_for(operand, format)};
    if (constant != nullptr) return info(value).copies.emplace_back(add_constant(rearranged(*constant, layout)));
    copy(operand, info(value).copies.emplace_back(add_temporary(layout, layout.strides)));
    return info(value).copies.back();
  }

  Tensor rearranged(const Tensor& constant, const Layout& layout) const {
    return graph_.constants().derive(text("strides", layout.strides), {constant}, [&]() -> std::vector<Tensor> {
      const std::shared_ptr<void> memory = host_allocator()->allocate(round_up(layout.extent().end, kVectorAlignment));
      const Tensor result{layout, memory.get(), memory};
      copy_elements(constant, result);
      return {result};
    })[0];
  }

  static Operand part_of(const Operand& whole, const Node& concat, int64_t start, const Shape& shape) {
    const int axis = concat.op.as<ops::Concat>()->axis;
    return viewed(whole, shape, *ops::Slice{axis, start, shape[axis]}.view(whole));
  }

  /// Memory for a value whose producer writes `format`, and which is otherwise laid out like `model`.
  Operand place(Value value, const Format& format, const Operand* model) {
    Info& own = info(value);
    if (own.operand) return own.operand;
    const TensorType& type = graph_.type(value);
    const auto suits = [&](const Operand& home) { return !format.required || satisfies(home, format); };
    if (own.result && suits(own.result)) return own.operand = own.result;
    if (own.concat != nullptr && bit_width(type.dtype) >= 8) {
      const Operand whole = place(own.concat->outputs[0], {format.order, format.alignment, false}, model);
      const Operand part = part_of(whole, *own.concat, own.concat_start, type.shape);
      if (suits(part)) return own.operand = part;
    }
    Format chosen = is_specific(format) && (format.required || !is_specific(own.wanted)) ? format : own.wanted;
    if (chosen.order == own.wanted.order) chosen.alignment = std::max(chosen.alignment, own.wanted.alignment);
    const bool follows_model = !is_specific(chosen) && model != nullptr;
    return own.operand =
               add_temporary(type, follows_model ? strides_like(type.shape, *model) : strides_for(type, chosen));
  }

  /// The first of `operands` whose axis order an output of `rank` axes can follow.
  static const Operand* model_among(const std::vector<Operand>& operands, int rank) {
    for (const Operand& operand : operands) {
      bool usable = operand && !operand.constant && operand.shape.rank() == rank;
      for (int axis = 0; usable && axis < rank; ++axis) usable = operand.shape[axis] == 1 || operand.strides[axis] != 0;
      if (usable) return &operand;
    }
    return nullptr;
  }

  void place_step(const Node& node, std::optional<Step> step) {
    if (!step) {
      for (const Value output : node.outputs) place(output, {}, nullptr);
      return;
    }
    Problem placed{node.op, {}, {}};
    for (size_t i = 0; i < node.inputs.size(); ++i)
      placed.inputs.push_back(read(node.inputs[i], format_of(*step, int(i))));
    for (const Value output : node.outputs) {
      const Operand* model = model_among(placed.inputs, graph_.shape(output).rank());
      placed.outputs.push_back(place(output, format_of(*step, Kernel::kOutput), model));
    }
    step->problem = std::move(placed);
    program_.steps.push_back(std::move(*step));
  }

  void place_concat(const Node& node) {
    std::vector<Operand> parts;
    for (const Value input : node.inputs) parts.push_back(operand_of(input));
    const Operand whole = place(node.outputs[0], {}, model_among(parts, parts[0].shape.rank()));
    int64_t start = 0;
    for (const Operand& part : parts) {
      copy(part, part_of(whole, node, start, part.shape));
      start += part.shape[node.op.as<ops::Concat>()->axis];
    }
  }

  void place_view(const Node& node) {
    const Operand source = operand_of(node.inputs[0]);
    const Value output = node.outputs[0];
    if (const std::optional<View> view = node.op.view(source)) {
      info(output).operand = viewed(source, graph_.shape(output), *view);
      return;
    }
    // A reshape that has to move data. Moving it straight to where the consumer wants it saves a second copy.
    Operand target = place(output, {}, nullptr);
    std::optional<Shape> strides = reshaped_strides(target.shape, target.strides, source.shape);
    if (!strides) {
      target = info(output).operand = add_temporary(target, row_major_strides(target.shape));
      strides = row_major_strides(source.shape);
    }
    copy(source, viewed(target, source.shape, {*strides}));
  }

  const Graph& graph_;
  const KernelChoice& choose_;
  std::vector<Info> values_;
  Program program_;
  std::string label_;
};

}  // namespace

External External::of(const Tensor& tensor) {
  return {tensor, 1 << std::countr_zero(reinterpret_cast<uintptr_t>(tensor.data) | kVectorAlignment)};
}

Problem problem_of(const Graph& graph, const Node& node) {
  Problem problem{node.op, {}, {}};
  for (const Value input : node.inputs) problem.inputs.push_back(unplaced(graph, input));
  for (const Value output : node.outputs) problem.outputs.push_back(unplaced(graph, output));
  return problem;
}

Program assign_layouts(const Graph& graph, std::span<const External> inputs, std::span<const External> outputs,
                       const KernelChoice& choose_kernel) {
  return LayoutPass(graph, choose_kernel).run(inputs, outputs);
}

}  // namespace convlite
