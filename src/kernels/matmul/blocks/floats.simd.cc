// Weights in blocks times float data. Each weight is formed as a float, and the products are added
// in the order of the depth, as by a float32 GEMM.
#include "kernels/matmul/blocks/reader.h"

namespace dnnl_ops::blocks {
namespace {

using namespace simd;

// Centred nibbles have Zeros::kMiddle.
enum class Codes { kCentredNibbles, kNibbles, kBytes, kTable };

constexpr bool kHasFma = kIsa != Isa::kPortable;

template <Codes kCodes>
constexpr int kCodeBits = kCodes == Codes::kBytes ? 8 : 4;

DNNL_OPS_INLINE Vec LookUp(const float* table, BitsVec indices) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return _mm512_maskz_permutexvar_ps(0xffff, reinterpret_cast<__m512i>(indices), Load(table));
#elif defined(DNNL_OPS_BUILD_AVX2)
  const auto lanes = reinterpret_cast<__m256i>(indices);
  return _mm256_blendv_ps(_mm256_permutevar8x32_ps(Load(table), lanes),
                          _mm256_permutevar8x32_ps(Load(table + kLanes), lanes),
                          FromBits(indices << 28));
#elif defined(DNNL_OPS_BUILD_NEON)
  const auto bytes = reinterpret_cast<uint8x16_t>(indices * 0x04040404 + 0x03020100);
  return reinterpret_cast<Vec>(
      vqtbl4q_u8(vld1q_u8_x4(reinterpret_cast<const uint8_t*>(table)), bytes));
#else
  Vec values{};
  DNNL_OPS_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = table[indices[lane]];
  return values;
#endif
}

// One of the four bytes of each lane.
DNNL_OPS_INLINE BitsVec ByteOf(BitsVec word, int byte) {
#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2)
  if (byte == 1 || byte == 2) {
    const BitsVec picks = reinterpret_cast<BitsVec>(LaneIndices() % 4 * 4 + byte) | 0x80808000;
    return DNNL_OPS_BINARY(BitsVec, shuffle_epi8, word, picks);
  }
#endif
  return word >> 8 * byte & 0xff;
}

template <Codes kCodes>
DNNL_OPS_INLINE Vec WeightOf(BitsVec code, Vec scale, Vec zero, const float* table) {
  if (kCodes == Codes::kTable) return LookUp(table, code) * scale;
  const Vec real = __builtin_convertvector(reinterpret_cast<IntVec>(code), Vec);
  // The middle is a power of two, so both forms round only once.
  return kCodes == Codes::kCentredNibbles ? Fma(real, scale, -zero * scale) : (real - zero) * scale;
}

// Calls body(position in the run, weights of all the panels) in the order of the depth.
template <Codes kCodes, int kPanels, typename Body>
DNNL_OPS_INLINE void ForEachWeight(const PackedRun* packed, int64_t run_depth, const float* table,
                                   const Body& body) {
  constexpr int kPerWord = 32 / kCodeBits<kCodes>;
  Factors<> factors[kPanels];
  DNNL_OPS_UNROLL
  for (int panel = 0; panel < kPanels; ++panel) factors[panel] = packed[panel].FactorsFrom(0);
  _Pragma("GCC unroll 1") for (int64_t word = 0; word < run_depth / kPerWord; ++word) {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kPerWord; ++i) {
      Vec weights[kPanels * kPanelVectors];
      DNNL_OPS_UNROLL
      for (int j = 0; j < kPanels * kPanelVectors; ++j) {
        const int panel = j / kPanelVectors, vector = j % kPanelVectors;
        const BitsVec bits = packed[panel].Word(word, vector);
        const BitsVec code = ByteOf(kCodes == Codes::kBytes ? bits : Nibbles(bits, i / 4), i % 4);
        weights[j] = WeightOf<kCodes>(code, factors[panel].scales[vector],
                                      factors[panel].zeros[vector], table);
      }
      body(word * kPerWord + i, weights);
    }
  }
}

// Keeps a tile of the sums in registers while multiply(add) calls add(position, weights).
template <int kRows, int kVectors, typename Multiply>
DNNL_OPS_INLINE void UpdateTile(Rows data, float* sums, const Multiply& multiply) {
  Vec tile[kRows * kVectors];
  const auto place = [&](int i) DNNL_OPS_ALWAYS {
    return sums + i / kVectors * kSumStride + i % kVectors * kLanes;
  };
  DNNL_OPS_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) tile[i] = Load(place(i));
  multiply([&](int64_t position, const Vec(&weights)[kVectors]) DNNL_OPS_ALWAYS {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const auto* row = reinterpret_cast<const float*>(data.first + i / kVectors * data.stride);
      tile[i] = FmaByScalar(row[position], weights[i % kVectors], tile[i]);
    }
  });
  DNNL_OPS_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) Store(place(i), tile[i]);
}

