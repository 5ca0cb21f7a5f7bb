// Weights in blocks times float data. Each weight is formed as a float, and the products are added
// in the order of the depth, as by a float32 GEMM.
#include "kernels/matmul/blocks/reader.h"

namespace dnnl_ops::blocks {
namespace {

using namespace simd;

enum class Codes { kNibbles, kBytes, kTable };

template <Codes kCodes>
constexpr int kCodeBits = kCodes == Codes::kBytes ? 8 : 4;

// Only the low four bits of each index count.
DNNL_OPS_INLINE Vec LookUp(const float* table, BitsVec indices) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return _mm512_maskz_permutexvar_ps(0xffff, reinterpret_cast<__m512i>(indices), Load(table));
#elif defined(DNNL_OPS_BUILD_AVX2)
  const auto lanes = reinterpret_cast<__m256i>(indices);
  return _mm256_blendv_ps(_mm256_permutevar8x32_ps(Load(table), lanes),
                          _mm256_permutevar8x32_ps(Load(table + kLanes), lanes),
                          FromBits(indices << 28));
#elif defined(__aarch64__)
  const auto bytes = reinterpret_cast<uint8x16_t>((indices & 15) * 0x04040404 + 0x03020100);
  return reinterpret_cast<Vec>(
      vqtbl4q_u8(vld1q_u8_x4(reinterpret_cast<const uint8_t*>(table)), bytes));
#else
  indices &= 15;
  return Vec{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
#endif
}

// Calls body(position in the run, weights) in the order of the depth.
template <Codes kCodes, typename Body>
DNNL_OPS_INLINE void ForEachWeight(const PackedRun& packed, int64_t run_depth, const float* table,
                                   const Body& body) {
  constexpr int kPerWord = 32 / kCodeBits<kCodes>;
  const Factors<> factors = packed.FactorsFrom(0);
  _Pragma("GCC unroll 1") for (int64_t word = 0; word < run_depth / kPerWord; ++word) {
    const BitsVec words[] = {packed.Word(word, 0), packed.Word(word, 1)};
    DNNL_OPS_UNROLL
    for (int i = 0; i < kPerWord; ++i) {
      Vec weights[kPanelVectors];
      DNNL_OPS_UNROLL
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        const BitsVec shifted = words[vector] >> (i % 4 * 8 + i / 4 * 4);
        const auto code = reinterpret_cast<IntVec>(shifted & ((1 << kCodeBits<kCodes>)-1));
        const Vec value = kCodes == Codes::kTable
                              ? LookUp(table, shifted)
                              : __builtin_convertvector(code, Vec) - factors.zeros[vector];
        weights[vector] = value * factors.scales[vector];
      }
      body(word * kPerWord + i, weights);
    }
  }
}

// Keeps a tile of the sums in registers while multiply(add) calls add(position, weights).
template <int kRows, typename Multiply>
DNNL_OPS_INLINE void UpdateTile(Rows data, float* sums, const Multiply& multiply) {
  Vec tile[kRows * kPanelVectors];
  const auto place = [&](int i) DNNL_OPS_ALWAYS {
    return sums + i / kPanelVectors * kSumStride + i % kPanelVectors * kLanes;
  };
  DNNL_OPS_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i) tile[i] = Load(place(i));
  multiply([&](int64_t position, const Vec(&weights)[kPanelVectors]) DNNL_OPS_ALWAYS {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kPanelVectors; ++i) {
      const auto* row =
          reinterpret_cast<const float*>(data.first + i / kPanelVectors * data.stride);
      tile[i] = FmaByScalar(row[position], weights[i % kPanelVectors], tile[i]);
    }
  });
  DNNL_OPS_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i) Store(place(i), tile[i]);
}

template <Codes kCodes, int kRows>
void Low(const Panels& panels, Rows data, float* sums) {
  const int64_t depth = panels.layout->run_depth;
  const auto add_run = [&](int64_t run, int64_t panel, const PackedRun& packed) DNNL_OPS_ALWAYS {
    packed.FetchAhead<kCodeBits<kCodes>>();
    const Rows own{data.first + run * depth * int64_t{sizeof(float)}, data.stride};
    UpdateTile<kRows>(own, sums + panel * kPanelWidth, [&](const auto& add) DNNL_OPS_ALWAYS {
      ForEachWeight<kCodes>(packed, depth, panels.values, add);
    });
  };
  ForEachRun(panels, {0, panels.count}, add_run);
}

template <Codes kCodes>
const uint8_t* Decode(const Panels& panels, int64_t panel, void* decoded) {
  const int64_t depth = panels.layout->run_depth;
  const auto decode = [&](int64_t run, int64_t, const PackedRun& packed) DNNL_OPS_ALWAYS {
    float* to = static_cast<float*>(decoded) + run * depth * kPanelWidth;
    const auto store = [&](int64_t position, const Vec(&weights)[kPanelVectors]) DNNL_OPS_ALWAYS {
      Store(to + position * kPanelWidth, weights[0]);
      Store(to + position * kPanelWidth + kLanes, weights[1]);
    };
    ForEachWeight<kCodes>(packed, depth, panels.values, store);
  };
  return panels.starts[panel] + ForEachRun(panels, {panel, panel + 1}, decode);
}

void Tall(const void* decoded, int64_t runs, int64_t run_depth, Rows data, float* sums,
          const uint8_t* upcoming) {
  UpdateTile<kTallRows>(data, sums, [&](const auto& add) DNNL_OPS_ALWAYS {
    for (int64_t run = 0; run < runs; ++run) {
      __builtin_prefetch(upcoming + run * kLineBytes, 0, 2);
      _Pragma("GCC unroll 4") for (int64_t at = run * run_depth; at < (run + 1) * run_depth; ++at) {
        const float* from = static_cast<const float*>(decoded) + at * kPanelWidth;
        add(at, {Load(from), Load(from + kLanes)});
      }
    }
  });
}

void Start(const float* bias, int64_t rows, int64_t columns, float* sums) {
  for (int64_t i = 0; i < RoundUp(columns, kPanelWidth); i += kLanes) {
    const Vec start = bias != nullptr && i < columns ? LoadUpTo(bias + i, columns - i) : Vec{};
    for (int64_t row = 0; row < rows; ++row) Store(sums + row * kSumStride + i, start);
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

DNNL_OPS_EXPORT_KERNELS(FloatKernels, kTiles<Codes::kNibbles>, kTiles<Codes::kBytes>,
                        kTiles<Codes::kTable>, Start, Finish)

}  // namespace dnnl_ops::blocks
