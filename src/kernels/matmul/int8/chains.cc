#include "kernels/matmul/int8/chains.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::int8 {
namespace {

constexpr int kMostMagnitude = 128;

// Cycles of Zen 3 for a vector of results, as measured in L1. The first four are for each unit of
// four bytes, or for each outlier.
constexpr double kWidenedCycles = 1.36;
constexpr double kShortChainCycles = 0.89;
constexpr double kLongChainCycles = 0.79;
constexpr double kOutlierCycles = 1.2;
constexpr double kStartCycles = 1;
constexpr double kTransposeCycles = 3;

// Eight weights, of which each half of a unit is a word.
using Words = int16_t __attribute__((vector_size(8 * sizeof(int16_t))));

// Whether all words of the chains in eight units fit.
bool EightUnitsFit(const Unit* units, int length) {
  using Pairs = int32_t __attribute__((vector_size(sizeof(Words))));
  Words positive[2];
  Words negative[2];
  for (int half = 0; half < 2; ++half) {
    Words pairs;
    std::memcpy(&pairs, units + 4 * half, sizeof(pairs));
    const Words low = reinterpret_cast<Words>(reinterpret_cast<Pairs>(pairs & 0xff) * 0x100) >> 8;
    const Words high = pairs >> 8;
    positive[half] = (low > 0 ? low : 0) + (high > 0 ? high : 0);
    negative[half] = positive[half] - low - high;
  }
  Words over{};
  for (Words sums : {positive[0], positive[1], negative[0], negative[1]}) {
    sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1, 6, 7, 4, 5);
    if (length == 4) sums += __builtin_shufflevector(sums, sums, 4, 5, 6, 7, 0, 1, 2, 3);
    over |= sums > kMostMagnitude;
  }
  uint64_t halves[2];
  std::memcpy(halves, &over, sizeof(halves));
  return (halves[0] | halves[1]) == 0;
}

// Calls take(byte) for weights of one sign in one word of a chain, until the others fit.
template <typename Take>
void FitWord(int8_t* word, int length, int sign, const Take& take) {
  for (;;) {
    int sum = 0;
    int8_t* largest = word;
    for (int i = 0; i < 2 * length; ++i) {
      int8_t* weight = word + i / 2 * sizeof(Unit) + i % 2;
      sum += std::max(*weight * sign, 0);
      largest = *weight * sign > *largest * sign ? weight : largest;
    }
    if (sum <= kMostMagnitude) return;
    take(largest);
  }
}

// Stops counting past `most`.
int64_t CountOutliers(const uint8_t* weights, int64_t filters, int64_t depth, int64_t stride,
                      int flip, int length, int64_t most) {
  const int64_t units = RoundUp(CeilDiv(depth, 4), length);
  std::atomic<int64_t> count{0};
  ParallelFor(filters, filters * depth, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    Unit* filter = scratch.Take<Unit>(units);
    std::fill_n(filter, units, 0);
    auto* bytes = reinterpret_cast<uint8_t*>(filter);
    const auto to_int8 = static_cast<uint8_t>(flip ^ kByteSign);
    std::vector<Outlier> outliers;
    for (int64_t row = begin; row < end && count <= most; ++row) {
      const uint8_t* from = weights + row * stride;
      std::transform(from, from + depth, bytes, [=](uint8_t byte) { return byte ^ to_int8; });
      outliers.clear();
      TakeOutliers(filter, units, length, &outliers);
      count += static_cast<int64_t>(outliers.size());
    }
  });
  return count;
}

}  // namespace

void TakeOutliers(Unit* filter, int64_t units, int length, std::vector<Outlier>* outliers) {
  auto* weights = reinterpret_cast<int8_t*>(filter);
  const auto take = [&](int8_t* weight) {
    const auto at = static_cast<uint64_t>(weight - weights);
    outliers->push_back({Unit{static_cast<uint16_t>(*weight)} << (at & 2) * 8,
                         static_cast<uint32_t>(at / 4 * 2 + at % 2)});
    *weight = 0;
  };
  ForEachPiece({0, units}, 8, [&](Range piece) {
    if (piece.size() == 8 && EightUnitsFit(filter + piece.begin, length)) return;
    for (int64_t unit = piece.begin; unit < piece.end; unit += length) {
      for (const int64_t first : {4 * unit, 4 * unit + 2}) {
        for (const int sign : {1, -1}) FitWord(weights + first, length, sign, take);
      }
    }
  });
}

double Chains::Cost(int64_t filters, int64_t depth) const {
  if (length == 0) return 1;
  const auto units = static_cast<double>(CeilDiv(depth, 4));
  double cycles = kStartCycles + static_cast<double>(RoundUp(CeilDiv(depth, 4), length)) *
                                     (length == 2 ? kShortChainCycles : kLongChainCycles);
  if (outlier_shares > 0) {
    cycles += units * outlier_shares / kShares * kOutlierCycles +
              (1 + units / static_cast<double>(filters)) * kTransposeCycles;
  }
  return cycles / (units * kWidenedCycles);
}

Chains Chains::Choose(const uint8_t* weights, int64_t filters, int64_t depth, int64_t stride,
                      int flip) {
  Chains best;
  if (depth == 0 || depth > INT32_MAX) return best;
  for (const int16_t length : {int16_t{2}, int16_t{4}}) {
    // The most outliers with which such chains would still gain.
    Chains chains{length, kShares};
    while (chains.outlier_shares >= 0 && chains.Cost(filters, depth) >= best.Cost(filters, depth))
      --chains.outlier_shares;
    const int64_t most = chains.MostOutliers(filters, depth);
    if (most < 0) continue;
    const int64_t count = CountOutliers(weights, filters, depth, stride, flip, length, most);
    if (count > Min(most, INT32_MAX)) break;
    const int64_t share = Chains{length, 1}.MostOutliers(filters, depth);
    best = {length, static_cast<int16_t>(CeilDiv(count, share))};
  }
  return best;
}

}  // namespace dnnl_ops::int8