template <Codes kCodes, int kRows>
void Low(const Panels& panels, Rows data, float* sums) {
  // The two sums of one row and one panel would keep each FMA waiting for the last.
  constexpr int kPanels = kRows == 1 ? 2 : 1;
  const int64_t depth = panels.layout->run_depth;
  const auto add_run = [&](int64_t run, int64_t panel, const PackedRun* packed) DNNL_OPS_ALWAYS {
    for (int i = 0; i < kPanels; ++i) packed[i].FetchAhead<kCodeBits<kCodes>>();
    const Rows own{data.first + run * depth * int64_t{sizeof(float)}, data.stride};
    UpdateTile<kRows, kPanels * kPanelVectors>(
        own, sums + panel * kPanelWidth, [&](const auto& add) DNNL_OPS_ALWAYS {
          ForEachWeight<kCodes, kPanels>(packed, depth, panels.values, add);
        });
  };
  ForEachRun<kPanels>(panels, {0, panels.count}, add_run);
}

template <Codes kCodes>
const uint8_t* Decode(const Panels& panels, int64_t panel, void* decoded) {
  const int64_t depth = panels.layout->run_depth;
  const auto decode = [&](int64_t run, int64_t, const PackedRun* packed) DNNL_OPS_ALWAYS {
    float* to = static_cast<float*>(decoded) + run * depth * kPanelWidth;
    const auto store = [&](int64_t position, const Vec(&weights)[kPanelVectors]) DNNL_OPS_ALWAYS {
      Store(to + position * kPanelWidth, weights[0]);
      Store(to + position * kPanelWidth + kLanes, weights[1]);
    };
    ForEachWeight<kCodes, 1>(packed, depth, panels.values, store);
  };
  return panels.starts[panel] + ForEachRun(panels, {panel, panel + 1}, decode);
}

void Tall(const void* decoded, int64_t runs, int64_t run_depth, Rows data, float* sums,
          const uint8_t* upcoming) {
  // With more, GCC spills sums.
  constexpr int kUnrolled = 2;
  UpdateTile<kTallRows, kPanelVectors>(data, sums, [&](const auto& add) DNNL_OPS_ALWAYS {
    for (int64_t run = 0; run < runs; ++run) {
      __builtin_prefetch(upcoming + run * kLineBytes, 0, 2);
      for (int64_t at = run * run_depth; at < (run + 1) * run_depth; at += kUnrolled) {
        DNNL_OPS_UNROLL
        for (int i = 0; i < kUnrolled; ++i) {
          const float* from = static_cast<const float*>(decoded) + (at + i) * kPanelWidth;
          add(at + i, {Load(from), Load(from + kLanes)});
        }
      }
    }
  });
}

// Whole pairs of panels, since Low may compute one too many.
void Start(const float* bias, int64_t rows, int64_t columns, float* sums) {
  constexpr int kVectors = 2 * kPanelVectors;
  for (int64_t first = 0; first < columns; first += kVectors * kLanes) {
    Vec starts[kVectors] = {};
    DNNL_OPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const int64_t at = first + i * kLanes;
      if (bias != nullptr && at < columns) starts[i] = LoadUpTo(bias + at, columns - at);
    }
    for (int64_t row = 0; row < rows; ++row) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kVectors; ++i)
        Store(sums + row * kSumStride + first + i * kLanes, starts[i]);
    }
  }
}

void Finish(const float* sums, const float* factors, const float* addends, int64_t rows,
            int64_t columns, float* output, int64_t stride) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      Vec value = Load(sums + row * kSumStride + i);
      if (factors != nullptr) value *= Load(factors + row * kSumStride + i);
      if (addends != nullptr) value += LoadUpTo(addends + row * stride + i, columns - i);
      StoreUpTo(output + row * stride + i, value, columns - i);
    }
  }
}

template <Codes kCodes>
constexpr TileKernels kTiles = {{Low<kCodes, 1>, Low<kCodes, 2>, Low<kCodes, 3>, Low<kCodes, 4>},
                                Decode<kCodes>,
                                Tall,
                                kLongRun * sizeof(float)};

}  // namespace

DNNL_OPS_EXPORT_KERNELS(FloatKernels, kTiles<kHasFma ? Codes::kCentredNibbles : Codes::kNibbles>,
                        kTiles<Codes::kNibbles>, kTiles<Codes::kBytes>, kTiles<Codes::kTable>,
                        Start, Finish)

}  // namespace dnnl_ops::blocks
