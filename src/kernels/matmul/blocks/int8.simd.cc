// Weights in blocks times data that are rounded to int8. For each run of a row and a column,
//
//   sum += (codes . values - zero_point * the sum of the values) * (step * scale)
//
// The first factor is an integer below 2^24, so floats hold it exactly.
#include "kernels/matmul/blocks/dot.h"
#include "kernels/matmul/blocks/reader.h"

namespace dnnl_ops::blocks {
namespace {

using namespace simd;

// The depth of a step of dot.h.
constexpr int kQuad = 4;

// A run of a panel with a byte for each code.
struct DecodedRun {
  BitsVec codes[kLongRun / kQuad][kPanelVectors];
  Factors<> factors;
};

// Has the compiler compute the value here.
template <typename Vector>
DNNL_OPS_INLINE Vector InThisOrder(Vector value) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(value));
#elif defined(DNNL_OPS_BUILD_NEON)
  asm volatile("" : "+w"(value));
#endif
  return value;
}

// One step of a row's run, on two vectors of codes.
template <typename Dot>
DNNL_OPS_INLINE void AddQuad(const uint8_t* run, int quad, const BitsVec (&codes)[2],
                             typename Dot::Partial (&partial)[2]) {
  uint32_t four;
  __builtin_memcpy(&four, run + quad * int64_t{kQuad}, kQuad);
  const auto values = Dot::Read(four);
  if (quad > 0) return Dot::Add(partial, codes, values);
  partial[0] = Dot::First(codes[0], values);
  partial[1] = Dot::First(codes[1], values);
}

// Multiplies each row's run by two vectors of codes(quad, which).
template <typename Dot, int kRows, typename Codes>
DNNL_OPS_INLINE void MultiplyRun(Rows data, bool is_long, const Codes& codes,
                                 IntVec (&totals)[kRows][2]) {
  typename Dot::Partial partial[kRows][2];
  const auto step = [&](int quad) DNNL_OPS_ALWAYS {
    const BitsVec pair[2] = {codes(quad, 0), codes(quad, 1)};
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row)
      AddQuad<Dot>(data.first + row * data.stride, quad, pair, partial[row]);
  };
  DNNL_OPS_UNROLL
  for (int quad = 0; quad < kShortRun / kQuad; ++quad) step(quad);
  if (is_long) {
    DNNL_OPS_UNROLL
    for (int quad = kShortRun / kQuad; quad < kLongRun / kQuad; ++quad) step(quad);
  }
  DNNL_OPS_UNROLL
  for (int i = 0; i < 2 * kRows; ++i)
    totals[i / 2][i % 2] = InThisOrder(Dot::Total(partial[i / 2][i % 2]));
}

// For the first kVectors of each row's totals. On Zen 3 the tile is a tenth faster if it is
// finished one kind of instruction after another than sum by sum.
template <int kVectors, int kRows, typename GetFactors>
DNNL_OPS_INLINE void AddScaled(Rows data, const IntVec (&totals)[kRows][2],
                               const GetFactors& factors_of, float* sums) {
  const auto each = [&](const auto& body) DNNL_OPS_ALWAYS {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      body(row, i % kVectors, *reinterpret_cast<const RoundedRun*>(data.first + row * data.stride));
    }
  };
  Vec tile[kRows][kVectors];
  each([&](int row, int vector, const RoundedRun&) DNNL_OPS_ALWAYS {
    tile[row][vector] = InThisOrder(__builtin_convertvector(totals[row][vector], Vec));
  });
  const Factors<kVectors>& factors = factors_of();
  each([&](int row, int vector, const RoundedRun& run) DNNL_OPS_ALWAYS {
    tile[row][vector] =
        InThisOrder(FmaByScalar(run.negated_sum, factors.zeros[vector], tile[row][vector]));
  });
  each([&](int row, int vector, const RoundedRun& run) DNNL_OPS_ALWAYS {
    const Vec sum = Load(sums + row * kSumStride + vector * kLanes);
    tile[row][vector] = InThisOrder(Fma(tile[row][vector], factors.scales[vector] * run.step, sum));
  });
  each([&](int row, int vector, const RoundedRun&) DNNL_OPS_ALWAYS {
    Store(sums + row * kSumStride + vector * kLanes, tile[row][vector]);
  });
}

// For codes that Dot takes whole: both vectors of the panel at once.
template <typename Dot, int kRows, typename Codes, typename GetFactors>
DNNL_OPS_INLINE void AddRun(Rows data, bool is_long, const Codes& codes, const GetFactors& factors,
                            float* sums) {
  IntVec totals[kRows][2];
  MultiplyRun<Dot>(data, is_long, codes, totals);
  AddScaled<kPanelVectors>(data, totals, factors, sums);
}

