#include "kernels/rnn/low_tile.h"

#include "kernels/simd/vec.h"

namespace dnnl_ops::rnn {
namespace {

using namespace simd;

constexpr int kVectors = brgemm::UsualVectors(kIsa);
// Two multiply-adds start in a cycle, and each takes four.
constexpr int kSumsInFlight = 8;

template <int kRows, int kPanels>
void Run(const brgemm::TileArgs* shared) {
  constexpr int kAcross = kPanels * kVectors;
  const brgemm::TileArgs args = *shared;
  const auto* b = static_cast<const float*>(args.b);
  Vec sums[kRows][kAcross] = {};
  for (int64_t k = 0; k < args.depth; ++k, b += kVectors * kLanes) {
    Vec elements[kRows];
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row) elements[row] = Splat(args.a[row * args.a_stride + k]);
    DNNL_OPS_UNROLL
    for (int v = 0; v < kAcross; ++v) {
      Vec weights = Load(b + v / kVectors * args.b_step + v % kVectors * kLanes);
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
      if (args.bias != nullptr) value += Load(args.bias + v * kLanes);
      if (args.accumulate != 0) value += Load(c);
      Store(c, value);
    }
  }
}

template <int kRows>
constexpr LowTile MakeTile() {
  constexpr int kPanels = CeilDiv(kSumsInFlight, kRows * kVectors);
  if constexpr (kPanels > 1) return {&Run<kRows, kPanels>, kPanels};
  return {nullptr, 1};
}

}  // namespace

template <>
const LowTiles& LowTiles::For<kIsa>() {
  static constexpr LowTiles kTiles{{MakeTile<1>(), MakeTile<2>(), MakeTile<3>()}};
  return kTiles;
}

}  // namespace dnnl_ops::rnn
