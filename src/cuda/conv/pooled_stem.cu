// Chooses and prepares launches of Hopper's kernel for a first convolution with its pool.
#include "cuda/conv/filters.hpp"
#include "cuda/conv/fused_ops.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/pooled_stem_kernel.cuh"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

using PooledStemKernel = void (*)(PooledStemParameters);

CellLayout layout_of(const ConvShape& shape) {
  return {shape.element_bytes(), std::max(shape.conv.window.y.size, shape.conv.window.x.size) <= 3 ? 3 : 7};
}

template <class T>
PooledStemKernel kernel_for(int size) {
  return size == 3 ? pooled_stem<T, 3> : pooled_stem<T, 7>;
}

/// Whether the greatest sum gives the greatest result.
bool keeps_order(const Problem& problem, const ConvShape& shape) {
  if (shape.integer) {
    const std::vector<double> scales = problem.input(ops::kScale).constant.reals();
    return Requantisation(*shape.integer, true).is_linear && !shape.integer->before_residual &&
           std::ranges::all_of(scales, [](double scale) { return scale >= 0; });
  }
  using Kind = ops::Function::Kind;
  const ops::Function& function = shape.conv.epilogue.activation;
  return function.is_identity() || function.kind == Kind::Relu || function.kind == Kind::Clip ||
         (function.kind == Kind::LeakyRelu && function.alpha > 0);
}

bool accepts(const Problem& problem) {
  if (!pool_of(problem.op) || !kStemConv.accepts(problem) || problem.input(ops::kInput).dtype != DType::F32)
    return false;
  const ConvShape shape = *ConvShape::of(problem);
  const auto suits = [](const ops::WindowAxis& conv, const ops::WindowAxis& pool) {
    return conv.stride == 2 && conv.dilation == 1 && conv.size <= 7 && pool.size == 3 && pool.pad_begin >= 0 &&
           pool.pad_begin <= 1;
  };
  const ops::Window pool = pool_of(problem.op)->window;
  return shape.channels == kColours && shape.filters * shape.element_bytes() % kVectorAlignment == 0 &&
         suits(shape.conv.window.y, pool.y) && suits(shape.conv.window.x, pool.x) && pool.y.pad_end <= 1 &&
         pool.x.pad_end <= 1 && shape.has_constant_coefficients && keeps_order(problem, shape);
}

/// As `PooledStemParameters::weights`, with a float layer's scale folded in.
Tensor arrange_weights(const Problem& problem, const ConvShape& shape) {
  const CellLayout layout = layout_of(shape);
  const Tensor& weight = problem.input(ops::kWeight).constant;
  const Tensor& scale = problem.input(ops::kScale).constant;
  const Shape arrangement{ceil_div(shape.filters, kPooledStemFilters), layout.steps(), kPooledStemThreads, 4,
                          4 / layout.element_bytes};
  Tensor packed = Tensor::empty({shape.integer ? DType::I8 : shape.dtype, arrangement});
  for_each_index(arrangement, [&](const Shape& at) {
    const int64_t word = at[3];
    const int64_t in_cell = at[2] % 4 * arrangement[4] + at[4];
    const int64_t pixel = in_cell / kStemChannels;
    const Shape source{at[0] * kPooledStemFilters + at[2] / 4 * 2 + word % 2, in_cell % kStemChannels,
                       at[1] / layout.steps_across() * layout.cell_height() + pixel / 2,
                       at[1] % layout.steps_across() * 4 + word / 2 * 2 + pixel % 2};
    const bool exists = std::ranges::equal(source, weight.shape, std::less());
    packed.set_real(at,
                    !exists ? 0 : weight.real(source) * (scale && !shape.integer ? scale.real(source.sub(0, 1)) : 1));
  });
  return packed;
}

/// A float layer's biases as `Coefficients::lines`, with scales of one.
Tensor arrange_biases(const Tensor& bias, int filters) {
  Tensor lines = Tensor::empty({DType::F32, {round_up(filters, kPooledStemFilters) / 8, 2, 8}});
  for_each_index(lines.shape, [&](const Shape& at) {
    const int64_t filter = at[0] * 8 + at[2];
    lines.set_real(at, at[1] == 0 ? 1 : bias && filter < filters ? bias.real(Shape{filter}) : 0);
  });
  return lines;
}

