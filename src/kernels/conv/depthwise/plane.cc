#include "kernels/conv/depthwise/plane.h"

#include <algorithm>

#include "dnnl_ops/types.h"
#include "kernels/matmul/panel.h"
#include "runtime/target.h"

namespace dnnl_ops::conv::depthwise {
namespace {

int64_t SpacingOf(const Sweep& sweep) { return sweep.in_stride == 1 ? sweep.dilation : 1; }

// All that the strips of a sweep have in common. A step of its taps is `taps_a_step` of the filter.
StripAxis AxisOf(const Sweep& sweep, int64_t taps_a_step) {
  return {sweep.count,
          sweep.taps,
          sweep.in_stride,
          sweep.dilation / SpacingOf(sweep),
          0,
          0,
          sweep.taps > 1 ? sweep.tap_step * taps_a_step : 0};
}

// Each row is a band, for which the caller lists the rows of the filter.
Cut SingleRows(const Sweep& sweep) {
  Cut cut;
  cut.strips = sweep.count;
  cut.kinds.push_back({1, 1, Min(2, sweep.in_stride), 1, 0, 1, 0});
  cut.stretches.push_back({0, 0, sweep.count});
  return cut;
}

}  // namespace

Cut::Cut(const Sweep& sweep, StripAxis axis, int64_t in_size, int64_t most_outputs)
    : spacing(SpacingOf(sweep)) {
  for (int64_t first = 0; first < Min(spacing, sweep.count); ++first) {
    const brgemm::RowTiles tiles(CeilDiv(sweep.count - first, spacing), most_outputs);
    strips += tiles.count;
    for (int64_t strip = 0; strip < tiles.count; strip += stretches.back().count) {
      axis.outputs = tiles[strip].size();
      const int64_t output = first + tiles[strip].begin * spacing;
      const int64_t start = sweep.Input(output);
      const Range inside = StepsInside(start, spacing, axis.Inputs(), in_size);
      axis.first = inside.begin;
      axis.end = inside.end;
      int64_t count = 1;
      if (inside.size() == axis.Inputs()) {
        // So are all that follow, up to the far padding or the next size.
        const int64_t as_large = (strip < tiles.taller ? tiles.taller : tiles.count) - strip;
        count = StepsInside(start + (axis.Inputs() - 1) * spacing,
                            axis.outputs * axis.stride * spacing, as_large, in_size)
                    .end;
      }
      const auto known = std::find_if(kinds.begin(), kinds.end(), [&](const StripAxis& kind) {
        return kind.outputs == axis.outputs && kind.first == axis.first && kind.end == axis.end;
      });
      stretches.push_back({static_cast<size_t>(known - kinds.begin()), output, count});
      if (known == kinds.end()) kinds.push_back(axis);
    }
  }
}

Plane::Plane(const Correlation& correlation, const Phase& phase, StripShape shape, Target target)
    : width_(phase.axes[2]),
      pixel_bytes_(correlation.InChannels() *
                   static_cast<int64_t>(TypeSize(static_cast<int>(shape.dtype)))),
      in_row_bytes_(correlation.in_size[2] * pixel_bytes_),
      out_row_bytes_(phase.axes[1].out_step * correlation.out_size[2] * pixel_bytes_) {
  shape.rows = AxisOf(phase.axes[1], correlation.filter_size[2]);
  shape.columns = AxisOf(width_, 1);
#if defined(__x86_64__)
  if (target.jit && correlation.InChannels() >= VectorLanes(target.isa)) {
    const StripSize most = LargestGeneratedStrip(shape, target.isa);
    generated_ = most.columns > 0 &&
                 Plan(correlation, phase, shape, most,
                      [&](const StripShape& strip) { return GeneratedStrip(strip, target.isa); });
  }
#endif
  if (!generated_) {
    Plan(correlation, phase, shape, {1, PrecompiledStrips::kMostWidth},
         KernelsFor<PrecompiledStrips>(target.isa).find);
  }
}

template <typename Find>
bool Plane::Plan(const Correlation& correlation, const Phase& phase, StripShape shape,
                 StripSize most, const Find& find) {
  const Sweep& height = phase.axes[1];
  tall_ = most.rows > 1;
  rows_ = tall_ ? Cut(height, shape.rows, correlation.in_size[1], most.rows) : SingleRows(height);
  columns_ = Cut(width_, shape.columns, correlation.in_size[2], most.columns);
  row_offsets_.resize((most.rows - 1) * shape.rows.stride + (tall_ ? height.taps : 1));
  for (size_t row = 0; row < row_offsets_.size(); ++row)
    row_offsets_[row] = static_cast<int64_t>(row) * rows_.spacing * in_row_bytes_;
  kernels_.clear();
  for (const StripAxis& rows : rows_.kinds) {
    for (const StripAxis& columns : columns_.kinds) {
      shape.rows = rows;
      shape.columns = columns;
      kernels_.push_back({shape, find(shape)});
      if (kernels_.back().run == nullptr) return false;
    }
  }
  return true;
}

Plane::Band Plane::BandAt(int64_t index) const {
  const Cut::Stretch* stretch = rows_.stretches.data();
  for (; index >= stretch->count; ++stretch) index -= stretch->count;
  const int64_t outputs = rows_.kinds[stretch->kind].outputs;
  return {stretch->kind, stretch->first_output + index * outputs * rows_.spacing, outputs};
}

void Plane::Run(StripArgs args, Band band, int64_t part, int64_t parts) const {
  const char* in = args.in;
  char* out = args.out;
  const StripAxis& rows = rows_.kinds[band.kind];
  args.row_step = rows_.spacing * in_row_bytes_;
  args.column_step = columns_.spacing * pixel_bytes_;
  args.out_row_step = rows_.spacing * out_row_bytes_;
  args.out_column_step = args.column_step * width_.out_step;
  // The last rows are those that no band before has read.
  const int64_t last_row = (args.blocks == args.blocks_end ? 0 : args.blocks_end[-1].in) +
                           (rows.end - 1) * args.row_step;
  Range strips = parts == 1 ? Range{0, columns_.strips} : EvenPart(columns_.strips, parts, part);
  for (const Cut::Stretch& stretch : columns_.stretches) {
    const Kernel& kernel = kernels_[band.kind * columns_.kinds.size() + stretch.kind];
    const StripAxis& columns = kernel.shape.columns;
    args.shape = &kernel.shape;
    args.prefetch = last_row + (columns.Inputs() - 1) * args.column_step;
    for (int64_t i = Max(0, strips.begin); i < Min(stretch.count, strips.end); ++i) {
      const int64_t output = stretch.first_output + i * columns.outputs * columns_.spacing;
      args.in = in + width_.Input(output) * pixel_bytes_;
      args.out = out + width_.Output(output) * pixel_bytes_;
      if (rows.outputs > 1) {
        args.prefetch = last_row + args.row_step +
                        (rows.outputs * rows.stride - 1) * output * columns.stride * pixel_bytes_;
        args.prefetch_out = rows.outputs * args.out_row_step +
                            (rows.outputs - 1) * width_.Output(output) * pixel_bytes_;
      }
      kernel.run(&args);
      for (int64_t row = 0; args.function != nullptr && row < rows.outputs; ++row) {
        args.function->Apply(reinterpret_cast<float*>(args.out + row * args.out_row_step),
                             columns.outputs, args.channels,
                             args.out_column_step / int64_t{sizeof(float)});
      }
    }
    strips = {strips.begin - stretch.count, strips.end - stretch.count};
  }
}

}  // namespace dnnl_ops::conv::depthwise
