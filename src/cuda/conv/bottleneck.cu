// Chooses and prepares launches of the bottleneck kernel.
#include "cuda/conv/bottleneck_kernel.cuh"
#include "cuda/conv/bottleneck_op.hpp"
#include "cuda/conv/hopper_launch.cuh"
#include "cuda/conv/kernels.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

using Part = BottleneckParameters::Part;
using BottleneckKernel = void (*)(BottleneckParameters);

constexpr int kHopperSharedBytes = 227 << 10;
constexpr int kMostStages = 16;
constexpr int kFewestPixels = 6000;
constexpr int kShortWork = 160 << 10;  // Multiplies a pixel.

BottleneckKernel kernel_for(int middle, int narrow) {
  if (middle == 64) return narrow == 64 ? bottleneck_conv<64, 64> : narrow == 128 ? bottleneck_conv<64, 128> : nullptr;
  if (middle != 128) return nullptr;
  return narrow == 128 ? bottleneck_conv<128, 128> : narrow == 256 ? bottleneck_conv<128, 256> : nullptr;
}

/// The four convolutions, each as a problem of its own.
struct Parts {
  explicit Parts(const Problem& whole) : op(*whole.op.as<Bottleneck>()) {
    const auto add = [&](Part part, const ops::IntegerConv& conv, const Operand& input, int first,
                         const Operand& residual = {}) {
      Problem problem{conv, {input, whole.input(first), whole.input(first + 1), whole.input(first + 2), residual}, {}};
      std::vector<const TensorType*> types;
      for (const Operand& operand : problem.inputs) types.push_back(operand ? &operand : nullptr);
      problem.outputs.push_back({Layout::row_major(conv.infer(InputTypes(types))[0]), true});
      return problems[part].emplace(problem).output();
    };
    const Operand& shortcut = whole.input(Bottleneck::kShortcut);
    const Operand head = add(Part::kHead, op.head, whole.input(ops::kInput), Bottleneck::kHead);
    const Operand residual =
        op.projection ? add(Part::kProjection, *op.projection, shortcut, Bottleneck::kProjection) : shortcut;
    const Operand expanded = add(Part::kExpansion, op.expansion, head, Bottleneck::kExpansion, residual);
    middle = int(head.shape[1]);
    wide = int(expanded.shape[1]);
    narrow =
        op.reduction ? int(add(Part::kReduction, *op.reduction, expanded, Bottleneck::kReduction).shape[1]) : middle;
    projected = op.projection ? int(shortcut.shape[1]) : 0;
  }

  int coefficient_bytes() const {
    return (middle + wide * (op.projection ? 2 : 1) + narrow) * kBandCoefficientBytes / kBandChannels;
  }
  int warp_slots() const { return op.projection ? 1 + ceil_div(projected, kSlotChannels) : 2; }
  int tail_stage_bytes() const { return kPieceChannels * std::max(middle, narrow); }
  /// Of one tile.
  int tail_stages() const { return wide / kPieceChannels * (projected / middle + (op.reduction ? 2 : 1)); }
  int tail_bytes() const { return wide * (projected + middle + (op.reduction ? narrow : 0)); }

  const Bottleneck& op;
  std::optional<Problem> problems[Part::kParts];
  int middle;
  int wide;
  int narrow;     // The same as `middle` without a reduction.
  int projected;  // The projection's input channels.
};

struct Variant {
  int shared_bytes(const Parts& parts) const {
    return head.shared_bytes() + tail_stages * parts.tail_stage_bytes() + parts.coefficient_bytes() +
           4 * head.warpgroups * parts.warp_slots() * WideSlot::kBytes;
  }

  HopperSchedule head;
  int tail_stages = 2;
  double microseconds = 0;
};

/// Gives what shared memory is left to whichever ring holds the fewest bytes.
bool lay_out_rings(Variant& v, const Parts& parts, const ConvShape& shape) {
  HopperSchedule& s = v.head;
  const int turns = ceil_div(s.tiles, s.clusters);
  s.pixel_stages = std::min(2, s.main_blocks);
  s.weight_stages = s.weights_stay ? shape.depth() : 2;
  if (v.shared_bytes(parts) > kHopperSharedBytes) return false;
  struct Growth {
    int& stages;
    int bytes;
    int most;
  };
  const Growth rings[] = {{s.pixel_stages, s.pixel_stage_bytes, s.main_blocks * std::min(turns, 2)},
                          {s.weight_stages, s.weight_stage_bytes, s.weights_stay ? 0 : shape.depth()},
                          {v.tail_stages, parts.tail_stage_bytes(), parts.tail_stages()}};
  for (;;) {
    const Growth* least = nullptr;
    for (const Growth& ring : rings) {
      const bool grows =
          ring.stages < std::min(ring.most, kMostStages) && v.shared_bytes(parts) + ring.bytes <= kHopperSharedBytes;
      if (grows && (least == nullptr || ring.stages * ring.bytes < least->stages * least->bytes)) least = &ring;
    }
    if (least == nullptr) return true;
    ++least->stages;
  }
}

