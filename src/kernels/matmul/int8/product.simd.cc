// A tile of 6 rows by PanelVectors stays in registers, beside a row of B, one broadcast unit of A
// and one product. That is all 16 of AVX2's.
#include "kernels/matmul/int8/product.h"

#include "kernels/matmul/int8/tiles.h"
#include "kernels/quantization/byte_output.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace int8;

enum class Form { kWords, kVnniWords, kBytes };

template <Form kForm>
DNNL_OPS_INLINE BitsVec AddProducts(BitsVec sum, BitsVec a, BitsVec b) {
#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2)
  // Spelt out, since the file is not compiled for VNNI, and since with no register to spare the
  // compiler would spill a sum.
  if constexpr (kForm == Form::kBytes) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  } else if constexpr (kForm == Form::kVnniWords) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  } else {
    BitsVec products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  }
  return sum;
#elif defined(__aarch64__)
  // All lanes of `a` are alike, so its words need no parting.
  const int16x4_t pair = vget_low_s16(reinterpret_cast<int16x8_t>(a));
  const auto pairs = reinterpret_cast<IntVec>(b);
  const IntVec low = vmlal_lane_s16(reinterpret_cast<IntVec>(sum), vmovn_s32(pairs), pair, 0);
  return reinterpret_cast<BitsVec>(vmlal_lane_s16(low, vshrn_n_s32(pairs, 16), pair, 1));
#else
  return AddPairProducts(sum, a, b);
#endif
}

// In shallow layers, storing the sums and loading them again would cost a fifth of the time.
template <int kRows, int kVectors>
DNNL_OPS_INLINE void FinishTile(const ProductArgs& args, const BitsVec (&sums)[kRows][kVectors],
                                uint8_t* dst) {
  const Epilogue& epilogue = *args.epilogue;
  Vec values[kRows][kVectors];
  DNNL_OPS_UNROLL
  for (int j = 0; j < kVectors; ++j) {
    const Vec scale = Load(epilogue.scales + args.first_column + j * kLanes);
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; ++i) values[i][j] = Scale<false>(sums[i][j], scale, Vec{});
  }
  if (epilogue.biases != nullptr) {
    DNNL_OPS_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const Vec bias = Load(epilogue.biases + args.first_column + j * kLanes);
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRows; ++i) values[i][j] = AddBias(values[i][j], bias);
    }
  }
  const ByteOutput output(epilogue.bytes);
  const int64_t columns = args.columns;
  const int64_t stride = args.dst_stride;
  DNNL_OPS_UNROLL
  for (int i = 0; i < kRows; ++i) {
    IntVec rounded[4] = {};
    DNNL_OPS_UNROLL
    for (int j = 0; j < kVectors; ++j) rounded[j] = RoundToInts(values[i][j]);
    StoreFirstBytes(dst + i * stride, output(rounded), columns);
  }
}

