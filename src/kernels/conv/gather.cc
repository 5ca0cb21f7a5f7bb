#include "kernels/conv/gather.h"

#include <algorithm>

#include "kernels/conv/filter_sums.h"
#include "kernels/matmul/sinks.h"
#include "runtime/partition.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {
namespace {

constexpr int64_t kLeastBandPixels = 48;
constexpr int64_t kMostBandPixels = 768;

// How much of the source `count` outputs span.
int64_t Extent(const ConvAxis& axis, int64_t count) {
  return (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

}  // namespace

const char* Gather::Declines(const ConvShape& shape) {
  for (const ConvAxis& axis : shape.axes) {
    if (axis.stride > 2 * axis.taps || axis.dilation > 4) return "most of a copy would go unused";
  }
  return nullptr;
}

Gather::Gather(const ConvShape& shape, bool plain_source, Target target)
    : shape_(shape),
      plain_(plain_source),
      windows_(KernelsFor<WindowKernels>(target.isa)),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      depth_(shape.SrcPerGroup() * shape.Taps()),
      format_(target, brgemm::kFloats, brgemm::Addressing::kGathered,
              {shape.groups, depth_, shape.DstPerGroup()}) {
  const auto& [depth, height, width] = shape.axes;
  const int64_t bytes_per_pixel =
      shape.src_channels * depth.taps * height.stride * width.stride * 4;
  const int64_t most_pixels =
      Clamp(target.tuning->l2_bytes / 4 / bytes_per_pixel, kLeastBandPixels, kMostBandPixels);
  band_width_ = EvenChunk(width.dst, most_pixels);
  band_rows_ = band_width_ < width.dst ? 1 : EvenChunk(height.dst, most_pixels / width.dst);
  segments_ = CeilDiv(width.dst, band_width_);
  copy_rows_ = Extent(height, band_rows_);
  copy_row_stride_ =
      brgemm::SpreadStride(Extent(width, band_width_) * (plain_ ? 1 : shape.src_channels));
}

void Gather::Pack(const float* weights, float* packed) const {
  format_.Pack({weights, 1, depth_, kFloat32}, shape_.DstPerGroup() * depth_, packed);
}

// One worker's copy, with the two lists of offsets into it.
class Gather::Band {
 public:
  // With ones, each patch has a last element that is 1, whose gradient is that of the bias.
  Band(const Gather& plan, bool with_ones)
      : plan_(plan), pixel_floats_(plan.plain_ ? 1 : plan.shape_.src_channels) {
    const auto& [depth, height, width] = plan.shape_.axes;
    const int64_t row_stride = plan.copy_row_stride_;
    const int64_t plane_floats = plan.copy_rows_ * row_stride;
    const int64_t copy_floats =
        plan.shape_.src_channels / pixel_floats_ * depth.taps * plane_floats;
    const int64_t ones = plane_floats + plan.shape_.src_channels;
    copy = scratch_.Take<float>(copy_floats + 16 + (with_ones ? ones : 0));
    pixel_offsets = scratch_.Take<int64_t>(plan.band_rows_ * plan.band_width_);
    element_offsets = scratch_.Take<int64_t>(plan.depth_ + 1);
    for (int64_t y = 0, pixel = 0; y < plan.band_rows_; ++y) {
      for (int64_t x = 0; x < plan.band_width_; ++x) {
        pixel_offsets[pixel++] = y * height.stride * row_stride + x * width.stride * pixel_floats_;
      }
    }
    GridCursor tap({depth.taps, height.taps, width.taps}, 0);  // Its image is the channel.
    for (int64_t k = 0; k < plan.depth_; ++k, tap.Advance()) {
      element_offsets[k] = tap.image * (plan.plain_ ? depth.taps * plane_floats : 1) +
                           tap.at[0] * plane_floats + tap.at[1] * height.dilation * row_stride +
                           tap.at[2] * width.dilation * pixel_floats_;
    }
    element_offsets[plan.depth_] = copy_floats + 16;  // Past what staging may overrun.
    if (with_ones) std::fill_n(copy + element_offsets[plan.depth_], ones, 1.0f);
  }

  // Copies what some rows of a plane read, and returns their pixels, counted through the
  // destination. `next`, unless null, is told what a band that follows will read.
  Range Stage(const float* src, int64_t plane, Range lines, brgemm::Upcoming* next) const {
    const auto& [depth, height, width] = plan_.shape_.axes;
    const GridCursor at({1, depth.dst, plan_.segments_}, plane);
    const int64_t x = at.at[2] * plan_.band_width_;
    const int64_t channels = plan_.shape_.src_channels / pixel_floats_;
    const int64_t row_floats = width.src * pixel_floats_;
    const int64_t stride = plan_.copy_row_stride_;
    const int64_t count = Extent(height, lines.size());
    const int64_t top = lines.begin * height.stride - height.pad;
    float* to = copy;
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t d = 0; d < depth.taps; ++d, to += plan_.copy_rows_ * stride) {
        const int64_t z = at.at[1] * depth.stride + d * depth.dilation - depth.pad;
        const Range rows =
            Inside(z, depth.src) ? StepsInside(top, 1, count, height.src) : Range{0, 0};
        std::fill_n(to, rows.begin * stride, 0.0f);
        const int64_t first = FlatIndex({depth.src, height.src, width.src},
                                        at.image * channels + channel, z, top + rows.begin, 0);
        plan_.windows_.copy_rows(
            {row_floats, (x * width.stride - width.pad) * pixel_floats_, row_floats,
             Extent(width, plan_.band_width_) * pixel_floats_, rows.size(), stride},
            src + first * pixel_floats_, to + rows.begin * stride);
        std::fill_n(to + rows.end * stride, (count - rows.end) * stride, 0.0f);
        if (next == nullptr || d + 1 < depth.taps || rows.size() == 0) continue;
        if (height.src == 1) {
          const int64_t floats = plan_.band_width_ * width.stride * pixel_floats_;
          next->Add(src + (first + x * width.stride) * pixel_floats_ + floats, floats);
        } else if (plan_.segments_ == 1) {
          next->Add(src + first * pixel_floats_ + rows.size() * row_floats,
                    lines.size() * height.stride * row_floats);
        }
      }
    }
    const int64_t first =
        FlatIndex({depth.dst, height.dst, width.dst}, at.image, at.at[1], lines.begin, x);
    return {first, first + lines.size() * Min(plan_.band_width_, width.dst - x)};
  }

