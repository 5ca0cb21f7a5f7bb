#include "kernels/conv/depthwise/line.h"

#include "kernels/gemm/panel.h"
#include "runtime/cpu.h"

namespace dnnl_ops::conv::depthwise {

Line::Line(const Correlation& correlation, const Sweep& sweep, bool gradient, Target target)
    : sweep_(sweep), spacing_(sweep.in_stride == 1 ? sweep.dilation : 1) {
  StripShape shape{0,
                   sweep.taps,
                   sweep.in_stride,
                   sweep.dilation / spacing_,
                   0,
                   0,
                   sweep.taps > 1 ? sweep.tap_step : 0,
                   correlation.in_per_group,
                   gradient ? 1 : 0};
  int64_t generated_width = 0;
#if defined(__x86_64__)
  if (target.jit && sweep.taps > 0 && correlation.InChannels() >= VectorLanes(target.isa)) {
    generated_width = MostGeneratedWidth(shape, target.isa);
  }
#endif
  const auto plan = [&](int64_t most_width, auto find) {
    stretches_.clear();
    strips_ = 0;
    for (int64_t first = 0; first < Min(spacing_, sweep.count); ++first) {
      const gemm::RowTiles strips(CeilDiv(sweep.count - first, spacing_), most_width);
      strips_ += strips.count;
      for (int64_t strip = 0; strip < strips.count;) {
        shape.width = strips[strip].size();
        const int64_t output = first + strips[strip].begin * spacing_;
        const int64_t columns =
            (shape.width - 1) * shape.stride + Max(0, shape.taps - 1) * shape.dilation + 1;
        const int64_t x = sweep.Input(output);
        const Range inside = StepsInside(x, spacing_, columns, correlation.in_size[2]);
        shape.first_column = inside.begin;
        shape.end_column = inside.end;
        int64_t count = 1;
        if (inside.size() == columns) {
          // So are all that follow, up to the far padding or the next width.
          count = StepsInside(x + (columns - 1) * spacing_, shape.width * shape.stride * spacing_,
                              (strip < strips.taller ? strips.taller : strips.count) - strip,
                              correlation.in_size[2])
                      .end;
        }
        stretches_.push_back({shape, find(), output, count});
        if (stretches_.back().kernel == nullptr) return false;
        strip += count;
      }
    }
    return true;
  };
#if defined(__x86_64__)
  if (generated_width > 0 &&
      plan(generated_width, [&] { return GeneratedStrip(shape, target.isa); }))
    return;
#endif
  plan(PrecompiledStrips::kMostWidth,
       [&] { return KernelsFor<PrecompiledStrips>(target.isa).find(shape); });
}

void Line::Run(StripArgs args, int64_t part, int64_t parts) const {
  const float* in = args.in;
  float* out = args.out;
  const int64_t rows[2] = {args.prefetch[0], args.prefetch[1]};
  args.column_step = spacing_ * args.channels;
  args.out_step = spacing_ * sweep_.out_step * args.channels;
  Range strips = parts == 1 ? Range{0, strips_} : EvenPart(strips_, parts, part);
  for (const Stretch& stretch : stretches_) {
    const StripShape& shape = stretch.shape;
    args.shape = &shape;
    const int64_t ahead = (shape.width * shape.stride + 1) * args.column_step;
    args.prefetch[0] = rows[0] + ahead;
    args.prefetch[1] = rows[1] + ahead;
    for (int64_t i = Max(0, strips.begin); i < Min(stretch.count, strips.end); ++i) {
      const int64_t output = stretch.first_output + i * shape.width * spacing_;
      args.in = in + sweep_.Input(output) * args.channels;
      args.out = out + sweep_.Output(output) * args.channels;
      stretch.kernel(&args);
    }
    strips = {strips.begin - stretch.count, strips.end - stretch.count};
  }
}

}  // namespace dnnl_ops::conv::depthwise
