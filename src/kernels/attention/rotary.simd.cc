// A pair (a, b) becomes (a cos - b sin, b cos + a sin).
#include "kernels/attention/rotary.h"

#include "kernels/math/float64.h"

namespace dnnl_ops {
namespace simd {
namespace {

using attention::RotaryRows;
using attention::Rotation;

DNNL_OPS_INLINE void Rotate(const Rotation& rotation, const float* x, const float* cos,
                            const float* sin, float* y) {
  const int64_t pairs = rotation.pairs;
  if (!rotation.interleaved) {
    const int64_t second = rotation.by_element ? pairs : 0;
    for (int64_t at = 0; at < pairs; at += kLanes) {
      const int64_t left = pairs - at;
      const auto load = [&](const float* row) { return LoadUpTo(row + at, left); };
      const Vec a = load(x);
      const Vec b = load(x + pairs);
      StoreUpTo(y + at, Fma(a, load(cos), -b * load(sin)), left);
      StoreUpTo(y + pairs + at, Fma(b, load(cos + second), a * load(sin + second)), left);
    }
    return;
  }
  const Vec signs = (LaneIndices() & 1) != 0 ? Splat(1) : Splat(-1);
  for (int64_t at = 0; at < 2 * pairs; at += kLanes) {
    const int64_t left = 2 * pairs - at;
    const auto load = [&](const float* table) {
      if (rotation.by_element) return LoadUpTo(table + at, left);
      const Vec entries = LoadUpTo(table + at / 2, left / 2);
      Vec doubled{};
      DNNL_OPS_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) doubled[lane] = entries[lane / 2];
      return doubled;
    };
    const Vec own = LoadUpTo(x + at, left);
    const Vec partner = PickInQuads(own, (LaneIndices() & 3) ^ 1);
    StoreUpTo(y + at, Fma(own, load(cos), signs * partner * load(sin)), left);
  }
}

[[maybe_unused]] DNNL_OPS_INLINE void Rotate(const Rotation& rotation, const double* x,
                                             const double* cos, const double* sin, double* y) {
  for (int64_t pair = 0; pair < rotation.pairs; ++pair) {
    const int64_t i = rotation.interleaved ? 2 * pair : pair;
    const int64_t j = i + (rotation.interleaved ? 1 : rotation.pairs);
    const int64_t i_entry = rotation.by_element ? i : pair;
    const int64_t j_entry = rotation.by_element ? j : pair;
    const double a = x[i];
    y[i] = a * cos[i_entry] - x[j] * sin[i_entry];
    y[j] = x[j] * cos[j_entry] + a * sin[j_entry];
  }
}

template <typename T>
void RotateRows(const Rotation& shared_rotation, const RotaryRows& shared_rows) {
  // Copies, which stores of vectors cannot alias.
  const Rotation rotation = shared_rotation;
  const RotaryRows rows = shared_rows;
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto of = [&](int array) {
      return static_cast<T*>(rows.first[array]) + row * rows.strides[array];
    };
    const T* x = of(RotaryRows::kData);
    T* y = of(RotaryRows::kOutput);
    Rotate(rotation, x, of(RotaryRows::kCos), of(RotaryRows::kSin), y);
    for (int64_t at = 2 * rotation.pairs; at < rotation.size; ++at) y[at] = x[at];
  }
}

template <typename T>
constexpr attention::RotaryKernels kKernels = {&RotateRows<T>};

}  // namespace
}  // namespace simd

namespace attention {
DNNL_OPS_DEFINE_KERNELS(RotaryKernels)
}  // namespace attention

}  // namespace dnnl_ops
