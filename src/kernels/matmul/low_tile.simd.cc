#include "kernels/matmul/low_tile.h"

#include "kernels/epilogue.h"
#include "kernels/simd/convert.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops::brgemm {
namespace {

using namespace simd;

constexpr int kVectors = UsualVectors(kIsa);
// Two multiply-adds start in a cycle, and each takes four.
constexpr int kSumsInFlight = 8;

template <typename B, int kRows, int kPanels>
void Run(const TileArgs* shared) {
  constexpr int kAcross = kPanels * kVectors;
  const TileArgs args = *shared;
  const auto* b = reinterpret_cast<const B*>(args.b);
  Vec sums[kRows][kAcross];
  DNNL_OPS_UNROLL
  for (int v = 0; v < kAcross; ++v) {
    const Vec start = args.bias != nullptr ? Load(args.bias + v * kLanes) : Vec{};
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row) sums[row][v] = start;
  }
  for (int64_t k = 0; k < args.depth; ++k, b += kVectors * kLanes) {
    Vec elements[kRows];
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row) elements[row] = Splat(args.a[row * args.a_stride + k]);
    DNNL_OPS_UNROLL
    for (int v = 0; v < kAcross; ++v) {
      Vec weights = LoadAsFloats(b + v / kVectors * args.b_step + v % kVectors * kLanes);
      if (kRows > 1) KeepInRegister(weights);
      DNNL_OPS_UNROLL
      for (int row = 0; row < kRows; ++row)
        sums[row][v] = Fma(elements[row], weights, sums[row][v]);
    }
  }
  DNNL_OPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    DNNL_OPS_UNROLL
    for (int v = 0; v < kAcross; ++v) {
      float* c = args.c + row * args.c_stride + v * kLanes;
      Vec value = sums[row][v];
      if (args.accumulate != 0) value += Load(AtDistance(c, args.addend_distance));
      Store(c, args.bounds != nullptr ? Clamped(value, args.bounds) : value);
    }
  }
}

template <typename B, int kRows, int kPanels>
void Fill(LowTiles* tiles) {
  tiles->by_panels[kPanels - 1] = &Run<B, kRows, kPanels>;
  if constexpr (kPanels > 1) Fill<B, kRows, kPanels - 1>(tiles);
}

template <typename B, int kRows = kMostLowRows>
void FindOfType(int64_t rows, LowTiles* tiles) {
  constexpr int kPanels = CeilDiv(kSumsInFlight, kRows * kVectors);
  if constexpr (kPanels > 1) {
    if (rows == kRows) {
      tiles->most_panels = kPanels;
      Fill<B, kRows, kPanels>(tiles);
    }
  }
  if constexpr (kRows > 1) FindOfType<B, kRows - 1>(rows, tiles);
}

LowTiles Find(int64_t rows, int b_dtype) {
  LowTiles tiles{{}, 1};
  // Only generated tiles read 16-bit weights, and there are none below AVX2.
  if constexpr (kIsa >= Isa::kAvx2) {
    if (b_dtype == kBfloat16) FindOfType<Bfloat16>(rows, &tiles);
    if (b_dtype == kFloat16) FindOfType<Float16>(rows, &tiles);
  }
  if (b_dtype == kFloat32) FindOfType<float>(rows, &tiles);
  return tiles;
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(LowTileKernels, &Find)

}  // namespace dnnl_ops::brgemm
