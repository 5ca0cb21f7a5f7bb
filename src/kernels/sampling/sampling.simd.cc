#include <type_traits>

#include "kernels/math/exact.h"
#include "kernels/sampling/kernels.h"

namespace dnnl_ops {
namespace simd {
namespace {

constexpr int64_t kPoints = SamplingKernels::kPoints;

// A formula takes one vector of floats at a time, or one double.
template <typename T>
using Lanes = std::conditional_t<std::is_same_v<T, float>, Pack<1>, double>;
template <typename T>
constexpr int64_t kWidth = std::is_same_v<T, float> ? kLanes : 1;

DNNL_OPS_INLINE Pack<1> Read(const float* from, int64_t left = kLanes) {
  return LoadUpTo(from, left);
}
[[maybe_unused]] DNNL_OPS_INLINE double Read(const double* from, int64_t /*left*/ = 1) {
  return *from;
}
DNNL_OPS_INLINE void Write(float* to, const Pack<1>& value, int64_t left = kLanes) {
  StoreUpTo(to, value[0], left);
}
[[maybe_unused]] DNNL_OPS_INLINE void Write(double* to, double value, int64_t /*left*/ = 1) {
  *to = value;
}

// Takes a whole coordinate to a pixel of the axis, or to Taps::kOutside.
template <typename V>
DNNL_OPS_INLINE V PixelAt(const V& index, const V& last, Outside outside) {
  if (outside == Outside::kZeros) {
    return IfAbove(index, last, V(Taps::kOutside), Maximum(V(Taps::kOutside), index));
  }
  if (outside == Outside::kBorder) return Clip(index, V(0), last);
  // The pixels repeat after the mirror, so the distance to the nearest whole period names one.
  const V margin = V(outside == Outside::kMirrorAtEdge ? 0.5f : 0);
  const V period = Maximum(V(1), (last + margin + margin) * V(2));
  const V place = index + margin;
  return Clip(Abs(place - period * Floor(place / period + V(0.5f))) - margin, V(0), last);
}

// Keys' cubic with a = -3/4, at a distance of up to 1 and of 1 to 2.
template <typename V>
DNNL_OPS_INLINE V NearCubic(const V& distance) {
  return Fma(Fma(distance, V(1.25f), V(-2.25f)), distance * distance, V(1));
}
template <typename V>
DNNL_OPS_INLINE V FarCubic(const V& distance) {
  return V(-0.75f) * (distance - V(1)) * (distance - V(2)) * (distance - V(2));
}

template <typename T>
void Locate(const SampledAxis& axis, const void* coordinates, int64_t points, const Taps& taps) {
  points = RoundUp(points, kWidth<T>);
  using V = Lanes<T>;
  const auto count = static_cast<int>(axis.interpolation);
  const auto size = static_cast<int32_t>(axis.size);
  const V last = static_cast<T>(size - 1), far = static_cast<T>(2 * SampledAxis::kLongest);
  T pixels[4][kPoints], weights[4][kPoints];
  for (int64_t at = 0; at < points; at += kWidth<T>) {
    const V x = Minimum(Maximum(Read(static_cast<const T*>(coordinates) + at), -far), far);
    V first = Floor(x);
    const V fraction = x - first, rest = V(1) - fraction;
    if (axis.interpolation == Interpolation::kNearest) {
      first = RoundTiesEven(x);
      Write(weights[0] + at, V(1));
    } else if (axis.interpolation == Interpolation::kLinear) {
      Write(weights[0] + at, rest);
      Write(weights[1] + at, fraction);
    } else {
      first = first - V(1);
      Write(weights[0] + at, FarCubic(fraction + V(1)));
      Write(weights[1] + at, NearCubic(fraction));
      Write(weights[2] + at, NearCubic(rest));
      Write(weights[3] + at, FarCubic(rest + V(1)));
    }
    for (int i = 0; i < count; ++i) {
      Write(pixels[i] + at, PixelAt(first + V(static_cast<T>(i)), last, axis.outside));
    }
  }
  // From the last tap down, so that none is overwritten before it has been read.
  int32_t* all_pixels = taps.pixels;
  T* all_weights = static_cast<T*>(taps.weights);
  for (int64_t outer = taps.count - 1; outer >= 0; --outer) {
    for (int i = count - 1; i >= 0; --i) {
      const int64_t from = outer * kPoints, to = (outer * count + i) * kPoints;
#if defined(DNNL_OPS_BUILD_RVV)
#pragma clang loop vectorize(disable)  // It would take the instruction that Truncate avoids.
#else
#pragma omp simd
#endif
      for (int64_t at = 0; at < points; ++at) {
        const int32_t row = all_pixels[from + at], column = static_cast<int32_t>(pixels[i][at]);
        all_pixels[to + at] = (row * size + column) | (row | column) >> 31;
        all_weights[to + at] = all_weights[from + at] * weights[i][at];
      }
    }
  }
}

// kVectors vectors of one point's channels, of which only a single one may be partial.
template <bool kGreatest, int kVectors, typename T>
DNNL_OPS_INLINE void BlendVectors(const T* image, int64_t pixel_stride, const Taps& taps,
                                  int64_t point, int64_t left, T* output) {
  using V = Lanes<T>;
  V results[kVectors];
  DNNL_OPS_UNROLL
  for (V& result : results) result = V(kGreatest ? -kInf : 0);
  for (int64_t at = point; at < taps.count * taps.stride; at += taps.stride) {
    const int64_t pixel = taps.pixels[at];
    if (pixel == Taps::kOutside) {
      DNNL_OPS_UNROLL
      for (V& result : results) result = kGreatest ? Maximum(V(0), result) : result;
      continue;
    }
    const V weight = static_cast<const T*>(taps.weights)[at];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const V value = Read(image + pixel * pixel_stride + i * kWidth<T>, left);
      results[i] = kGreatest ? Maximum(value * weight, results[i]) : Fma(value, weight, results[i]);
    }
  }
  DNNL_OPS_UNROLL
  for (int i = 0; i < kVectors; ++i) Write(output + i * kWidth<T>, results[i], left);
}

template <typename T, bool kGreatest>
void Blend(const BlendBlock& given_block, const Taps& given_taps) {
  // These are copies, which stores cannot change.
  const BlendBlock block = given_block;
  const Taps taps = given_taps;
  const T* image = static_cast<const T*>(block.image);
  T* output = static_cast<T*>(block.output);
  const int64_t wide = block.channels / (4 * kWidth<T>)*(4 * kWidth<T>);
  for (int64_t point = 0; wide > 0 && point < block.points; ++point) {
    for (int64_t at = 0; at < wide; at += 4 * kWidth<T>) {
      BlendVectors<kGreatest, 4>(image + at, block.pixel_stride, taps, point, kWidth<T>,
                                 output + point * block.point_stride + at);
    }
  }
  for (int64_t at = wide; at < block.channels; at += kWidth<T>) {
    for (int64_t point = 0; point < block.points; ++point) {
      BlendVectors<kGreatest, 1>(image + at, block.pixel_stride, taps, point, block.channels - at,
                                 output + point * block.point_stride + at);
    }
  }
}

template <typename T>
constexpr SamplingKernels kKernels = {&Locate<T>, &Blend<T, false>, &Blend<T, true>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(SamplingKernels)

}  // namespace dnnl_ops
