#include "kernels/matmul/int8/chains.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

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

// The words of four units, two to a unit.
using Words = int16_t __attribute__((vector_size(4 * sizeof(Unit))));
using Halves = uint64_t __attribute__((vector_size(sizeof(Words))));

// In the lanes of each chain's first unit: whether the word's positive weights do not fit, and
// whether its negative ones do not.
std::pair<Words, Words> Overflows(Words pairs, int length) {
  const Words low = ((pairs & 0xff) ^ kByteSign) - kByteSign;
  const Words high = pairs >> 8;
  const Words positive = (low > 0 ? low : 0) + (high > 0 ? high : 0);
  const auto overflows = [&](Words sums) -> Words {
    sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1, 6, 7, 4, 5);
    if (length == 4) sums += __builtin_shufflevector(sums, sums, 4, 5, 6, 7, 0, 1, 2, 3);
    return sums > kMostMagnitude;
  };
  return {overflows(positive), overflows(positive - low - high)};
}

// Calls take(byte) for weights of one sign in one word of a chain, until the others fit.
template <typename Take>
void FitWord(int8_t* word, int length, int sign, const Take& take) {
  // Each is a magnitude, and in its low bits the weight's place.
  constexpr int kPlaces = 16;
  int keys[8];
  int sum = 0;
  for (int i = 0; i < 2 * length; ++i) {
    const int place = i / 2 * 4 + i % 2;
    const int magnitude = std::max(word[place] * sign, 0);
    keys[i] = magnitude * kPlaces + place;
    sum += magnitude;
  }
  for (int bound = INT32_MAX; sum > kMostMagnitude; sum -= bound / kPlaces) {
    int largest = 0;
    for (int i = 0; i < 2 * length; ++i) largest = std::max(largest, keys[i] < bound ? keys[i] : 0);
    take(word + largest % kPlaces);
    bound = largest;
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
      const int64_t size =
          depth;  // Stores of bytes could change `depth`, for all the compiler knows.
#pragma omp simd
      for (int64_t i = 0; i < size; ++i) bytes[i] = from[i] ^ to_int8;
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
  for (int64_t unit = 0; unit < units; unit += 4) {
    Words pairs{};
    unit + 4 <= units ? std::memcpy(&pairs, filter + unit, 4 * sizeof(Unit))
                      : std::memcpy(&pairs, filter + unit, 2 * sizeof(Unit));
    const auto [above, below] = Overflows(pairs, length);
    const auto any = reinterpret_cast<Halves>(above | below);
    if ((any[0] | any[1]) == 0) continue;
    for (int chain = 0; chain < 8; chain += 2 * length) {
      for (const int word : {chain, chain + 1}) {
        int8_t* first = weights + 4 * unit + 2 * word;
        if (above[word] != 0) FitWord(first, length, 1, take);
        if (below[word] != 0) FitWord(first, length, -1, take);
      }
    }
  }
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
