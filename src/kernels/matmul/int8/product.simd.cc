// A tile of 6 rows by PanelVectors stays in registers, beside a row of B, one broadcast unit of A
// and one product. That is all 16 of AVX2's.
#include "kernels/matmul/int8/product.h"

#include "kernels/matmul/int8/byte_dots.h"
#include "kernels/matmul/int8/finish_tile.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace int8;

enum class Form { kWords, kVnniWords, kBytes, kByteMatrices };

constexpr bool IsOfBytes(Form form) { return form == Form::kBytes || form == Form::kByteMatrices; }
constexpr int StepUnits(Form form) { return form == Form::kByteMatrices ? 2 : 1; }
constexpr bool IsBuilt(Form form) {
  if (kIsa == Isa::kNeon) return form != Form::kVnniWords;
  return kIsa >= Isa::kAvx2 ? form != Form::kByteMatrices : form == Form::kWords;
}

template <Form kForm>
DNNL_OPS_INLINE BitsVec AddProducts(BitsVec sum, Unit unit, BitsVec b) {
#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2)
  const BitsVec a = BitsVec{} + unit;
  if constexpr (kForm == Form::kBytes) return AddByteDots(sum, a, b);
  if constexpr (kForm == Form::kVnniWords) return AddWordDots(sum, a, b);
  // Spelt out, since with no register to spare the compiler would spill a sum.
  BitsVec products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  return sum;
#elif defined(DNNL_OPS_BUILD_NEON)
  const auto a = __builtin_bit_cast(FourBytes, unit);
  if constexpr (kForm == Form::kBytes) return AddByteDots(sum, b, a);
  // Volatile for the reason that AddByteDots is.
  asm volatile("smlal %0.4s, %1.4h, %2.h[0]\n\tsmlal2 %0.4s, %1.8h, %2.h[1]"
               : "+&w"(sum)
               : "w"(b), "x"(a));
  return sum;
#else
  return AddPairProducts(sum, BitsVec{} + unit, b);
#endif
}

// The sums of a tile, with what one step of the depth adds to them.
template <Form kForm, int kRows, int kVectors>
struct Tile {
  DNNL_OPS_ALWAYS void Begin() {}
  DNNL_OPS_ALWAYS void Step(const Unit* a, int64_t stride, const Unit* b) {
    BitsVec columns[kVectors];
    DNNL_OPS_UNROLL
    for (int j = 0; j < kVectors; ++j) columns[j] = LoadBits(b + j * kLanes);
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; ++i) {
      Unit unit;
      __builtin_memcpy(&unit, a + i * stride, sizeof(unit));
      DNNL_OPS_UNROLL
      for (int j = 0; j < kVectors; ++j)
        sums[i][j] = AddProducts<kForm>(sums[i][j], unit, columns[j]);
    }
  }
  DNNL_OPS_ALWAYS void End() {}

  BitsVec sums[kRows][kVectors];
};

#if defined(DNNL_OPS_BUILD_NEON)
// Between Begin and End, two rows' sums lie as squares. An odd row is paired with itself.
template <int kRows, int kVectors>
struct Tile<Form::kByteMatrices, kRows, kVectors> {
  static constexpr int kPairs = (kRows + 1) / 2;

  DNNL_OPS_ALWAYS void Begin() {
    if constexpr (kRows % 2 != 0) {
      DNNL_OPS_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[kRows][j] = BitsVec{};
    }
    End();
  }
  DNNL_OPS_ALWAYS void Step(const Unit* a, int64_t stride, const Unit* b) {
    BitsVec rows[kPairs];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; i += 2)
      rows[i / 2] = LoadTwoRows(a + i * stride, a + Min(i + 1, kRows - 1) * stride);
    DNNL_OPS_UNROLL
    for (int j = 0; j < 2 * kVectors; ++j) {
      const BitsVec columns = LoadBits(b + j * kLanes);
      DNNL_OPS_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        BitsVec& square = sums[2 * pair + j / kVectors][j % kVectors];
        square = AddByteMatrices(square, rows[pair], columns);
      }
    }
  }
  DNNL_OPS_ALWAYS void End() {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kPairs * kVectors; ++i)
      SwapHalves(sums[i / kVectors * 2][i % kVectors], sums[i / kVectors * 2 + 1][i % kVectors]);
  }

  BitsVec sums[2 * kPairs][kVectors];
};
#endif