/// Rows a tile. Tall tiles repeat the least, and short ones share the work out evenly.
std::vector<int> ranked_heights(const Problem& problem, const CellLayout& layout, const Card& card) {
  const Shape& out = problem.output().shape;
  std::vector<int> heights;
  for (int rows = 1; rows <= out[2]; ++rows) {
    if (ceil_div(out[2], ceil_div(out[2], rows)) == rows) heights.push_back(rows);
  }
  std::ranges::stable_sort(heights, {}, [&](int rows) {
    const int64_t tiles =
        out[0] * ceil_div(out[1], kPooledStemFilters) * ceil_div(out[2], rows) * ceil_div(out[3], kStripOutputs);
    const int64_t in_turn = ceil_div<int64_t>(tiles, card.multiprocessors * layout.residents());
    return (ceil_div<int64_t>(tiles, card.multiprocessors) + 2 * in_turn) * (2 * rows + 3);
  });
  return heights;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const CellLayout layout = layout_of(shape);
  const Card& gpu = card(workshop.place.index);
  const Operand& input = problem.input(ops::kInput);
  const auto stride = [&](int axis) { return byte_size(DType::F32, 1) * input.strides[axis]; };
  const std::vector<int> heights = ranked_heights(problem, layout, gpu);
  const int rows = heights[workshop.choose(heights.size())];
  const Shape& out = problem.output().shape;
  const ops::Window pool = pool_of(problem.op)->window;
  const Tensor& bias = problem.input(ops::kBias).constant;
  const std::vector<Tensor> tables = workshop.constants.derive(
      text("cell filters", shape.dtype),
      {problem.input(ops::kWeight).constant, problem.input(ops::kScale).constant, bias},
      [&] { return std::vector{arrange_weights(problem, shape), arrange_biases(bias, shape.filters)}; });
  const Requantisation requantisation = shape.integer ? Requantisation(*shape.integer, true) : Requantisation();
  const PixelGrid tiles{Divisor(ceil_div(out[3], kStripOutputs)), Divisor(ceil_div(out[2], rows))};
  PooledStemParameters fixed{
      .tiles = tiles,
      .rows = {shape.conv.window.y, shape.height},
      .columns = {shape.conv.window.x, shape.width},
      .pool_rows = {pool.y, shape.out_height},
      .pool_columns = {pool.x, shape.out_width},
      .input_grid = shape.integer ? ByteGrid(*problem.op.as<IntegerStem>()->input) : ByteGrid(),
      .requantisation = requantisation,
      .activation = shape.conv.epilogue.activation,
      .image_stride = stride(0),
      .row_stride = stride(2),
      .column_stride = stride(3),
      .weights = workshop.upload(tables[0]).as<uint4>(),
      .lines = shape.integer ? Coefficients(problem, requantisation, false, workshop).lines
                             : workshop.upload(tables[1]).as<float>(),
      .output_pitch = problem.output().pixel_pitch(),
      .out_height = int(out[2]),
      .out_width = int(out[3]),
      .filters = shape.filters,
      .tile_rows = rows,
      .tile_count = shape.images * tiles.height.value * tiles.width.value,
  };
  for (int pixel = 0; pixel < 4; ++pixel) {
    for (int c = 0; c < kColours; ++c)
      fixed.batch_offsets[pixel][c] = c * stride(1) + pixel / 2 * stride(2) + pixel % 2 * stride(3);
  }
  const PooledStemKernel kernel = shape.integer               ? kernel_for<uint8_t>(layout.size)
                                  : shape.dtype == DType::F16 ? kernel_for<f16>(layout.size)
                                                              : kernel_for<bf16>(layout.size);
  allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
  const int columns = ceil_div(shape.filters, kPooledStemFilters);
  const int blocks = std::min(fixed.tile_count, ceil_div(gpu.multiprocessors * layout.residents(), columns));
  const LaunchShape size{{unsigned(blocks), unsigned(columns)}, kPooledStemThreads, layout.shared_bytes()};
  const auto run = [=](const Call& call) {
    PooledStemParameters p = fixed;
    p.input = call.input<char>(ops::kInput);
    p.output = call.output<char>();
    launch(call.stream, kernel, size, p);
  };
  return {run, 0, text(rows, " rows")};
}

Format format(const Problem& problem, int index) { return kStemConv.format(problem, index); }

}  // namespace

const Kernel kPooledStemConv{"conv_pooled_stem", accepts, format, prepare};

}  // namespace convlite::cuda
