#include "kernels/conv/depthwise/line.h"

#include "kernels/matmul/panel.h"
#include "runtime/target.h"

namespace dnnl_ops::conv::depthwise {

Line::Line(const Correlation& correlation, const Sweep& sweep, StripShape shape, Target target)
    : sweep_(sweep),
      pixel_floats_(correlation.InChannels()),
      spacing_(sweep.in_stride == 1 ? sweep.dilation : 1) {
  shape.taps = sweep.taps;
  shape.stride = sweep.in_stride;
  shape.dilation = sweep.dilation / spacing_;
  shape.tap_step = sweep.taps > 1 ? sweep.tap_step : 0;
  const int64_t size = correlation.in_size[2];
#if defined(__x86_64__)
  if (target.jit && correlation.InChannels() >= VectorLanes(target.isa)) {
    const int64_t width = MostGeneratedWidth(shape, target.isa);
    generated_ = width > 0 && Plan(shape, width, size, [&](const StripShape& strip) {
                   return GeneratedStrip(strip, target.isa);
                 });
  }
#endif
  if (!generated_) {
    Plan(shape, PrecompiledStrips::kMostWidth, size,
         KernelsFor<PrecompiledStrips>(target.isa).find);
  }
}

template <typename Find>
bool Line::Plan(StripShape shape, int64_t most_width, int64_t in_size, const Find& find) {
  stretches_.clear();
  strips_ = 0;
  for (int64_t first = 0; first < Min(spacing_, sweep_.count); ++first) {
    const brgemm::RowTiles strips(CeilDiv(sweep_.count - first, spacing_), most_width);
    strips_ += strips.count;
    for (int64_t strip = 0; strip < strips.count; strip += stretches_.back().count) {
      shape.width = strips[strip].size();
      const int64_t output = first + strips[strip].begin * spacing_;
      const int64_t columns =
          (shape.width - 1) * shape.stride + Max(0, shape.taps - 1) * shape.dilation + 1;
      const int64_t x = sweep_.Input(output);
      const Range inside = StepsInside(x, spacing_, columns, in_size);
      shape.first_column = inside.begin;
      shape.end_column = inside.end;
      int64_t count = 1;
      if (inside.size() == columns) {
        // So are all that follow, up to the far padding or the next width.
        const int64_t as_wide = (strip < strips.taller ? strips.taller : strips.count) - strip;
        count = StepsInside(x + (columns - 1) * spacing_, shape.width * shape.stride * spacing_,
                            as_wide, in_size)
                    .end;
      }
      stretches_.push_back({shape, find(shape), output, count});
      if (stretches_.back().kernel == nullptr) return false;
    }
  }
  return true;
}

void Line::Run(StripArgs args, int64_t part, int64_t parts) const {
  const float* in = args.in;
  float* out = args.out;
  const int64_t rows[2] = {args.prefetch[0], args.prefetch[1]};
  args.column_step = spacing_ * pixel_floats_;
  args.out_step = spacing_ * sweep_.out_step * pixel_floats_;
  Range strips = parts == 1 ? Range{0, strips_} : EvenPart(strips_, parts, part);
  for (const Stretch& stretch : stretches_) {
    const StripShape& shape = stretch.shape;
    args.shape = &shape;
    const int64_t ahead = (shape.width * shape.stride + 1) * args.column_step;
    args.prefetch[0] = rows[0] + ahead;
    args.prefetch[1] = rows[1] + ahead;
    for (int64_t i = Max(0, strips.begin); i < Min(stretch.count, strips.end); ++i) {
      const int64_t output = stretch.first_output + i * shape.width * spacing_;
      args.in = in + sweep_.Input(output) * pixel_floats_;
      args.out = out + sweep_.Output(output) * pixel_floats_;
      stretch.kernel(&args);
      if (args.function != nullptr)
        args.function->Apply(args.out, shape.width, args.channels, args.out_step);
    }
    strips = {strips.begin - stretch.count, strips.end - stretch.count};
  }
}

}  // namespace dnnl_ops::conv::depthwise