  float* copy;
  int64_t* pixel_offsets;
  int64_t* element_offsets;

 private:
  const Gather& plan_;
  int64_t pixel_floats_;
  Scratch scratch_;
};

void Gather::Run(const CorrelationArgs& args) const {
  const brgemm::Panels& panels = format_.panels();
  const int64_t channels = shape_.dst_channels;
  const int64_t rows = shape_.axes[1].dst;
  // What is fetched is whichever comes from further away: the next panel, or the next band.
  const Tuning& tuning = *format_.target().tuning;
  const brgemm::KeptB weights{format_, args.packed, format_.PackedBytes() > tuning.l2_bytes / 2};
  const bool fetches_output = !tuning.absorbs_stores ||
                              tuning.ComesFromMemory(shape_.batch * shape_.DstPixels() * channels);
  const brgemm::Destination out{args.out, channels, kFloat32};
  const brgemm::DirectSink sink{panels, out.WithoutFunction(args.epilogue), args.bias,
                                shape_.DstPerGroup()};
  const auto channel = [&](int64_t unit) {
    return unit / panels.count() * shape_.DstPerGroup() + panels.Begin(unit % panels.count());
  };
  const auto run_band = [&](const Band& band, int64_t plane, Range lines, Range units) {
    brgemm::Upcoming next(lines.size() * band_width_ * channels);
    const Range pixels = band.Stage(args.in, plane, lines, &next);
    if (fetches_output) next.Add(args.out + pixels.end * channels, pixels.size() * channels);
    const brgemm::SourceOf source([&](const brgemm::Step& step) {
      brgemm::Block block(step.rows, band.copy + step.batch * shape_.SrcPerGroup(), 0, depth_);
      block.args.table = band.pixel_offsets + (step.rows.begin - pixels.begin);
      block.args.depth_offsets = band.element_offsets;
      block.upcoming = &next;
      return block;
    });
    // A block of rows fetches one run at a time.
    const int64_t blocks = weights.fetches ? 1 : Max(1, next.count());
    Drive({pixels, units},
          {panels.count(), panels.count(), pixels.size(),
           RoundUp(CeilDiv(pixels.size(), blocks), brgemm::kBandRows)},
          source, weights, sink);
    if (const Activation* function = args.epilogue.function()) {
      function->Apply(args.out + pixels.begin * channels + channel(units.begin), pixels.size(),
                      channel(units.end) - channel(units.begin), channels);
    }
  };
  Work work{1, Planes() * rows, shape_.groups * panels.count(), Cycles()};
  work.row_cost = 0.15;
  work.shared_row_cost = 0.05;
  ParallelGrid(work, [&](int64_t /*batch*/, Range own, Range units) {
    const Band band(*this, false);
    ForEachOuter(own.begin, own.end, rows, [&](int64_t plane, Range all_lines) {
      ForEachPiece(all_lines, EvenChunk(all_lines.size(), band_rows_),
                   [&](Range lines) { run_band(band, plane, lines, units); });
    });
  });
}