// For bytes that it does not: both nibbles of one vector at once.
template <typename Dot, int kRows>
DNNL_OPS_INLINE void AddRunByNibbles(Rows data, bool is_long, const PackedRun& packed,
                                     float* sums) {
  _Pragma("GCC unroll 1") for (int vector = 0; vector < kPanelVectors; ++vector) {
    const auto codes = [&](int quad, int half)
                           DNNL_OPS_ALWAYS { return Nibbles(packed.Word(quad, vector), half); };
    IntVec totals[kRows][2];
    MultiplyRun<Dot>(data, is_long, codes, totals);
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row) totals[row][0] += totals[row][1] * 16;
    AddScaled<1>(
        data, totals, [&]() DNNL_OPS_ALWAYS { return packed.FactorsFrom<1>(vector); },
        sums + vector * kLanes);
  }
}

// What Dot takes off the codes comes off the zero points too, so every Dot gives the same bits.
template <typename Dot, int kBits>
constexpr int kCodeOffset = kBits == 8 ? Dot::kByteOffset : 0;

template <typename Dot, int kBits>
DNNL_OPS_INLINE BitsVec CodesOf(const PackedRun& packed, int quad, int vector) {
  return kBits == 8 ? packed.Word(quad, vector) ^ kCodeOffset<Dot, kBits> * 0x01010101U
                    : Nibbles(packed.Word(quad / 2, vector), quad % 2);
}

template <typename Dot, int kBits>
DNNL_OPS_INLINE Factors<> FactorsOf(const PackedRun& packed) {
  Factors<> factors = packed.FactorsFrom(0);
  if constexpr (kCodeOffset<Dot, kBits> != 0) {
    for (Vec& zero : factors.zeros) zero -= float{kCodeOffset<Dot, kBits>};
  }
  return factors;
}

DNNL_OPS_INLINE Rows RunOf(Rows data, int64_t run) {
  return {data.first + run * int64_t{sizeof(RoundedRun)}, data.stride};
}

template <typename Dot, int kBits, int kRows>
void Low(const Panels& panels, Rows data, float* sums) {
  const bool is_long = panels.layout->run_depth == kLongRun;
  const auto add = [&](int64_t run, int64_t panel, const PackedRun* packed) DNNL_OPS_ALWAYS {
    packed->FetchAhead<kBits>();
    float* own = sums + panel * kPanelWidth;
    if constexpr (kBits > Dot::kCodeBits) {
      AddRunByNibbles<Dot, kRows>(RunOf(data, run), is_long, *packed, own);
    } else {
      AddRun<Dot, kRows>(
          RunOf(data, run), is_long,
          [&](int quad, int vector)
              DNNL_OPS_ALWAYS { return CodesOf<Dot, kBits>(*packed, quad, vector); },
          [&]() DNNL_OPS_ALWAYS { return FactorsOf<Dot, kBits>(*packed); }, own);
    }
  };
  ForEachRun(panels, {0, panels.count}, add);
}

// One row waits for memory. It is about 4% faster on Zen 3 if the streams take turns word by word,
// than if they do so run by run.
template <typename Dot, int kBits>
void OneRow(const Panels& panels, Rows data, float* sums) {
  if (panels.count < kStreams || panels.layout->run_depth != kLongRun)
    return Low<Dot, kBits, 1>(panels, data, sums);
  constexpr int kRunWords = kLongRun * kBits / 32;
  constexpr int64_t kWordBytes = kPanelVectors * kBytes;
  const auto add = [&](int64_t run, int64_t, const PackedRun* packed) DNNL_OPS_ALWAYS {
    const Rows row = RunOf(data, run);
    typename Dot::Partial partial[kStreams][2];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRunWords * kStreams; ++i) {
      const int word = i / kStreams, panel = i % kStreams;
      // The line before the first word is for a header.
      packed[panel].Fetch(word == 0 ? -kLineBytes : word * kWordBytes, (word + 1) * kWordBytes);
      const BitsVec words[2] = {InThisOrder(packed[panel].Word(word, 0)),
                                InThisOrder(packed[panel].Word(word, 1))};
      if constexpr (kBits == 8) {
        constexpr uint32_t kFlips = kCodeOffset<Dot, kBits> * 0x01010101U;
        AddQuad<Dot>(row.first, word, {words[0] ^ kFlips, words[1] ^ kFlips}, partial[panel]);
      } else {
        DNNL_OPS_UNROLL
        for (int half = 0; half < 2; ++half) {
          AddQuad<Dot>(row.first, 2 * word + half,
                       {Nibbles(words[0], half), Nibbles(words[1], half)}, partial[panel]);
        }
      }
    }
    DNNL_OPS_UNROLL
    for (int panel = 0; panel < kStreams; ++panel) {
      const IntVec totals[1][2] = {{Dot::Total(partial[panel][0]), Dot::Total(partial[panel][1])}};
      AddScaled<kPanelVectors>(
          row, totals, [&]() DNNL_OPS_ALWAYS { return FactorsOf<Dot, kBits>(packed[panel]); },
          sums + panel * kPanelWidth);
    }
  };
  ForEachRun<kStreams>(panels, {0, kStreams}, add);
}

