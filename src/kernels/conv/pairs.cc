#include "kernels/conv/pairs.h"

#include <cstring>

#include "runtime/parallel.h"

namespace dnnl_ops::conv {

const float* PairWeights(const Correlation& c, const float* weights, Scratch& scratch) {
  const int64_t count = c.InChannels() * c.out_per_group * c.Taps();
  const int64_t run = c.WeightOffset(0, 1, 0);
  float* pairs = scratch.Take<float>(count);
  ParallelFor(count / run, count, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * run; first < end * run; first += run) {
      for (int64_t at = first; at < first + run; ++at) {
        uint32_t even, odd;
        std::memcpy(&even, weights + first + at, sizeof(even));
        std::memcpy(&odd, weights + first + at + run, sizeof(odd));
        const uint32_t pair = even >> 16 | (odd & 0xffff0000);
        std::memcpy(pairs + at, &pair, sizeof(pair));
      }
    }
  });
  return pairs;
}

}  // namespace dnnl_ops::conv
