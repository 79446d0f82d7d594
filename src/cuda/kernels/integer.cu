// Between floats and 8-bit integers, and functions of those.
#include "ops/integer.hpp"

#include "cuda/kernels/map.cuh"
#include "cuda/kernels/table.hpp"

namespace convlite::cuda {
namespace {

struct Quantiser {
  explicit Quantiser(const ops::Quantisation& grid)
      : scale(grid.scale),
        zero_point(grid.zero_point),
        lowest(grid.lowest() - zero_point),
        highest(grid.highest() - zero_point) {}

  template <class T, int kCount>
  __device__ Lanes<uint8_t, kCount> operator()(const Lanes<T, kCount>& input) const {
    const auto x = input.template as<float>();
    return Lanes<uint8_t, kCount>::of(
        [&](int i) { return min(max(__float2int_rn(x[i] / scale), lowest), highest) + zero_point; });
  }

  float scale;
  int zero_point;
  int lowest;  ///< Both less the zero point.
  int highest;
};

template <class T>
struct Dequantiser {
  explicit Dequantiser(const ops::Quantisation& grid)
      : scale(grid.scale), zero_point(grid.in(DType::U8).zero_point), sign(-grid.lowest()) {}

  template <int kCount>
  __device__ Lanes<T, kCount> operator()(const Lanes<uint8_t, kCount>& x) const {
    return Lanes<float, kCount>::of([&](int i) { return float((x[i] ^ sign) - zero_point) * scale; }).template as<T>();
  }

  float scale;
  int zero_point;
  int sign;  ///< Flipping this bit counts a signed byte from zero.
};

struct LookUp {
  void bind(const Call& call) { table = call.input<uint8_t>(ops::Lookup::kTable); }

  __device__ Lanes<uint8_t> operator()(const Lanes<uint8_t>& x) const {
    return x.of([&](int i) { return table[x[i]]; });
  }

  const uint8_t* table = nullptr;
};

}  // namespace

const Kernel kQuantiseKernel{
    .name = "quantise",
    .accepts =
        [](const Problem& problem) { return is_a<ops::Quantise>(problem) && is_kernel_float(problem.input(0).dtype); },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          const Quantiser quantiser(problem.op.as<ops::Quantise>()->to);
          return visit_float(problem.input(0).dtype,
                             [&]<class T>(T) { return prepare_map<uint8_t, T>(problem, quantiser); });
        },
};

const Kernel kDequantiseKernel{
    .name = "dequantise",
    .accepts = is_float_kind_of<ops::Dequantise>,
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          const ops::Quantisation& grid = problem.op.as<ops::Dequantise>()->from;
          return visit_float(problem.output().dtype,
                             [&]<class T>(T) { return prepare_map<T, uint8_t>(problem, Dequantiser<T>(grid)); });
        },
};

const Kernel kLookupKernel{
    .name = "lookup",
    .accepts = is_a<ops::Lookup>,
    .format = [](const Problem&,
                 int index) { return Format{index == ops::Lookup::kTable ? Format::RowMajor : Format::Any}; },
    .prepare = [](const Problem& problem, Workshop&) { return prepare_map<uint8_t, uint8_t>(problem, LookUp{}); },
};

}  // namespace convlite::cuda