template <Form kForm, int kRows, int kVectors>
[[gnu::noinline]] void MultiplyTiles(const ProductArgs& args, Tiles& tiles) {
  const int64_t stride = args.a_stride;
  const int64_t prefetch_step = tiles.prefetch_step;
  const char* prefetch = tiles.prefetch;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    BitsVec sums[kRows][kVectors];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i / kVectors][i % kVectors] =
          LoadBits(tiles.start + i / kVectors * args.start_stride + i % kVectors * kLanes);
    }
    const Unit* a = tiles.a;
    const Unit* b = tiles.b;
    const auto step = [&]() DNNL_OPS_ALWAYS {
      BitsVec columns[kVectors];
      DNNL_OPS_UNROLL
      for (int j = 0; j < kVectors; ++j) columns[j] = LoadBits(b + j * kLanes);
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRows; ++i) {
        Unit unit;
        __builtin_memcpy(&unit, a + i * stride, sizeof(unit));
        DNNL_OPS_UNROLL
        for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = AddProducts<kForm>(sums[i][j], BitsVec{} + unit, columns[j]);
        }
      }
      ++a;
      b += kVectors * kLanes;
    };
    int64_t left = args.units;
    for (; left >= kRoundUnits; left -= kRoundUnits, prefetch += prefetch_step) {
      FetchLines(prefetch);
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRoundUnits; ++i) step();
    }
    _Pragma("GCC unroll 1") for (; left > 0; --left) step();

    tiles.a += kRows * stride;
    tiles.start += kRows * args.start_stride;
    if constexpr (kForm == Form::kBytes) {
      if (args.epilogue != nullptr) {
        FinishTile(args, sums, tiles.dst);
        tiles.dst += kRows * args.dst_stride;
        continue;
      }
    }
    Sum* c = tiles.c;
    const int64_t c_stride = args.c_stride;
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      StoreBits(c + i / kVectors * c_stride + i % kVectors * kLanes,
                sums[i / kVectors][i % kVectors]);
    }
    tiles.c += kRows * c_stride;
  }
  tiles.prefetch = prefetch;
}

template <Form kForm>
struct TilesOf {
  template <int kRows, int kVectors>
  DNNL_OPS_INLINE void Multiply(const ProductArgs& args, Tiles& tiles) {
    MultiplyTiles<kForm, kRows, kVectors>(args, tiles);
  }
};

template <int kRows>
void DotRows(const DotsArgs& args) {
  constexpr int kColumns = kRows <= 2 ? 4 : 2;
  const WordVec flip = SplatWord(args.weight_flip);
  for (int64_t first = 0; first < args.columns; first += kColumns) {
    const uint8_t* weights[kColumns];
    WordVec zeros[kColumns];
    DNNL_OPS_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      const int64_t column = Min(first + j, args.columns - 1);
      weights[j] = args.weights + column * args.weight_stride;
      zeros[j] = SplatWord(kByteSign + (args.weight_zeros ? args.weight_zeros[column] : 0));
    }
    BitsVec sums[kRows][kColumns] = {};
    const auto step = [&](int64_t at, const auto& load) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        const auto b = reinterpret_cast<BitsVec>((load(weights[j] + at) ^ flip) - zeros[j]);
        DNNL_OPS_UNROLL
        for (int i = 0; i < kRows; ++i) {
          sums[i][j] =
              AddPairProducts(sums[i][j], b, LoadBits(args.a + i * args.a_stride + (at >> 1)));
        }
      }
    };
    const int64_t ahead = kColumns * args.weight_stride;
    int64_t at = 0;
    for (; at + kWords <= args.depth; at += kWords) {
      step(at, [&](const uint8_t* from) DNNL_OPS_ALWAYS {
        __builtin_prefetch(from + ahead, 0, 2);
        return LoadBytesAsWords(from);
      });
    }
    if (at < args.depth) {
      step(at, [&](const uint8_t* from)
                   DNNL_OPS_ALWAYS { return LoadFirstBytesAsWords(from, args.depth - at); });
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kColumns; ++i) {
      const BitsVec lanes = sums[i / kColumns][i % kColumns];
      Sum sum = args.start[first + i % kColumns];
      for (int lane = 0; lane < kLanes; ++lane) sum += lanes[lane];
      args.c[i / kColumns * args.c_stride + first + i % kColumns] = sum;
    }
  }
}

void Dots(const DotsArgs& args) {
  static constexpr void (*kByRows[kMostDotRows])(const DotsArgs&) = {&DotRows<1>, &DotRows<2>,
                                                                     &DotRows<3>, &DotRows<4>};
  kByRows[args.rows - 1](args);
}

