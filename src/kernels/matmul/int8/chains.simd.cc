// A tile's words take all the registers, so its 32-bit sums stay in L1 and are added to after each
// chain. Lower tiles that keep both in registers were no faster on Zen 3.
#include "kernels/matmul/int8/chains.h"

#include "kernels/matmul/int8/tiles.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace int8;

#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2)
constexpr Unit kTwoOnes = 0x10001;

// These are volatile to keep their order, in which the tile needs no more registers than there are.
DNNL_OPS_INLINE BitsVec PairProducts(BitsVec a, BitsVec b) {
  BitsVec words;
  asm volatile("vpmaddubsw %2, %1, %0" : "=v"(words) : "v"(a), "v"(b));
  return words;
}
DNNL_OPS_INLINE BitsVec AddWordProducts(BitsVec words, BitsVec a, BitsVec b) {
  BitsVec products;
  asm volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
               : "+v"(words), "=&v"(products)
               : "v"(a), "v"(b));
  return words;
}
DNNL_OPS_INLINE BitsVec Broadcast(const void* from) {
  BitsVec units;
  asm volatile("vbroadcastss %1, %0"
               : "=v"(units)
               : "m"(*static_cast<const uint8_t(*)[sizeof(Unit)]>(from)));
  return units;
}

struct ChainTiles {
  template <int kRows, int kVectors>
  [[gnu::noinline]] static void Multiply(const ProductArgs& args, Tiles& tiles) {
    const int64_t length = args.chain_length;
    const int64_t prefetch_step = tiles.prefetch_step * length / kRoundUnits;
    const char* prefetch = tiles.prefetch;
    int64_t stride = args.a_stride * int64_t{sizeof(Unit)};
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      const auto* a = reinterpret_cast<const char*>(tiles.a);
      const Unit* b = tiles.b;
      Sum* const c = tiles.c;
      for (const char* end = a + args.units * sizeof(Unit); a < end;
           a += length * sizeof(Unit), prefetch += prefetch_step) {
        const char* lower = a + 3 * stride;
        BitsVec words[kRows][kVectors];
        const auto step = [&](int unit) DNNL_OPS_ALWAYS {
          // Otherwise the compiler keeps an offset for each row and unit, most of them in memory.
          asm("" : "+r"(a), "+r"(lower), "+r"(stride));
          BitsVec columns[kVectors];
          DNNL_OPS_UNROLL
          for (int j = 0; j < kVectors; ++j, b += kLanes) columns[j] = LoadBits(b);
          DNNL_OPS_UNROLL
          for (int i = 0; i < kRows; ++i) {
            const BitsVec row =
                Broadcast((i < 3 ? a : lower) + i % 3 * stride + unit * sizeof(Unit));
            DNNL_OPS_UNROLL
            for (int j = 0; j < kVectors; ++j) {
              words[i][j] = unit == 0 ? PairProducts(row, columns[j])
                                      : AddWordProducts(words[i][j], row, columns[j]);
            }
          }
        };
        FetchLines(prefetch);
        step(0);
        step(1);
        if (length == 4) {
          step(2);
          step(3);
        }
        const BitsVec ones = Broadcast(&kTwoOnes);
        DNNL_OPS_UNROLL
        for (int i = 0; i < kRows * kVectors; ++i) {
          Sum* sums = c + i / kVectors * kBlockColumns + i % kVectors * kLanes;
          StoreBits(sums, AddPairProducts(LoadBits(sums), words[i / kVectors][i % kVectors], ones));
        }
      }
      tiles.a += kRows * args.a_stride;
      tiles.c += kRows * kBlockColumns;
    }
    tiles.prefetch = prefetch;
  }
};

void Transpose(const Unit* a, int64_t stride, int64_t rows, int64_t units, Unit* lines) {
  const int64_t height = RoundUp(rows, kLanes);
  for (int64_t row = 0; row < height; row += kLanes) {
    Unit* to = lines + row;
    for (int64_t unit = 0; unit < units; unit += 4) {
      Vec four[4];
      LoadFourColumns(reinterpret_cast<const float*>(a + row * stride + unit), stride, four);
      DNNL_OPS_UNROLL
      for (int i = 0; i < 4; ++i, to += 2 * height) {
        StoreBits(to, reinterpret_cast<WordVec>(four[i]) & 0xff);
        StoreBits(to + height, reinterpret_cast<WordVec>(four[i]) >> 8);
      }
    }
  }
}

// Leaves in `room` the outliers' part of up to a vector of columns, transposed, from `row` on.
template <int kVectors = 12>
DNNL_OPS_INLINE void MultiplyOutliers(const OutlierArgs& sparse, const uint32_t* firsts,
                                      int64_t columns, int64_t height, int64_t row) {
  for (; row + kVectors * kLanes <= height; row += kVectors * kLanes) {
    const Outlier* outlier = sparse.outliers + firsts[0];
    for (int64_t column = 0; column < kLanes; ++column) {
      BitsVec sums[kVectors] = {};
      for (const Outlier* end = sparse.outliers + firsts[Min(column + 1, columns)]; outlier < end;
           ++outlier) {
        const BitsVec weight = Broadcast(&outlier->weight);
        const Unit* line = sparse.lines + row + outlier->line * height;
        asm("" : "+r"(line));  // An address with an index would take Intel two operations.
        DNNL_OPS_UNROLL
        for (int i = 0; i < kVectors; ++i)
          sums[i] = AddPairProducts(sums[i], weight, LoadBits(line + i * kLanes));
      }
      DNNL_OPS_UNROLL
      for (int i = 0; i < kVectors; ++i)
        StoreBits(sparse.room + column * height + row + i * kLanes, sums[i]);
    }
  }
  if constexpr (kVectors > 1) MultiplyOutliers<kVectors - 1>(sparse, firsts, columns, height, row);
}

// The arguments are copies, which stores of vectors cannot alias.
void StartSums(const ProductArgs args, const OutlierArgs sparse) {
  const int64_t height = RoundUp(args.rows, kLanes);
  for (int64_t column = 0; column < args.columns; column += kLanes) {
    const uint32_t* firsts = sparse.firsts + column;
    const int64_t columns = Min(kLanes, args.columns - column);
    const bool has_outliers = firsts[0] != firsts[columns];
    if (has_outliers) MultiplyOutliers(sparse, firsts, columns, height, 0);
    const Sum* start = args.start + column;
    Sum* c = args.c + column;
    for (int64_t row = 0; row < args.rows; row += 4) {
      Vec four[4] = {};
      if (has_outliers)
        LoadFourColumns(reinterpret_cast<const float*>(sparse.room + row), height, four);
      DNNL_OPS_UNROLL
      for (int i = 0; i < 4; ++i, start += args.start_stride, c += kBlockColumns)
        StoreBits(c, LoadBits(start) + ToBits(four[i]));
    }
  }
}

void Start(const ProductArgs& args, const OutlierArgs& sparse) { StartSums(args, sparse); }

constexpr ChainKernels kKernels{&Transpose, &Start, &MultiplyInTiles<ChainTiles>};
#else
constexpr ChainKernels kKernels{};
#endif

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(int8::ChainKernels, simd::kKernels)

}  // namespace dnnl_ops