/// A warpgroup's steps follow one another, and only other warpgroups fill the time between them.
double estimate(const Variant& v, const Parts& parts, const ConvShape& shape) {
  const HopperSchedule& s = v.head;
  const double products = double(parts.middle) * shape.channels * shape.taps() + parts.tail_bytes();
  const double alone = products * 9.2e-6 + parts.tail_stages() * 0.1 + parts.wide * 0.003;
  const double bytes = (s.weights_stay ? 0 : shape.depth() * s.weight_stage_bytes) + parts.tail_bytes() +
                       s.main_blocks * s.pixel_stage_bytes;
  const double shallowness = 1.0 / v.tail_stages + (s.weights_stay ? 0 : 1.0 / s.weight_stages) +
                             (s.main_blocks > 1 ? 1.0 / (s.pixel_stages * s.taps_per_block) : 0);
  return ceil_div(s.tiles, s.clusters) * (alone * (0.6 + 0.4 * s.warpgroups) + bytes * 2e-6 + shallowness);
}

std::vector<Variant> ranked_variants(const Parts& parts, const ConvShape& shape, int multiprocessors) {
  std::vector<Variant> variants;
  for (int warpgroups = BottleneckRegisters(parts.middle, parts.narrow).warpgroups; warpgroups > 0; --warpgroups) {
    for (const Sharing sharing : {Sharing::None, Sharing::Row, Sharing::Window}) {
      for (const bool weights_stay : {false, true}) {
        Variant v{{.columns = parts.middle,
                   .warpgroups = warpgroups,
                   .sharing = sharing,
                   .pixel_bytes = fewest_pixel_bytes(shape)}};
        if (!lay_out_tiles(v.head, shape)) continue;
        v.head.clusters = std::min(v.head.tiles, multiprocessors);
        v.head.weights_stay = weights_stay;
        if (!lay_out_rings(v, parts, shape)) continue;
        v.microseconds = estimate(v, parts, shape);
        variants.push_back(v);
      }
    }
  }
  std::ranges::stable_sort(variants, {}, &Variant::microseconds);
  return variants;
}

bool accepts(const Problem& problem) {
  if (problem.op.as<Bottleneck>() == nullptr) return false;
  const Parts parts(problem);
  const auto suits = [](const std::optional<Problem>& part) {
    if (!part) return true;
    const std::optional<ConvShape> shape = ConvShape::of(*part);
    return shape && shape->has_usual_integers && shape->groups == 1 && part->output().dtype == DType::U8 &&
           Requantisation(*shape->integer, true).is_linear &&
           (shape->integer->input_zero == 0 || !shape->reaches_padding());
  };
  if (!std::ranges::all_of(parts.problems, suits) || kernel_for(parts.middle, parts.narrow) == nullptr ||
      parts.wide % kSlotChannels != 0 || parts.projected % parts.middle != 0 ||
      problem.input(Bottleneck::kShortcut).dtype != DType::U8)
    return false;
  for (const Part part : {Part::kHead, Part::kProjection, Part::kReduction}) {
    if (parts.problems[part] && parts.problems[part]->op.as<ops::IntegerConv>()->before_residual) return false;
  }
  const ConvShape head = *ConvShape::of(*parts.problems[Part::kHead]);
  // One thread block does all of a tile's work in turn, which few tiles only repay if it is short.
  const bool pays =
      head.pixels() >= kFewestPixels || parts.middle * head.channels * head.taps() + parts.tail_bytes() <= kShortWork;
  return pays && suits_hopper(head) && !ranked_variants(parts, head, 1).empty();
}

/// Writes `filters` filters by 64 channels, in the 64-byte swizzle. Returns the end.
int8_t* pack_block(int8_t* target, const Tensor& weight, int first_filter, int filters, int first_channel) {
  for (int row = 0; row < filters; ++row, target += kPieceChannels) {
    const int8_t* source = weight.as<int8_t>() + (first_filter + filter_in_column(row)) * weight.strides[0] +
                           first_channel * weight.strides[1];
    for (int byte = 0; byte < kPieceChannels; ++byte) {
      // A thread holds eight adjacent channels, where the instruction expects four and another four 16 further on.
      const int channel = (byte & 35) + (byte & 12) * 2 + (byte & 16) / 4;
      target[byte ^ row / 2 % 4 * 16] = source[channel * weight.strides[1]];
    }
  }
  return target;
}