template <typename Element>
void Stage(const StageArgs& args, Unit* to, int64_t at, int64_t rows, int64_t count) {
  using Vector = std::conditional_t<sizeof(Element) == 1, ByteVec, WordVec>;
  using Lane = std::make_unsigned_t<Element>;
  constexpr int64_t kStep = sizeof(Vec) / sizeof(Element);
  const Vector flip = Vector{} + static_cast<Lane>(args.flip);
  const Vector shift = Vector{} + static_cast<Lane>(args.shift);
  const auto convert = [&](const uint8_t* from, Element* into) DNNL_OPS_ALWAYS {
    if constexpr (sizeof(Element) == 1) {
      StoreBits(into, (LoadBits<ByteVec>(from) ^ flip) - shift);
    } else {
      StoreBits(into, (LoadBytesAsWords(from) ^ flip) - shift);
    }
  };
  const StageArgs own = args;  // Stores could change `args`, as far as the compiler knows.
  const int64_t last = (count - 1) / kStep * kStep;
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* from = own.from + row * own.from_stride;
    Element* into = reinterpret_cast<Element*>(to + row * own.to_stride) + at;
    for (int64_t i = 0; i < last; i += kStep) convert(from + i, into + i);
    if (__builtin_expect(own.end - from >= last + kStep, 1)) {
      convert(from + last, into + last);
    } else {
      uint8_t tail[kStep] = {};
      CopyFew<kStep>(tail, from + last, count - last);
      convert(tail, into + last);
    }
  }
}

template <typename Element>
void Fill(int value, int64_t to_stride, Unit* to, int64_t at, int64_t rows, int64_t count) {
  constexpr int64_t kStep = sizeof(Vec) / sizeof(Element);
  const WordVec values = SplatWord(sizeof(Element) == 1 ? value * 0x101 : value);
  for (int64_t row = 0; row < rows; ++row) {
    Element* into = reinterpret_cast<Element*>(to + row * to_stride) + at;
    for (int64_t i = 0; i < count; i += kStep) StoreBits(into + i, values);
  }
}

template <typename Element>
Sum SumRow(const Unit* row, int64_t count) {
  Sum sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += reinterpret_cast<const Element*>(row)[i];
  return sum;
}

Sum SumFilter(const uint8_t* weights, int64_t count, int flip) {
  Sum sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<uint8_t>(weights[i] ^ flip);
  return sum - static_cast<Sum>(count * kByteSign);
}

void PackColumns(const Unit* rows, int64_t stride, int64_t units, int64_t width, Unit* b) {
  for (int64_t unit = 0; unit < units; unit += 4) {
    Vec four[4];
    LoadFourColumns(reinterpret_cast<const float*>(rows + unit), stride, four);
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (unit + i < units) StoreBits(b + (unit + i) * width, four[i]);
    }
  }
}

void SubtractZeros(const ProductArgs& args, const Sum* row_sums, const int32_t* weight_zeros) {
  for (int64_t at = 0; at < args.columns; at += kLanes) {
    const BitsVec start = LoadBits(args.start + at);
    const BitsVec zeros = LoadBits(weight_zeros + at);
    for (int64_t row = 0; row < args.rows; ++row) {
      StoreBits(args.c + row * args.c_stride + at, start - zeros * row_sums[row]);
    }
  }
}

template <Form kForm>
constexpr UnitKernels KernelsOf() {
  using Element = std::conditional_t<kForm == Form::kBytes, uint8_t, int16_t>;
  UnitKernels kernels{sizeof(Element), &Stage<Element>, &Fill<Element>, &SumRow<Element>, nullptr};
  if constexpr (kForm == Form::kWords || kIsa == Isa::kAvx512)
    kernels.multiply = &MultiplyInTiles<TilesOf<kForm>>;
  return kernels;
}

constexpr ProductKernels kKernels = {KernelsOf<Form::kWords>(),
                                     KernelsOf<Form::kVnniWords>(),
                                     KernelsOf<Form::kBytes>(),
                                     &Dots,
                                     &SumFilter,
                                     &PackColumns,
                                     &SubtractZeros};

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(int8::ProductKernels, simd::kKernels)

}  // namespace dnnl_ops
