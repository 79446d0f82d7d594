// Sampling at coordinates that are data. Coordinates are worked out in float64, which keeps their ties and fractions.
#include "ops/regions.hpp"

#include "cuda/kernels/pixels.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"

namespace convlite::cuda {
namespace {

using ops::GridSample;
using ops::RoiAlign;

template <class T, class Operator>
struct Sampling {
  Operator op;
  Picture<T> input;
  Picture<T> output;
  const float* coordinates;
  const int64_t* pictures;
  int64_t picture_count;
  PixelThreads grid;

  __device__ auto read(const Pixel& pixel, int y, int x) const {
    return input.channels.template load<kVectorLanes<T>>(input.at(pixel, y, x), pixel.lanes).template as<float>();
  }
};

struct Tap {
  int position;  ///< Negative if there is no such tap.
  float weight;
};

/// The taps of a grid point along one axis.
class GridAxis {
 public:
  __device__ GridAxis(const GridSample& op, float coordinate, int size)
      : op_(op),
        last_(size - 1),
        x_(op.align_corners ? (coordinate + 1.0) * 0.5 * last_ : (coordinate + 1.0) * 0.5 * size - 0.5) {}

  __device__ int count() const {
    if (!isfinite(x_)) return 0;
    return op_.mode == GridSample::Mode::Nearest ? 1 : op_.mode == GridSample::Mode::Linear ? 2 : 4;
  }

  __device__ Tap tap(int number) const {
    if (op_.mode == GridSample::Mode::Nearest) return {position_of(rint(folded(x_))), 1};
    const bool linear = op_.mode == GridSample::Mode::Linear;
    const int step = linear ? number : number - 1;
    const auto d = float(fabs(x_ - floor(x_) - step));
    const float cubic = d <= 1 ? (1.25F * d - 2.25F) * d * d + 1 : -0.75F * (d - 1) * (d - 2) * (d - 2);
    return {position_of(folded(floor(x_) + step)), linear ? 1 - d : cubic};
  }

 private:
  __device__ int position_of(double x) const { return x >= 0 && x <= last_ ? int(x) : -1; }

  __device__ double folded(double x) const {
    if (op_.padding == GridSample::Padding::Zeros) return x;
    const double margin = op_.align_corners ? 0 : 0.5;
    const double period = 2 * (last_ + 2 * margin);
    if (op_.padding == GridSample::Padding::Reflection && period > 0) x = fabs(remainder(x + margin, period)) - margin;
    return fmin(fmax(x, 0.0), double(last_));
  }

  const GridSample& op_;
  int last_;
  double x_;
};

template <class T>
__global__ void __launch_bounds__(kBlockSize) sample_kernel(const __grid_constant__ Sampling<T, GridSample> p) {
  const Pixel pixel = p.grid.at(thread_number());
  ptx::join_chain();
  if (pixel.lanes == 0) return;
  const float* point =
      p.coordinates + 2 * ((int64_t(pixel.image) * p.output.height + pixel.y) * p.output.width + pixel.x);
  const GridAxis columns(p.op, point[0], p.input.width);
  const GridAxis rows(p.op, point[1], p.input.height);
  Lanes<float, kVectorLanes<T>> sum{};
#pragma unroll 1
  for (int row = 0; row < rows.count(); ++row) {
    const Tap y = rows.tap(row);
#pragma unroll 1
    for (int column = 0; column < columns.count(); ++column) {
      const Tap x = columns.tap(column);
      if (y.position >= 0 && x.position >= 0) sum.add(p.read(pixel, y.position, x.position), y.weight * x.weight);
    }
  }
  p.output.store(pixel, sum.template as<T>());
}

/// The samples of one bin of a box along one axis. Each has two taps.
class BinAxis {
 public:
  __device__ BinAxis(const RoiAlign& op, double low, double high, int bin, int bins, int size) : size_(size) {
    const double length = (high - low) * op.scale;
    const double bin_size = (op.half_pixel ? length : fmax(length, 1.0)) / bins;
    const float adaptive = fminf(fmaxf(ceilf(float(bin_size)), 0), RoiAlign::kMostSamples);
    count = !isfinite(length) ? 0 : op.samples > 0 ? int(op.samples) : int(adaptive);
    step_ = bin_size / count;
    start_ = low * op.scale - (op.half_pixel ? 0.5 : 0) + bin * bin_size;
  }

