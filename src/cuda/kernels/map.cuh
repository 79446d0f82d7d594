// The element-wise driver: it owns strides, vectors and tails, and leaves the arithmetic to a function of lanes.
#pragma once

#include <utility>

#include "cuda/kernels/lanes.cuh"
#include "cuda/ptx/chain.cuh"

namespace convlite::cuda {

/// A problem's output, and then its inputs.
template <int kOperands>
struct MapOperands {
  explicit MapOperands(const Problem& problem) {
    for (int k = 0; k < kOperands; ++k) {
      operands[k] = k == 0 ? &problem.output() : &problem.input(k - 1);
      nest.strides[k] = operands[k]->strides;
    }
    nest.shape = problem.output().shape;
    nest = nest.simplified();
  }

  /// The axis along which input 0 is dense, if the output is dense along another.
  std::optional<int> transposed_axis() const {
    const Shape& strides = nest.strides[1];
    const auto axis = int(std::find(strides.begin(), strides.end(), 1) - strides.begin());
    return axis < strides.rank() - 1 && std::abs(strides.back()) > 1 ? std::optional(axis) : std::nullopt;
  }

  std::array<const Operand*, kOperands> operands;
  Nest<kOperands> nest;
};

template <class Function, class Out, class... In>
struct Map {
  static constexpr int kOperands = 1 + sizeof...(In);
  static constexpr int kLanes = 16 / std::max({sizeof(Out), sizeof(In)...});

  template <bool kWhole, size_t... kInput>
  __device__ void run(std::index_sequence<kInput...>) const {
    const int64_t number = thread_number();
    const auto position = chunks.loop.at(number);
    const int count = kWhole ? kLanes : chunks.count_at(position);
    ptx::await_previous_kernel();
    if (number >= chunks.loop.count) return;
    const Lanes<Out, kLanes> result = function(read<kWhole>(
        chunks.access[kInput + 1], static_cast<const In*>(inputs[kInput]) + position.offsets[kInput + 1], count)...);
    chunks.access[0].template store<kWhole>(output + position.offsets[0], count, result);
  }

  template <bool kWhole, class T>
  __device__ static Lanes<T, kLanes> read(const Access& access, const T* from, int count) {
    return access.stride == 0 ? Lanes<T, kLanes>::filled(*from) : access.load<kLanes, kWhole>(from, count);
  }

  Out* output;
  const void* inputs[kOperands - 1];
  Function function;
  Chunks<kOperands> chunks;
};

template <class Parameters, bool kWhole>
__global__ void __launch_bounds__(kBlockSize) map_kernel(const __grid_constant__ Parameters map) {
  ptx::release_next_kernel();
  map.template run<kWhole>(std::make_index_sequence<Parameters::kOperands - 1>{});
}

/// `function` takes one `Lanes` for each input, and returns the output's. If it has `bind`, that is given each call.
template <class Out, class... In, class Function>
Launch prepare_map(const Problem& problem, Function function) {
  using Parameters = Map<Function, Out, In...>;
  MapOperands<Parameters::kOperands> map(problem);
  // A thread that takes all of a pixel's few channels makes both sides of a transposition coalesce.
  const std::optional<int> axis = map.transposed_axis();
  if (axis && map.nest.shape[*axis] <= 2 * Parameters::kLanes && map.nest.shape[*axis] < map.nest.shape.back()) {
    map.nest = map.nest.with_innermost(*axis);
  }
  const Parameters prepared{nullptr, {}, function, {map.nest, map.operands, Parameters::kLanes}};
  bool whole = prepared.chunks.is_whole(0);
  for (int k = 1; k < Parameters::kOperands; ++k)
    whole = whole && (prepared.chunks.is_whole(k) || prepared.chunks.access[k].stride == 0);
  const auto kernel = whole ? map_kernel<Parameters, true> : map_kernel<Parameters, false>;
  const auto run = [=](const Call& call) {
    Parameters parameters = prepared;
    parameters.output = call.output<Out>();
    std::copy_n(call.inputs, sizeof...(In), parameters.inputs);
    if constexpr (requires { parameters.function.bind(call); }) parameters.function.bind(call);
    launch(call.stream, kernel, thread_for_each(parameters.chunks.loop.count), parameters);
  };
  return {run, 0, whole ? "vectors" : "scalars"};
}

/// Calls `visit` with a zero of the unsigned type that is as wide as `dtype`.
template <class Visit>
auto visit_bits(DType dtype, Visit visit) {
  const int bits = bit_width(dtype);
  return bits == 8    ? visit(uint8_t{})
         : bits == 16 ? visit(uint16_t{})
         : bits == 32 ? visit(uint32_t{})
                      : visit(uint64_t{});
}

}  // namespace convlite::cuda
