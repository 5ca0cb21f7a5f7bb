// Local response normalisation. A tile's squares go to a padded buffer, where the sum over
// neighbouring channels is a few loads at a fixed distance, in either layout.
#include "kernels/norm/lrn.h"
#include "kernels/math/elementary.h"
#include "kernels/window/lanes.h"

namespace dnnl_ops {
namespace simd {
namespace {

DNNL_OPS_INLINE double InversePower(double base, double beta) { return __builtin_pow(base, -beta); }

[[gnu::noinline]] Vec InversePowerOfAny(Vec base, double beta) {
  for (int lane = 0; lane < kLanes; ++lane) {
    base[lane] = static_cast<float>(InversePower(base[lane], beta));
  }
  return base;
}

// Good to 11 bits or more.
DNNL_OPS_INLINE Vec RoughInverseRoot(Vec value) {
#if defined(DNNL_OPS_BUILD_AVX512)
  // By halves, since the emulator that tests this path gets vrsqrt14ps wrong.
  const __m256 low = _mm256_rsqrt_ps(__builtin_shufflevector(value, value, 0, 1, 2, 3, 4, 5, 6, 7));
  const __m256 high =
      _mm256_rsqrt_ps(__builtin_shufflevector(value, value, 8, 9, 10, 11, 12, 13, 14, 15));
  return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
#elif defined(DNNL_OPS_BUILD_AVX2)
  return _mm256_rsqrt_ps(value);
#else
  return 1 / Sqrt(value);
#endif
}

// Bases within these bounds keep every step below among the normal numbers.
constexpr float kLeastBase = 0x1p-40f;
constexpr float kMostBase = 0x1p40f;

// With r near base^(-1/4), the power is r^3 (1 - e)^(-3/4) for a small e.
DNNL_OPS_INLINE Vec InverseThreeQuarters(Vec base) {
  const Vec r = RoughInverseRoot(base * RoughInverseRoot(base));
  const Vec square = r * r;
  const Vec cube = square * r;
  const Vec e = Fma(-(base * square), square, Splat(1));
  return Fma(cube * e, Fma(e, Splat(21.0f / 32), Splat(0.75f)), cube);
}

DNNL_OPS_INLINE Vec InversePower(Vec base, double beta) {
  const bool moderate = AllAbove(Pack<1>(base), kLeastBase) && AllAbove(kMostBase, Pack<1>(base));
  if (!moderate || beta < -3 || beta > 3) return InversePowerOfAny(base, beta);
  // The logarithm of the whole base would round at its own size. With base = 2^n m, the product of
  // n and the exponent's leading bits is exact, and what is left is small.
  const IntVec bits = reinterpret_cast<IntVec>(base);
  const IntVec whole = (bits - 0x3f3504f3) >> 23;  // Leaves m between sqrt(1/2) and sqrt(2).
  const Vec n = __builtin_convertvector(whole, Vec);
  const Vec m = reinterpret_cast<Vec>(bits - whole * (1 << 23));
  const Vec exponent = Spread<float>(-beta);
  const Vec leading = FromBits(ToBits(exponent) & ~0xffU);
  const Pack<1> rest = Fma(Log(Pack<1>(m)), exponent, n * ((exponent - leading) * kLn2));
  return (Exp2InRange(Pack<1>(n * leading)) * Exp(rest))[0];
}

template <typename Stored>
struct Lrn {
  using T = std::conditional_t<kIsDouble<Stored>, double, float>;
  using Values = ValuesOf<T>;
  static constexpr int64_t kWidth = kLanesOf<T>;

  DNNL_OPS_INLINE Values Read(const void* array, int64_t at, int64_t lanes) {
    if constexpr (kIsHalf<Stored>) {
      return LoadAsFloats(static_cast<const Stored*>(array) + at, lanes);
    } else {
      return Get(static_cast<const T*>(array) + at, lanes);
    }
  }
  DNNL_OPS_INLINE void Write(void* array, int64_t at, Values value, int64_t lanes) {
    if constexpr (kIsHalf<Stored>) {
      StoreFloatsAs(static_cast<Stored*>(array) + at, value, lanes);
    } else {
      Put(static_cast<T*>(array) + at, value, lanes);
    }
  }

  // Calls body(offset in the arrays, offset in the buffers, lanes in use).
  template <typename Body>
  DNNL_OPS_INLINE void ForEachVector(const LrnTile& tile, const Body& body) {
    for (int64_t row = 0; row < tile.rows; ++row) {
      const int64_t at = row * tile.pitch;
      const int64_t place = row * tile.buffer_pitch;
      int64_t i = 0;
      for (; i + kWidth <= tile.columns; i += kWidth) body(at + i, place + i, kWidth);
      if (kWidth > 1 && i < tile.columns) body(at + i, place + i, tile.columns - i);
    }
  }