  __device__ void taps(int sample, Tap (&pair)[2]) const {
    const double x = start_ + (sample + 0.5) * step_;
    const float inside = x >= -1 && x <= size_ ? 1 : 0;
    const double clamped = fmin(fmax(x, 0.0), size_ - 1.0);
    const auto fraction = float(clamped - floor(clamped));
    pair[0] = {int(clamped), inside * (1 - fraction)};
    pair[1] = {min(int(clamped) + 1, size_ - 1), inside * fraction};
  }

  int count;

 private:
  int size_;
  double start_;
  double step_;
};

template <class T>
__global__ void __launch_bounds__(kBlockSize) sample_kernel(const __grid_constant__ Sampling<T, RoiAlign> p) {
  const Pixel pixel = p.grid.at(thread_number());
  ptx::join_chain();
  if (pixel.lanes == 0) return;
  const float* box = p.coordinates + 4 * int64_t(pixel.image);
  const BinAxis columns(p.op, box[0], box[2], pixel.x, p.output.width, p.input.width);
  const BinAxis rows(p.op, box[1], box[3], pixel.y, p.output.height, p.input.height);
  Pixel source = pixel;
  const int64_t picture = p.pictures[pixel.image];
  source.image = int(picture);
  const int samples = picture >= 0 && picture < p.picture_count ? rows.count * columns.count : 0;
  auto total = Lanes<float, kVectorLanes<T>>::filled(p.op.maximum && samples > 0 ? -INFINITY : 0);
#pragma unroll 1
  for (int sample = 0; sample < samples; ++sample) {
    Tap ys[2];
    Tap xs[2];
    rows.taps(sample / columns.count, ys);
    columns.taps(sample % columns.count, xs);
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const float weight = ys[corner / 2].weight * xs[corner % 2].weight;
      const auto values = p.read(source, ys[corner / 2].position, xs[corner % 2].position);
#pragma unroll
      for (int i = 0; i < kVectorLanes<T>; ++i) {
        total.values[i] = p.op.maximum ? fmaxf(total.values[i], weight * values.values[i])
                                       : total.values[i] + weight * values.values[i];
      }
    }
  }
  const float scale = p.op.maximum || samples == 0 ? 1 : 1 / float(samples);
#pragma unroll
  for (float& each : total.values) each *= scale;
  p.output.store(pixel, total.template as<T>());
}

template <class T, class Operator>
Launch prepare_sampling(const Problem& problem) {
  const Operand& x = problem.input(0);
  const Sampling<T, Operator> prepared{*problem.op.as<Operator>(),
                                       Picture<T>(x),
                                       Picture<T>(problem.output()),
                                       nullptr,
                                       nullptr,
                                       x.shape[0],
                                       {problem.output().shape, x, kVectorLanes<T>}};
  return {[prepared](const Call& call) {
    Sampling<T, Operator> parameters = prepared;
    parameters.input.data = static_cast<T*>(call.inputs[0]);
    parameters.output.data = call.output<T>();
    parameters.coordinates = call.input<float>(1);
    parameters.pictures = call.input<int64_t>(RoiAlign::kPictures);
    launch<Sampling<T, Operator>>(call.stream, sample_kernel<T>, thread_for_each(prepared.grid.count()), parameters);
  }};
}

template <class Operator>
constexpr Kernel sampling_kernel(std::string_view name) {
  return {name, is_float_kind_of<Operator>,
          [](const Problem&, int index) { return index > 0 ? Format{Format::RowMajor} : kPreferChannelsLast; },
          [](const Problem& problem, Workshop&) {
            return visit_float(problem.output().dtype,
                               [&]<class T>(T) { return prepare_sampling<T, Operator>(problem); });
          }};
}

}  // namespace

const Kernel kGridSampleKernel = sampling_kernel<GridSample>("grid_sample");
const Kernel kRoiAlignKernel = sampling_kernel<RoiAlign>("roi_align");

}  // namespace convlite::cuda
