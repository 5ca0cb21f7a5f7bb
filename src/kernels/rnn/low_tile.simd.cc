#include "kernels/rnn/low_tile.h"

#include "kernels/simd/convert.h"

namespace dnnl_ops::rnn {
namespace {

using namespace simd;

constexpr int kVectors = brgemm::UsualVectors(kIsa);
constexpr int kMostRows = 3;
// Two multiply-adds start in a cycle, and each takes four.
constexpr int kSumsInFlight = 8;

template <typename B, int kRows, int kPanels>
void Run(const brgemm::TileArgs* shared) {
  constexpr int kAcross = kPanels * kVectors;
  const brgemm::TileArgs args = *shared;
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
      if (args.accumulate != 0) value += Load(c);
      Store(c, value);
    }
  }
}

template <typename B, int kRows = kMostRows>
LowTile FindOfType(int64_t rows) {
  constexpr int kPanels = CeilDiv(kSumsInFlight, kRows * kVectors);
  if constexpr (kPanels > 1) {
    if (rows == kRows) return {&Run<B, kRows, kPanels>, kPanels};
  }
  if constexpr (kRows > 1) return FindOfType<B, kRows - 1>(rows);
  return {nullptr, 1};
}

LowTile Find(int64_t rows, int b_dtype) {
  // Only generated tiles read 16-bit weights, and the baseline has none.
  if constexpr (kIsa != kBaselineIsa) {
    if (b_dtype == kBfloat16) return FindOfType<Bfloat16>(rows);
    if (b_dtype == kFloat16) return FindOfType<Float16>(rows);
  }
  return b_dtype == kFloat32 ? FindOfType<float>(rows) : LowTile{nullptr, 1};
}

}  // namespace

template <>
const LowTiles& LowTiles::For<kIsa>() {
  static constexpr LowTiles kTiles{&Find};
  return kTiles;
}

}  // namespace dnnl_ops::rnn
