// Winograd's transforms. Each is applied along one axis and then the other.
#pragma once

#include "cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

/// One axis of F(m, r), for a patch of `kPoints` inputs.
template <int kPoints>
struct Transform;

/// F(2, 3), at the points 0, 1, −1 and infinity.
template <>
struct Transform<4> {
  static constexpr int kStride = 1;

  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&u)[4]) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    u[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
    u[3] = g[2];
  }
  static HWY_INLINE void input(const Vector (&d)[4], Vector (&v)[4]) {
    v[0] = d[0] - d[2];
    v[1] = d[2] + d[1];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }
  static HWY_INLINE void output(const Vector (&m)[4], Vector (&y)[2]) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
};

/// Three taps with a stride of two: F(2, 2) on the even inputs, and plain products on the odd ones. In the filter's
/// gradient, the filter and the outputs change places.
template <>
struct Transform<5> {
  static constexpr int kStride = 2;

  template <int kSize>
  static HWY_INLINE void filter(const Vector (&g)[kSize], Vector (&u)[5]) {
    u[0] = g[0];
    u[1] = g[0] + g[kSize - 1];
    u[2] = g[kSize - 1];
    u[3] = g[kSize - 2];
    u[4] = g[1];
  }
  static HWY_INLINE void input(const Vector (&d)[5], Vector (&v)[5]) {
    v[0] = d[0] - d[2];
    v[1] = d[2];
    v[2] = d[4] - d[2];
    v[3] = d[1];
    v[4] = d[3];
  }
  template <int kTile>
  static HWY_INLINE void output(const Vector (&m)[5], Vector (&y)[kTile]) {
    y[0] = m[0] + m[1];
    y[kTile - 1] = m[1] + m[2];
    if constexpr (kTile == 2) {
      y[0] += m[3];
      y[1] += m[4];
    } else {
      y[1] = m[3] + m[4];
    }
  }
};

/// At 0, ±a, ±b and infinity. These a and b lose far less to rounding than the usual 1 and 2, and their powers are
/// exact.
template <>
struct Transform<6> {
  static constexpr int kStride = 1;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kA2 = kA * kA;
  static constexpr float kB2 = kB * kB;

  static HWY_INLINE Vector plus(Vector x, float factor, Vector y) { return hn::MulAdd(splat(factor), y, x); }
  static HWY_INLINE Vector minus(Vector x, float factor, Vector y) { return hn::NegMulAdd(splat(factor), y, x); }

  /// g[first] + square·g[first + 2] + square²·g[first + 4] + …
  template <int kFirst, int kSize>
  static HWY_INLINE Vector alternate(const Vector (&g)[kSize], float square) {
    if constexpr (kFirst + 2 < kSize) return plus(g[kFirst], square, alternate<kFirst + 2>(g, square));
    return g[kFirst];
  }

  template <int kSize>
  static HWY_INLINE void filter(const Vector (&g)[kSize], Vector (&u)[6]) {
    const Vector even_a = alternate<0>(g, kA2);
    const Vector odd_a = alternate<1>(g, kA2);
    const Vector even_b = alternate<0>(g, kB2);
    const Vector odd_b = alternate<1>(g, kB2);
    const Vector norm_a = splat(1 / (2 * kA2 * (kA2 - kB2)));
    const Vector norm_b = splat(1 / (2 * kB2 * (kB2 - kA2)));
    u[0] = g[0] * splat(1 / (kA2 * kB2));
    u[1] = plus(even_a, kA, odd_a) * norm_a;
    u[2] = minus(even_a, kA, odd_a) * norm_a;
    u[3] = plus(even_b, kB, odd_b) * norm_b;
    u[4] = minus(even_b, kB, odd_b) * norm_b;
    u[5] = g[kSize - 1];
  }
  static HWY_INLINE void input(const Vector (&d)[6], Vector (&v)[6]) {
    const Vector even_a = minus(d[4], kB2, d[2]);
    const Vector odd_a = minus(d[3], kB2, d[1]);
    const Vector even_b = minus(d[4], kA2, d[2]);
    const Vector odd_b = minus(d[3], kA2, d[1]);
    v[0] = plus(minus(d[4], kA2 + kB2, d[2]), kA2 * kB2, d[0]);
    v[1] = plus(even_a, kA, odd_a);
    v[2] = minus(even_a, kA, odd_a);
    v[3] = plus(even_b, kB, odd_b);
    v[4] = minus(even_b, kB, odd_b);
    v[5] = plus(minus(d[5], kA2 + kB2, d[3]), kA2 * kB2, d[1]);
  }
  template <int kTile>
  static HWY_INLINE void output(const Vector (&m)[6], Vector (&y)[kTile]) {
    const Vector at_a[2] = {m[1] + m[2], m[1] - m[2]};
    const Vector at_b[2] = {m[3] + m[4], m[3] - m[4]};
    y[0] = m[0] + at_a[0] + at_b[0];
    float a = kA;
    float b = kB;
    CONVLITE_UNROLL for (int i = 1; i < kTile; ++i, a *= kA, b *= kB) {
      y[i] = plus(i + 1 < kTile ? at_a[i % 2] * splat(a) : plus(m[5], a, at_a[i % 2]), b, at_b[i % 2]);
    }
  }
};