void Gather::Run(const WeightGradientArgs& args) const {
  const brgemm::Panels& panels = format_.panels();
  const int64_t rows = shape_.axes[1].dst;
  const int64_t bands_per_plane = CeilDiv(rows, band_rows_);
  const int64_t bands = Planes() * bands_per_plane;
  const int64_t channels = shape_.dst_channels;
  const int64_t outs = shape_.DstPerGroup();
  const int64_t part_floats = RoundUp((depth_ + 1) * channels, 16);
  const int64_t parts = SumParts(Min(bands, shape_.batch * shape_.DstPixels() / 64), part_floats);
  Scratch scratch;
  float* sums = scratch.Take<float>(parts * part_floats);
  BalancedFor(parts, Cycles(), 1, [&](int64_t begin, int64_t end) {
    Scratch own;
    const brgemm::PanelKernel& last = panels[panels.count() - 1];
    float* padded = own.Take<float>(band_rows_ * band_width_ * last.width());
    const Band band(*this, true);
    for (int64_t part = begin; part < end; ++part) {
      const Range own_bands = EvenPart(bands, parts, part);
      for (int64_t index = own_bands.begin; index < own_bands.end; ++index) {
        const int64_t top = index % bands_per_plane * band_rows_;
        const Range staged = band.Stage(args.src, index / bands_per_plane,
                                        {top, Min(rows, top + band_rows_)}, nullptr);
        const int64_t pixels = staged.size();
        for (int64_t group = 0; group < shape_.groups; ++group) {
          for (int64_t panel = 0; panel < panels.count(); ++panel) {
            const brgemm::PanelKernel& kernel = panels[panel];
            const int64_t out = group * outs + panels.Begin(panel);
            brgemm::TileArgs tile{band.copy + group * shape_.SrcPerGroup(),
                                  0,
                                  args.dst_grad + staged.begin * channels + out,
                                  channels,
                                  sums + part * part_floats + out,
                                  channels,
                                  pixels};
            // Reading whole vectors is harmless, except past the end of the array.
            const int64_t after = shape_.batch * shape_.DstPixels() - staged.end;
            if (out + kernel.width() > (after + 1) * channels) {
              pack_.pack({tile.b, channels, 1}, pixels, kernel.columns(), padded, kernel.width());
              tile.b = padded;
              tile.b_stride = kernel.width();
            }
            tile.accumulate = index == own_bands.begin ? 0 : 1;
            tile.table = band.element_offsets;
            tile.depth_offsets = band.pixel_offsets;
            tile.prefetch = args.dst_grad + staged.end * channels + out * pixels;

            kernel.RunRows(tile, brgemm::RowTiles(depth_ + 1, kernel.most_rows()),
                           pixels * kernel.columns());
          }
        }
      }
    }
  });
  pack_.add_parts(sums, part_floats, parts, (depth_ + 1) * channels, nullptr, false, sums);
  ForEachPiece({0, channels}, kStripFilters, [&](Range filters) {
    StoreFilterSums(pack_, {sums + filters.begin, channels, 1, depth_}, filters, args);
  });
}

}  // namespace dnnl_ops::conv