/// In the order in which the tail multiplies them.
Tensor tail_filters(const Parts& parts, Workshop& workshop) {
  std::vector<Tensor> weights;
  for (const std::optional<Problem>& part : parts.problems)
    weights.push_back(part ? part->input(ops::kWeight).constant : Tensor{});
  const auto pack = [&] {
    const Tensor packed = Tensor::empty({DType::I8, {parts.tail_bytes()}});
    auto* target = packed.as<int8_t>();
    for (int first = 0; first < parts.wide; first += kPieceChannels) {
      for (const Part part : {Part::kProjection, Part::kExpansion}) {
        for (int channel = 0; weights[part] && channel < weights[part].shape[1]; channel += kPieceChannels)
          target = pack_block(target, weights[part], first, kPieceChannels, channel);
      }
      if (weights[Part::kReduction]) target = pack_block(target, weights[Part::kReduction], 0, parts.narrow, first);
    }
    return std::vector{packed};
  };
  return workshop.upload(workshop.constants.derive("tail filters", weights, pack)[0]);
}

BottleneckParameters describe(const Problem& problem, const Parts& parts, const Variant& v, Workshop& workshop) {
  const Operand& shortcut = problem.input(Bottleneck::kShortcut);
  BottleneckParameters p{
      .tail_ring = {(v.head.pixel_stages + v.head.weight_stages) * kBarrierPairBytes, v.head.shared_bytes(),
                    v.tail_stages, parts.tail_stage_bytes()},
      .tail_filters = tail_filters(parts, workshop).as<char>(),
      .shortcut_pitch = shortcut.pixel_pitch(),
      .wide_pitch = problem.output().pixel_pitch(),
      .narrow_pitch = parts.op.reduction ? problem.output(1).pixel_pitch() : 0,
      .shortcut_channels = parts.projected,
      .shortcut_stride = parts.op.projection ? int(parts.op.projection->window.x.stride) : 1,
      .shortcut_height = int(shortcut.shape[2]),
      .shortcut_width = int(shortcut.shape[3]),
      .kept_stride = Divisor(parts.op.kept_stride),
      .kept_height = int(problem.output().shape[2]),
      .kept_width = int(problem.output().shape[3]),
      .slots = v.head.shared_bytes() + v.tail_stages * parts.tail_stage_bytes(),
      .warp_slots = parts.warp_slots(),
  };
  int lines = p.slots + 4 * v.head.warpgroups * p.warp_slots * WideSlot::kBytes;
  for (int index = 0; index < Part::kParts; ++index) {
    const std::optional<Problem>& part = parts.problems[index];
    if (!part) continue;
    const Requantisation requantisation(*part->op.as<ops::IntegerConv>(), true);
    p.parts[index] = {requantisation, Coefficients(*part, requantisation, true, workshop).lines, lines,
                      int(part->output().shape[1])};
    lines += p.parts[index].filters * kBandCoefficientBytes / kBandChannels;
  }
  return p;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const Parts parts(problem);
  const ConvShape shape = *ConvShape::of(*parts.problems[Part::kHead]);
  const std::vector<Variant> variants = ranked_variants(parts, shape, card(workshop.place.index).multiprocessors);
  const Variant& v = variants[workshop.choose(variants.size())];
  const HopperLaunch head(*parts.problems[Part::kHead], shape, v.head, workshop);
  const auto fixed = std::make_shared<BottleneckParameters>(describe(problem, parts, v, workshop));
  const BottleneckKernel kernel = kernel_for(parts.middle, parts.narrow);
  allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
  const LaunchShape size{unsigned(v.head.clusters), unsigned(128 * (v.head.warpgroups + 1)), v.shared_bytes(parts)};
  const auto run = [=, reduces = parts.op.reduction.has_value()](const Call& call) {
    BottleneckParameters p = *fixed;
    p.head = head.bound(call);
    p.shortcut = call.input<uint8_t>(Bottleneck::kShortcut);
    p.wide = call.output<uint8_t>();
    p.narrow = reduces ? call.output<uint8_t>(1) : nullptr;
    launch(call.stream, kernel, size, p);
  };
  return {run, 0, text(to_string(v.head), " tail ", v.tail_stages)};
}

Format format(const Problem& /*problem*/, int index) {
  const bool is_image = index == ops::kInput || index == Bottleneck::kShortcut || index == Kernel::kOutput;
  return is_image ? Format{Format::ChannelsLast, kVectorAlignment} : Format{Format::Packed};
}

}  // namespace

const Kernel kBottleneckConv{"conv_bottleneck", accepts, format, prepare};

}  // namespace convlite::cuda