  DNNL_OPS_INLINE Values SumOf(const T* first, int64_t count, int64_t pitch) {
    if (count == 5) {
      return (Get(first, kWidth) + Get(first + pitch, kWidth)) +
             (Get(first + 2 * pitch, kWidth) + Get(first + 3 * pitch, kWidth)) +
             Get(first + 4 * pitch, kWidth);
    }
    Values sum = Get(first, kWidth);
    for (int64_t i = 1; i < count; ++i) sum += Get(first + i * pitch, kWidth);
    return sum;
  }

  static void Run(const LrnFormula formula, const LrnTile tile) {
    Values largest{};
    ForEachVector(tile, [&](int64_t at, int64_t place, int64_t lanes) DNNL_OPS_ALWAYS {
      const Values x = Read(tile.x, at, lanes);
      Put(static_cast<T*>(tile.squares) + place, x * x, kWidth);
      largest = Maximum(x * x, largest);
    });
    if constexpr (!kIsDouble<T>) {
      const double weight = formula.scale * static_cast<double>(formula.before + 1 + formula.after);
      const Vec top = Fma(largest, Spread<T>(weight), Spread<T>(formula.k));
      if (formula.beta == 0.75 && formula.k >= kLeastBase && formula.scale >= 0 &&
          AllAbove(kMostBase, Pack<1>(top))) {
        return Finish(formula, tile, [](Vec base) { return InverseThreeQuarters(base); });
      }
    }
    Finish(formula, tile, [&](Values base) { return InversePower(base, formula.beta); });
  }

  template <typename Power>
  DNNL_OPS_INLINE void Finish(const LrnFormula& formula, const LrnTile& tile, const Power& power) {
    const int64_t count = formula.before + 1 + formula.after;
    const int64_t pitch = tile.channel_pitch;
    const T* squares = static_cast<const T*>(tile.squares) - formula.before * pitch;
    const Values scale = Spread<T>(formula.scale);
    const Values k = Spread<T>(formula.k);
    const auto base_at = [&](int64_t at, int64_t place) DNNL_OPS_ALWAYS {
      __builtin_prefetch(static_cast<const Stored*>(tile.x) + at + tile.next, 0, 2);
      return Fma(SumOf(squares + place, count, pitch), scale, k);
    };
    if (tile.dy == nullptr) {
      ForEachVector(tile, [&](int64_t at, int64_t place, int64_t lanes) DNNL_OPS_ALWAYS {
        Write(tile.result, at, Read(tile.x, at, lanes) * power(base_at(at, place)), lanes);
      });
      return;
    }

    // dx = dy * power - 2 * scale * beta * x * the sum of dy * y / base over the windows that hold
    // x.
    T* shares = static_cast<T*>(tile.shares);
    T* direct = static_cast<T*>(tile.direct);
    ForEachVector(tile, [&](int64_t at, int64_t place, int64_t lanes) DNNL_OPS_ALWAYS {
      __builtin_prefetch(static_cast<const Stored*>(tile.dy) + at + tile.next, 0, 2);
      __builtin_prefetch(static_cast<const Stored*>(tile.result) + at, 1);
      const Values base = base_at(at, place);
      const Values scaled = Read(tile.dy, at, lanes) * power(base);
      Values share = scaled * Read(tile.x, at, lanes) / base;
      if constexpr (kWidth > 1) {
        if (lanes < kWidth) share = LaneIndices() < static_cast<int32_t>(lanes) ? share : 0;
      }
      Put(direct + place, scaled, kWidth);
      Put(shares + place, share, kWidth);
    });
    const Values factor = Spread<T>(-2 * formula.scale * formula.beta);
    ForEachVector(tile, [&](int64_t at, int64_t place, int64_t lanes) DNNL_OPS_ALWAYS {
      const Values sum = SumOf(shares + (place - formula.after * pitch), count, pitch);
      const Values dx = Fma(Read(tile.x, at, lanes) * factor, sum, Get(direct + place, kWidth));
      Write(tile.result, at, dx, lanes);
    });
  }
};

template <typename T>
void Run(const LrnFormula& formula, const LrnTile& tile) {
  if constexpr (!kIsDouble<T>) {
    if (tile.dtype == kFloat16) return Lrn<Float16>::Run(formula, tile);
    if (tile.dtype == kBfloat16) return Lrn<Bfloat16>::Run(formula, tile);
  }
  Lrn<T>::Run(formula, tile);
}

template <typename T>
constexpr LrnKernels kKernels = {&Run<T>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(LrnKernels)

}  // namespace dnnl_ops