/// Applies `kLine` down the columns of the square that `read(row, column)` gives, then along the rows, and hands each
/// finished row to `write`.
template <int kFrom, int kTo, void (*kLine)(const Vector (&)[kFrom], Vector (&)[kTo]), class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  Vector half[kFrom][kTo];
  Vector from[kFrom];
  CONVLITE_UNROLL for (int x = 0; x < kFrom; ++x) {
    CONVLITE_UNROLL for (int y = 0; y < kFrom; ++y) from[y] = read(y, x);
    kLine(from, half[x]);
  }
  CONVLITE_UNROLL for (int y = 0; y < kTo; ++y) {
    CONVLITE_UNROLL for (int x = 0; x < kFrom; ++x) from[x] = half[x][y];
    Vector to[kTo];
    kLine(from, to);
    write(y, to);
  }
}

/// Stores rows of points one after another.
template <int kPoints>
struct PointWriter {
  HWY_INLINE void operator()(int /*row*/, const Vector (&values)[kPoints]) const {
    CONVLITE_UNROLL for (int x = 0; x < kPoints; ++x, next.data += next.pitch) store(values[x], next.data);
  }
  mutable Sink next;
};

/// Transforms the square at `addresses`, for each of `count` adjacent elements.
template <int kFrom, int kTo, void (*kLine)(const Vector (&)[kFrom], Vector (&)[kTo])>
HWY_INLINE void to_points(const float* const* addresses, int64_t count, Sink points) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Part lanes(count - i);
    transform_square<kFrom, kTo, kLine>([&](int y, int x)
                                            CONVLITE_LAMBDA { return lanes.load(addresses[y * kFrom + x] + i); },
                                        PointWriter<kTo>{{points.data + i, points.pitch}});
  }
}

template <int kSide, int kSize>
void winograd_filters(const float* const* taps, int64_t count, Sink points) {
  to_points<kSize, kSide, Transform<kSide>::filter>(taps, count, points);
}

template <int kSide>
void winograd_input(const float* const* pixels, int64_t channels, Sink points) {
  to_points<kSide, kSide, Transform<kSide>::input>(pixels, channels, points);
}

template <int kSide, int kTile>
bool winograd_output(Source points, const WinogradTile& given) {
  // Without a stride, every point reaches one of the corners.
  constexpr int kWitnessStep = Transform<kSide>::kStride == 1 ? kTile - 1 : 1;
  Vector witnesses = zero();
  const WinogradTile tile = given;  // A copy that the stores cannot alias.
  for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
    const Part lanes(tile.channels - channel);
    const Vector bias = load(tile.bias + channel);
    transform_square<kSide, kTile, Transform<kSide>::output>(
        [&](int y, int x) CONVLITE_LAMBDA { return load(points.data + (y * kSide + x) * points.pitch + channel); },
        [&](int y, const Vector(&sums)[kTile]) CONVLITE_LAMBDA {
          if (y % kWitnessStep == 0) {
            CONVLITE_UNROLL for (int x = 0; x < kTile; x += kWitnessStep) witnesses += sums[x];
          }
          if (y >= tile.pixels.rows) return;
          CONVLITE_UNROLL for (int x = 0; x < kTile; ++x) {
            if (x >= tile.pixels.columns) break;
            Vector value = sums[x] + bias;
            if (tile.addend.data != nullptr) {
              value += lanes.load(tile.addend.data + y * tile.addend_row_pitch + x * tile.addend.pitch + channel);
            }
            lanes.store(clamped(tile.clamp, value),
                        tile.out.data + y * tile.out_row_pitch + x * tile.out.pitch + channel);
          }
        });
  }
  return hn::AllTrue(Floats(), hn::Abs(witnesses) < splat(kInfinity));
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
