// Local response normalisation. A tile's squares go to a padded buffer, where the sum over
// neighbouring channels is a few loads at a fixed distance, in either layout.
#include "kernels/norm/lrn.h"

#include <utility>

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
  return _mm512_maskz_rsqrt14_ps(0xffff, value);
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
template <int N>
DNNL_OPS_INLINE Pack<N> InverseThreeQuarters(const Pack<N>& base) {
  const auto inverse_root = [](const Pack<N>& value) DNNL_OPS_ALWAYS {
    return Pack<N>::Of([&](int i) DNNL_OPS_ALWAYS { return RoughInverseRoot(value[i]); });
  };
  const Pack<N> r = inverse_root(base * inverse_root(base));
  const Pack<N> square = r * r;
  const Pack<N> cube = square * r;
  const Pack<N> e = Fma(-(base * square), square, 1.0f);
  return Fma(cube * e, Fma(e, 21.0f / 32, 0.75f), cube);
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

template <int kShift, int... kLane>
DNNL_OPS_INLINE Vec Shifted(Vec low, Vec high, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(low, high, (kLane + kShift)...);
}

// Each lane with two neighbours on either side. With AVX-512 every such load would straddle two
// cache lines.
[[maybe_unused]] DNNL_OPS_INLINE Vec SumOfFive(const float* at) {
  constexpr std::make_integer_sequence<int, kLanes> kAll;
  Vec own = Load(at);
  KeepInRegister(own);
  const Vec low = Load(at - kLanes);
  const Vec high = Load(at + kLanes);
  return Shifted<kLanes - 2>(low, own, kAll) + Shifted<kLanes - 1>(low, own, kAll) + own +
         Shifted<1>(own, high, kAll) + Shifted<2>(own, high, kAll);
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

  // The same columns of kRows rows. A power is a long chain of dependent instructions, so several
  // go side by side.
  template <int kRows>
  struct Spot {
    // Offsets in the arrays and in the buffers.
    int64_t at;
    int64_t place;
    int64_t lanes;
    const LrnTile& tile;

    template <typename Make>
    DNNL_OPS_ALWAYS auto Gather(const Make& make) const {
      if constexpr (kRows == 1) {
        return make(0);
      } else {
        return Pack<kRows>::Of(make);
      }
    }
    template <typename Rows, typename Body>
    DNNL_OPS_ALWAYS void Scatter(const Rows& rows, const Body& body) const {
      if constexpr (kRows == 1) {
        body(0, rows);
      } else {
        DNNL_OPS_UNROLL
        for (int i = 0; i < kRows; ++i) body(i, rows[i]);
      }
    }

    DNNL_OPS_ALWAYS auto Input(const void* array) const {
      return Gather([&](int i) DNNL_OPS_ALWAYS { return Read(array, at + i * tile.pitch, lanes); });
    }
    template <typename Rows>
    DNNL_OPS_ALWAYS void Output(const Rows& rows) const {
      Scatter(rows, [&](int i, Values value)
                        DNNL_OPS_ALWAYS { Write(tile.result, at + i * tile.pitch, value, lanes); });
    }
    DNNL_OPS_ALWAYS void FetchNext(const void* array) const {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRows; ++i) {
        __builtin_prefetch(static_cast<const Stored*>(array) + at + i * tile.pitch + tile.next, 0,
                           2);
      }
    }

    DNNL_OPS_ALWAYS auto Kept(const void* buffer, int64_t channel = 0) const {
      const T* from = static_cast<const T*>(buffer) + place + channel * tile.channel_pitch;
      return Gather([&](int i)
                        DNNL_OPS_ALWAYS { return Get(from + i * tile.buffer_pitch, kWidth); });
    }
    template <typename Rows>
    DNNL_OPS_ALWAYS void Keep(void* buffer, const Rows& rows) const {
      Scatter(rows, [&](int i, Values value) DNNL_OPS_ALWAYS {
        if constexpr (kWidth > 1) {
          if (lanes < kWidth) value = LaneIndices() < static_cast<int32_t>(lanes) ? value : 0;
        }
        Put(static_cast<T*>(buffer) + place + i * tile.buffer_pitch, value, kWidth);
      });
    }
    DNNL_OPS_ALWAYS auto SumOf(const void* buffer, int64_t before, int64_t after) const {
      if constexpr (kRows > 1 && kIsa == Isa::kAvx512) {
        if (before == 2 && after == 2 && tile.channel_pitch == 1) {
          return Gather([&](int i) DNNL_OPS_ALWAYS {
            return SumOfFive(static_cast<const T*>(buffer) + place + i * tile.buffer_pitch);
          });
        }
      }
      auto sum = Kept(buffer, -before);
      for (int64_t channel = 1 - before; channel <= after; ++channel)
        sum = sum + Kept(buffer, channel);
      return sum;
    }
  };

  template <int kRows, typename Body>
  DNNL_OPS_INLINE void ForEachSpot(const LrnTile& tile, const Body& body) {
    const auto run = [&](auto rows, int64_t row, int64_t column, int64_t lanes) DNNL_OPS_ALWAYS {
      body(Spot<rows>{row * tile.pitch + column, row * tile.buffer_pitch + column, lanes, tile});
    };
    constexpr std::integral_constant<int, kRows> kSeveral;
    constexpr std::integral_constant<int, 1> kOne;
    const int64_t whole = tile.columns / kWidth * kWidth;
    const int64_t grouped = tile.rows / kRows * kRows;
    for (int64_t row = 0; row < grouped; row += kRows) {
      for (int64_t column = 0; column < whole; column += kWidth) run(kSeveral, row, column, kWidth);
    }
    for (int64_t row = whole < tile.columns ? 0 : grouped; row < tile.rows; ++row) {
      for (int64_t column = row < grouped ? whole : 0; column < tile.columns; column += kWidth) {
        run(kOne, row, column, Min(kWidth, tile.columns - column));
      }
    }
  }

  static void Run(const LrnFormula formula, const LrnTile tile) {
    Values largest{};
    ForEachSpot<1>(tile, [&](const auto& spot) DNNL_OPS_ALWAYS {
      const Values x = spot.Input(tile.x);
      spot.Keep(tile.squares, x * x);
      largest = Maximum(x * x, largest);
    });
    if constexpr (!kIsDouble<T>) {
      const double weight = formula.scale * static_cast<double>(formula.before + 1 + formula.after);
      const Vec top = Fma(largest, Spread<T>(weight), Spread<T>(formula.k));
      if (formula.beta == 0.75 && formula.k >= kLeastBase && formula.scale >= 0 &&
          AllAbove(kMostBase, Pack<1>(top))) {
        constexpr int kRows = kIsHalf<Stored> ? 1 : VectorRegisters(kIsa) / 8;
        return Finish<kRows>(formula, tile, [](const auto& base) DNNL_OPS_ALWAYS {
          if constexpr (sizeof(base) == sizeof(Vec)) {
            return InverseThreeQuarters(Pack<1>(base))[0];
          } else {
            return InverseThreeQuarters(base);
          }
        });
      }
    }
    Finish<1>(formula, tile, [&](Values base) { return InversePower(base, formula.beta); });
  }

  template <int kRows, typename Power>
  DNNL_OPS_INLINE void Finish(const LrnFormula& formula, const LrnTile& tile, const Power& power) {
    const Values scale = Spread<T>(formula.scale);
    const Values k = Spread<T>(formula.k);
    const auto base_at = [&](const auto& spot) DNNL_OPS_ALWAYS {
      spot.FetchNext(tile.x);
      return Fma(spot.SumOf(tile.squares, formula.before, formula.after), scale, k);
    };
    if (tile.dy == nullptr) {
      return ForEachSpot<kRows>(tile, [&](const auto& spot) DNNL_OPS_ALWAYS {
        spot.FetchNext(tile.result);
        spot.Output(power(base_at(spot)) * spot.Input(tile.x));
      });
    }

    // dx = dy * power - 2 * scale * beta * x * the sum of dy * y / base over the windows that hold
    // x.
    ForEachSpot<kRows>(tile, [&](const auto& spot) DNNL_OPS_ALWAYS {
      spot.FetchNext(tile.dy);
      const auto base = base_at(spot);
      const auto quotient = spot.Input(tile.x) / base;
      const auto scaled = power(base) * spot.Input(tile.dy);
      spot.Keep(tile.direct, scaled);
      spot.Keep(tile.shares, scaled * quotient);
    });
    const Values factor = Spread<T>(-2 * formula.scale * formula.beta);
    ForEachSpot<kRows>(tile, [&](const auto& spot) DNNL_OPS_ALWAYS {
      spot.FetchNext(tile.result);
      const auto sum = spot.SumOf(tile.shares, formula.after, formula.before);
      spot.Output(Fma(spot.Input(tile.x) * factor, sum, spot.Kept(tile.direct)));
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