// With kInPairs, each two quads are left as AddByteMatrices takes them.
template <typename Dot, int kBits, bool kInPairs = false>
const uint8_t* Decode(const Panels& panels, int64_t panel, void* decoded) {
  const bool is_long = panels.layout->run_depth == kLongRun;
  const auto decode = [&](int64_t run, int64_t, const PackedRun* packed) DNNL_OPS_ALWAYS {
    DecodedRun& to = static_cast<DecodedRun*>(decoded)[run];
    to.factors = FactorsOf<Dot, kBits>(*packed);
    DNNL_OPS_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      DNNL_OPS_UNROLL
      for (int quad = 0; quad < kLongRun / kQuad; ++quad) {
        if (is_long || quad < kShortRun / kQuad)
          to.codes[quad][vector] = CodesOf<Dot, kBits>(*packed, quad, vector);
#if defined(DNNL_OPS_BUILD_NEON)
        if (kInPairs && quad % 2 == 1 && (is_long || quad < kShortRun / kQuad))
          PairColumns(to.codes[quad - 1][vector], to.codes[quad][vector]);
#endif
      }
    }
  };
  return panels.starts[panel] + ForEachRun(panels, {panel, panel + 1}, decode);
}

using TallTotals = IntVec[kTallRows][2];

template <typename Dot>
DNNL_OPS_INLINE void MultiplyDecoded(Rows data, bool is_long, const DecodedRun& from,
                                     TallTotals& totals) {
  MultiplyRun<Dot>(
      data, is_long, [&](int quad, int vector) DNNL_OPS_ALWAYS { return from.codes[quad][vector]; },
      totals);
}

#if defined(DNNL_OPS_BUILD_NEON)
// The same for quads in pairs, two rows at a time.
DNNL_OPS_INLINE void MultiplyDecodedPairs(Rows data, bool is_long, const DecodedRun& from,
                                          TallTotals& totals) {
  BitsVec squares[kTallRows][2] = {};
  DNNL_OPS_UNROLL
  for (int quad = 0; quad < kLongRun / kQuad; quad += 2) {
    if (!is_long && quad >= kShortRun / kQuad) break;
    DNNL_OPS_UNROLL
    for (int row = 0; row < kTallRows; row += 2) {
      const uint8_t* first = data.first + row * data.stride + quad * int64_t{kQuad};
      const BitsVec rows = LoadTwoRows(first, first + data.stride);
      DNNL_OPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        BitsVec& square = squares[row + i / 2][i % 2];
        square = AddByteMatrices(square, rows, from.codes[quad + i / 2][i % 2]);
      }
    }
  }
  DNNL_OPS_UNROLL
  for (int i = 0; i < kTallRows; ++i) {
    const int row = i / 2 * 2, vector = i % 2;
    SwapHalves(squares[row][vector], squares[row + 1][vector]);
    totals[row][vector] = reinterpret_cast<IntVec>(squares[row][vector]);
    totals[row + 1][vector] = reinterpret_cast<IntVec>(squares[row + 1][vector]);
  }
}
#endif

template <void kMultiply(Rows, bool, const DecodedRun&, TallTotals&)>
void Tall(const void* decoded, int64_t runs, int64_t run_depth, Rows data, float* sums,
          const uint8_t* upcoming) {
  const auto add_runs = [&](bool is_long) DNNL_OPS_ALWAYS {
    for (int64_t run = 0; run < runs; ++run) {
      const DecodedRun& from = static_cast<const DecodedRun*>(decoded)[run];
      __builtin_prefetch(upcoming + run * kLineBytes, 0, 2);
      TallTotals totals;
      kMultiply(RunOf(data, run), is_long, from, totals);
      AddScaled<kPanelVectors>(
          RunOf(data, run), totals,
          [&]() DNNL_OPS_ALWAYS -> const Factors<>& { return from.factors; }, sums);
    }
  };
  run_depth == kLongRun ? add_runs(true) : add_runs(false);
}