template <Form kForm, int kRows, int kVectors>
[[gnu::noinline]] void MultiplyTiles(const ProductArgs& args, Tiles& tiles) {
  constexpr int kStep = StepUnits(kForm);
  const int64_t stride = args.a_stride;
  const int64_t prefetch_step = tiles.prefetch_step;
  const char* prefetch = tiles.prefetch;
  for (int64_t done = 0; done < tiles.count; ++done) {
    Tile<kForm, kRows, kVectors> tile;
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      tile.sums[i / kVectors][i % kVectors] =
          LoadBits(tiles.start + i / kVectors * args.start_stride + i % kVectors * kLanes);
    }
    tile.Begin();
    const Unit* a = tiles.a;
    const Unit* b = tiles.b;
    const auto step = [&]() DNNL_OPS_ALWAYS {
      tile.Step(a, stride, b);
      a += kStep;
      b += kLanes * kStep * kVectors;
    };
    int64_t left = args.units;
    for (; left >= kRoundUnits; left -= kRoundUnits, prefetch += prefetch_step) {
      FetchLines(prefetch);
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRoundUnits; i += kStep) step();
    }
    _Pragma("GCC unroll 1") for (; left > 0; left -= kStep) step();
    tile.End();

    tiles.a += kRows * stride;
    tiles.start += kRows * args.start_stride;
    if constexpr (IsOfBytes(kForm)) {
      if (args.epilogue != nullptr) {
        const int64_t dst_stride = args.dst_stride;
        uint8_t* dst = args.dst + tiles.row * dst_stride + tiles.column;
        FinishTile<kRows>(*args.epilogue, tile.sums, args.first_column + tiles.column,
                          Min(kPanel, args.columns - tiles.column),
                          [&](int i) DNNL_OPS_ALWAYS { return dst + i * dst_stride; });
        tiles.row += kRows;
        continue;
      }
    }
    Sum* c = tiles.c;
    const int64_t c_stride = args.c_stride;
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      StoreBits(c + i / kVectors * c_stride + i % kVectors * kLanes,
                tile.sums[i / kVectors][i % kVectors]);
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
  const WordVec values = SplatWord(sizeof(Element) == 1 ? (value & 0xff) * 0x101 : value);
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

template <Form kForm>
void PackColumns(const Unit* rows, int64_t stride, int64_t units, int64_t width, Unit* b) {
  for (int64_t unit = 0; unit < units; unit += 4) {
    Vec four[4];
    LoadFourColumns(reinterpret_cast<const float*>(rows + unit), stride, four);
#if defined(DNNL_OPS_BUILD_NEON)
    if constexpr (kForm == Form::kByteMatrices) {
      PairColumns(four[0], four[1]);
      PairColumns(four[2], four[3]);
    } else if constexpr (kForm == Form::kWords) {
      // NEON widens half a vector at a time, so the units' first words precede their second ones.
      for (Vec& vector : four) {
        const auto words = reinterpret_cast<WordVec>(vector);
        vector =
            reinterpret_cast<Vec>(__builtin_shufflevector(words, words, 0, 2, 4, 6, 1, 3, 5, 7));
      }
    }
#endif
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
  // Arm's instructions take operands of one signedness.
  using Byte = std::conditional_t<kIsa == Isa::kNeon, int8_t, uint8_t>;
  using Element = std::conditional_t<IsOfBytes(kForm), Byte, int16_t>;
  UnitKernels kernels{};
  if constexpr (IsBuilt(kForm)) {
    kernels = {sizeof(Element),     std::is_same_v<Element, int8_t> ? kByteSign : 0,
               StepUnits(kForm),    &Stage<Element>,
               &Fill<Element>,      &SumRow<Element>,
               &PackColumns<kForm>, &MultiplyInTiles<TilesOf<kForm>>};
  }
  return kernels;
}

constexpr ProductKernels kKernels = {KernelsOf<Form::kWords>(),
                                     KernelsOf<Form::kVnniWords>(),
                                     KernelsOf<Form::kBytes>(),
                                     KernelsOf<Form::kByteMatrices>(),
                                     &Dots,
                                     &SumFilter,
                                     &SubtractZeros};

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(int8::ProductKernels, simd::kKernels)

}  // namespace dnnl_ops
