#include "kernels/conv/filter_sums.h"

#include "runtime/scratch.h"

namespace dnnl_ops::conv {

void StoreFilterSums(const brgemm::PackKernels& pack, const FilterSums& sums, Range filters,
                     const WeightGradientArgs& args) {
  const brgemm::MatrixView rows{sums.data, sums.stride, 1};
  const int64_t filter_floats = sums.taps * sums.channels;
  const int64_t width = RoundUp(filters.size(), 16);
  // The rows are put in the weights' order on the way, as many as stay in L1.
  const int64_t most_channels = Min(sums.channels, RoundUp(CeilDiv(128, sums.taps), 16));
  Scratch scratch;
  float* ordered = scratch.Take<float>(most_channels * sums.taps * width);
  for (int64_t channel = 0; channel < sums.channels; channel += most_channels) {
    const int64_t count = Min(most_channels, sums.channels - channel);
    for (int64_t tap = 0; tap < sums.taps; ++tap) {
      pack.pack(rows.From(tap * sums.channels + channel, 0), count, filters.size(),
                ordered + tap * width, sums.taps * width);
    }
    pack.copy({ordered, 1, width}, filters.size(), count * sums.taps,
              args.weights_grad + filters.begin * filter_floats + channel * sums.taps,
              filter_floats);
  }
  if (args.bias_grad != nullptr) {
    pack.copy(rows.From(filter_floats, 0), 1, filters.size(), args.bias_grad + filters.begin, 0);
  }
}

}  // namespace dnnl_ops::conv