// The bits of magnitudes are ordered like the magnitudes, with NaN above all.
DNNL_OPS_INLINE float LargestMagnitude(const float* from, int64_t count) {
  const auto larger = [](auto a, auto b) DNNL_OPS_ALWAYS { return a > b ? a : b; };
  IntVec lanes{};
  for (int64_t i = 0; i < count; i += kLanes)
    lanes = larger(lanes, LoadBits<IntVec>(from + i) & INT32_MAX);
#if DNNL_OPS_LANES == 16
  const auto half = larger(__builtin_shufflevector(lanes, lanes, 0, 1, 2, 3, 4, 5, 6, 7),
                           __builtin_shufflevector(lanes, lanes, 8, 9, 10, 11, 12, 13, 14, 15));
#else
  const IntVec half = lanes;
#endif
  auto quad = __builtin_shufflevector(half, half, 0, 1, 2, 3);
#if DNNL_OPS_LANES >= 8
  quad = larger(quad, __builtin_shufflevector(half, half, 4, 5, 6, 7));
#endif
  quad = larger(quad, __builtin_shufflevector(quad, quad, 2, 3, 0, 1));
  quad = larger(quad, __builtin_shufflevector(quad, quad, 1, 0, 3, 2));
  float largest;
  __builtin_memcpy(&largest, &quad, sizeof(largest));
  return largest;
}

template <int kDepth>
DNNL_OPS_INLINE void RoundRuns(const float* row, int64_t runs, int64_t runs_per_block,
                               RoundedRun* to) {
  // The reciprocal of a smaller step could overflow.
  constexpr float kLeastMagnitude = 0x1p-120f;
  for (int64_t first = 0; first < runs; first += runs_per_block) {
    const int64_t end = Min(runs, first + runs_per_block);
    const float largest = LargestMagnitude(row + first * kDepth, (end - first) * kDepth);
    const float inverse = largest >= kLeastMagnitude ? 127 / largest : 0;
    // It is NaN for a block that holds an infinity, too.
    const float step = largest / 127 + largest * 0;
    for (int64_t run = first; run < end; ++run) {
      BitsVec sum{};
      DNNL_OPS_UNROLL
      for (int i = 0; i < kDepth; i += kLanes) {
        // Only a caller that rounds upwards can pass 127.
        const IntVec values =
            RoundToInts(Minimum(Load(row + run * kDepth + i) * inverse, Splat(127)));
        StoreConverted<int8_t>(to[run].values + i, values, kLanes);
        sum -= reinterpret_cast<BitsVec>(values);
      }
      to[run].step = step;
      to[run].negated_sum = SumLanes(__builtin_convertvector(reinterpret_cast<IntVec>(sum), Vec));
    }
  }
}

void Round(const PackLayout& layout, const float* row, RoundedRun* runs) {
  if (layout.run_depth == kShortRun) {
    RoundRuns<kShortRun>(row, layout.runs, layout.runs_per_block, runs);
  } else if (layout.runs_per_block == 1) {  // The usual case, whose loops are unrolled.
    RoundRuns<kLongRun>(row, layout.runs, 1, runs);
  } else {
    RoundRuns<kLongRun>(row, layout.runs, layout.runs_per_block, runs);
  }
}

template <typename Dot, int kBits>
constexpr TileKernels TilesOf() {
  TileKernels tiles{
      {Low<Dot, kBits, 1>, Low<Dot, kBits, 2>, Low<Dot, kBits, 3>, Low<Dot, kBits, 4>},
      nullptr,
      Tall<MultiplyDecoded<Dot>>,
      sizeof(DecodedRun) / kPanelWidth};
  if constexpr (kBits <= Dot::kCodeBits) {
    tiles.low[0] = OneRow<Dot, kBits>;
    tiles.decode = Decode<Dot, kBits>;
  }
  return tiles;
}

constexpr Int8Kernels AllKernels() {
  Int8Kernels kernels{{TilesOf<WordDot, 4>(), TilesOf<WordDot, 8>()}, {}, {}, Round};
#if defined(DNNL_OPS_HAS_BYTE_DOTS)
  kernels.byte_dots = {TilesOf<ByteDot, 4>(), TilesOf<ByteDot, 8>()};
#endif
#if defined(DNNL_OPS_BUILD_NEON)
  // A low tile would spend what the matrices save on pairing the codes.
  Int8Kernels::Tiles& matrices = kernels.byte_matrices = kernels.byte_dots;
  matrices.nibbles.decode = Decode<ByteDot, 4, true>;
  matrices.bytes.decode = Decode<ByteDot, 8, true>;
  matrices.nibbles.tall = matrices.bytes.tall = Tall<MultiplyDecodedPairs>;
#endif
  return kernels;
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(Int8Kernels, AllKernels())

}  // namespace dnnl_ops::blocks
