#include "kernels/conv/float64.h"

#include <algorithm>

#include "runtime/parallel.h"

namespace dnnl_ops::conv {
namespace {

// Calls visit(input pixel, filter tap) for each tap of one output that is not in the padding.
template <typename Visit>
void ForEachTap(const Correlation& c, const Phase& phase, const GridCursor& pixel,
                const Visit& visit) {
  const auto& [depth, height, width] = phase.axes;
  for (int64_t d = 0; d < depth.taps; ++d) {
    for (int64_t h = 0; h < height.taps; ++h) {
      for (int64_t w = 0; w < width.taps; ++w) {
        const int64_t z = depth.Input(pixel.at[0], d);
        const int64_t y = height.Input(pixel.at[1], h);
        const int64_t x = width.Input(pixel.at[2], w);
        if (!Inside(z, c.in_size[0]) || !Inside(y, c.in_size[1]) || !Inside(x, c.in_size[2])) {
          continue;
        }
        visit(FlatIndex(c.in_size, pixel.image, z, y, x), c.FilterTap(phase, d, h, w));
      }
    }
  }
}

}  // namespace

void CorrelateFloat64(const Correlation& c, const double* in, const double* weights,
                      const double* bias, double* out, const Epilogue& epilogue) {
  const int64_t in_stride = c.WeightOffset(0, 1, 0);
  for (const Phase& phase : c.phases) {
    const int64_t pixels = c.batch * phase.Pixels();
    const int64_t cycles = pixels * c.OutChannels() * c.in_per_group * phase.Taps();
    ParallelFor(pixels, cycles, [&](int64_t begin, int64_t end) {
      GridCursor pixel(phase.Counts(), begin);
      for (int64_t i = begin; i < end; ++i, pixel.Advance()) {
        double* sums = out + c.OutChannels() * c.OutputPixel(phase, pixel.image, pixel.at);
        const double* addend = AtDistance(sums, epilogue.SumDistance(out));
        for (int64_t o = 0; o < c.OutChannels(); ++o) {
          sums[o] = (bias == nullptr ? 0 : bias[o]) + (epilogue.sum == nullptr ? 0 : addend[o]);
        }
        ForEachTap(c, phase, pixel, [&](int64_t input, int64_t tap) {
          for (int64_t o = 0; o < c.OutChannels(); ++o) {
            const int64_t group = o / c.out_per_group;
            const double* values = in + input * c.InChannels() + group * c.in_per_group;
            const double* filter = weights + c.WeightOffset(group, 0, o % c.out_per_group) + tap;
            double sum = 0;
            for (int64_t k = 0; k < c.in_per_group; ++k) sum += values[k] * filter[k * in_stride];
            sums[o] += sum;
          }
        });
        if (epilogue.activation != nullptr) epilogue.activation->Apply(sums, c.OutChannels());
      }
    });
  }
}

void WeightGradientFloat64(const Correlation& c, const double* src, const double* dst_grad,
                           double* weights_grad, double* bias_grad) {
  const Phase& phase = c.phases.front();
  const int64_t pixels = c.batch * phase.Pixels();
  const int64_t filter_size = c.in_per_group * c.Taps();
  ParallelForEach(c.OutChannels(), pixels * c.OutChannels() * filter_size, [&](int64_t o) {
    double* filter = weights_grad + o * filter_size;
    std::fill_n(filter, filter_size, 0.0);
    double total = 0;
    GridCursor pixel(phase.Counts(), 0);
    for (int64_t i = 0; i < pixels; ++i, pixel.Advance()) {
      const double gradient = dst_grad[i * c.OutChannels() + o];
      total += gradient;
      ForEachTap(c, phase, pixel, [&](int64_t input, int64_t tap) {
        const double* values = src + input * c.InChannels() + o / c.out_per_group * c.in_per_group;
        for (int64_t k = 0; k < c.in_per_group; ++k) {
          filter[k * c.Taps() + tap] += gradient * values[k];
        }
      });
    }
    if (bias_grad != nullptr) bias_grad[o] = total;
  });
}

}  // namespace dnnl_ops::conv
