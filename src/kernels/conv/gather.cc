#include "kernels/conv/gather.h"

#include <algorithm>

#include "kernels/conv/filter_sums.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {
namespace {

constexpr int64_t kLeastBandPixels = 48;
constexpr int64_t kMostBandPixels = 384;

// How much of the source `count` outputs span.
int64_t Extent(const ConvAxis& axis, int64_t count) {
  return (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

}  // namespace

struct Gather::Band {
  const float* copy;
  const int64_t* pixel_offsets;
  const int64_t* element_offsets;
  // Counted through the whole destination.
  Range pixels;
};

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
      tuning_(*target.tuning),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      panels_(target, brgemm::Addressing::kGathered, shape.DstPerGroup()),
      depth_(shape.SrcPerGroup() * shape.Taps()) {
  const auto& [depth, height, width] = shape.axes;
  const int64_t bytes_per_pixel =
      shape.src_channels * depth.taps * height.stride * width.stride * 4;
  const int64_t most_pixels =
      Clamp(tuning_.l2_bytes / 4 / bytes_per_pixel, kLeastBandPixels, kMostBandPixels);
  band_width_ = EvenChunk(width.dst, most_pixels);
  band_rows_ = band_width_ < width.dst ? 1 : EvenChunk(height.dst, most_pixels / width.dst);
  band_grid_ = {depth.dst, CeilDiv(height.dst, band_rows_), CeilDiv(width.dst, band_width_)};
  bands_ = shape.batch * band_grid_[0] * band_grid_[1] * band_grid_[2];
  copy_rows_ = Extent(height, band_rows_);
  copy_row_stride_ =
      brgemm::SpreadStride(Extent(width, band_width_) * (plain_ ? 1 : shape.src_channels));
}

void Gather::Pack(const float* weights, float* packed) const {
  for (int64_t group = 0; group < shape_.groups; ++group) {
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      const Range outs = panels_.Columns(panel);
      pack_.pack({weights + (group * shape_.DstPerGroup() + outs.begin) * depth_, 1, depth_},
                 depth_, outs.size(), packed, panels_[panel].width());
      packed += depth_ * panels_[panel].width();
    }
  }
}

void Gather::Stage(const float* src, const GridCursor& band, float* copy) const {
  const auto& [depth, height, width] = shape_.axes;
  const int64_t planes = plain_ ? shape_.src_channels : 1;
  const int64_t pixel_floats = plain_ ? 1 : shape_.src_channels;
  const int64_t row_floats = width.src * pixel_floats;
  const int64_t top = band.at[1] * band_rows_ * height.stride - height.pad;
  const int64_t left = (band.at[2] * band_width_ * width.stride - width.pad) * pixel_floats;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t d = 0; d < depth.taps; ++d, copy += copy_rows_ * copy_row_stride_) {
      const int64_t z = band.at[0] * depth.stride + d * depth.dilation - depth.pad;
      const Range rows =
          Inside(z, depth.src) ? StepsInside(top, 1, copy_rows_, height.src) : Range{0, 0};
      std::fill_n(copy, rows.begin * copy_row_stride_, 0.0f);
      const int64_t first = FlatIndex({depth.src, height.src, width.src},
                                      band.image * planes + plane, z, top + rows.begin, 0);
      windows_.copy_rows({row_floats, left, row_floats, Extent(width, band_width_) * pixel_floats,
                          rows.size(), copy_row_stride_},
                         src + first * pixel_floats, copy + rows.begin * copy_row_stride_);
      std::fill_n(copy + rows.end * copy_row_stride_, (copy_rows_ - rows.end) * copy_row_stride_,
                  0.0f);
    }
  }
}

// With ones, each patch has a last element that is 1, whose gradient is that of the bias.
template <typename Visit>
void Gather::ForEachBand(const float* src, Range bands, bool with_ones, const Visit& visit) const {
  const auto& [depth, height, width] = shape_.axes;
  const int64_t pixel_floats = plain_ ? 1 : shape_.src_channels;
  const int64_t plane_floats = copy_rows_ * copy_row_stride_;
  const int64_t copy_floats = (plain_ ? shape_.src_channels : 1) * depth.taps * plane_floats;
  const int64_t ones = plane_floats + shape_.src_channels;
  Scratch scratch;
  float* copy = scratch.Take<float>(copy_floats + 16 + (with_ones ? ones : 0));
  auto* pixel_offsets = scratch.Take<int64_t>(band_rows_ * band_width_);
  auto* element_offsets = scratch.Take<int64_t>(depth_ + 1);
  for (int64_t y = 0, pixel = 0; y < band_rows_; ++y) {
    for (int64_t x = 0; x < band_width_; ++x) {
      pixel_offsets[pixel++] =
          y * height.stride * copy_row_stride_ + x * width.stride * pixel_floats;
    }
  }
  GridCursor tap({depth.taps, height.taps, width.taps}, 0);  // Its image is the channel.
  for (int64_t k = 0; k < depth_; ++k, tap.Advance()) {
    element_offsets[k] = tap.image * (plain_ ? depth.taps * plane_floats : 1) +
                         tap.at[0] * plane_floats + tap.at[1] * height.dilation * copy_row_stride_ +
                         tap.at[2] * width.dilation * pixel_floats;
  }
  element_offsets[depth_] = copy_floats + 16;  // Past what staging may overrun.
  if (with_ones) std::fill_n(copy + element_offsets[depth_], ones, 1.0f);

  GridCursor band(band_grid_, bands.begin);
  for (int64_t i = 0; i < bands.size(); ++i, band.Advance()) {
    const int64_t y = band.at[1] * band_rows_;
    const int64_t x = band.at[2] * band_width_;
    const int64_t first =
        FlatIndex({depth.dst, height.dst, width.dst}, band.image, band.at[0], y, x);
    const int64_t count = Min(band_rows_, height.dst - y) * Min(band_width_, width.dst - x);
    Stage(src, band, copy);
    visit(Band{copy, pixel_offsets, element_offsets, {first, first + count}});
  }
}

void Gather::Run(const CorrelationArgs& args) const {
  const int64_t channels = shape_.dst_channels;
  const bool streams_weights = PackedFloats() * int64_t{sizeof(float)} > tuning_.l2_bytes / 2;
  // Two threads may share a band, each with its own copy.
  constexpr int64_t kSlices = 4;
  BalancedFor(bands_ * kSlices, Cycles(), kSlices, [&](int64_t begin, int64_t end) {
    int64_t slice = begin / kSlices * kSlices;
    ForEachBand(args.in, {begin / kSlices, CeilDiv(end, kSlices)}, false, [&](Band band) {
      const int64_t skipped = band.pixels.size() * Max(0, begin - slice) / kSlices;
      const int64_t taken = band.pixels.size() * Min(kSlices, end - slice) / kSlices;
      slice += kSlices;
      if (taken == skipped) return;
      band.pixel_offsets += skipped;
      band.pixels = {band.pixels.begin + skipped, band.pixels.begin + taken};
      const float* weights = args.packed;
      for (int64_t group = 0; group < shape_.groups; ++group) {
        for (int64_t panel = 0; panel < panels_.count(); ++panel) {
          const brgemm::PanelKernel& kernel = panels_[panel];
          const int64_t out = group * shape_.DstPerGroup() + panels_.Begin(panel);
          brgemm::TileArgs tile{
              band.copy + group * shape_.SrcPerGroup(),      0,        weights, kernel.width(),
              args.out + band.pixels.begin * channels + out, channels, depth_};
          tile.bias = args.bias == nullptr ? nullptr : args.bias + out;
          tile.accumulate = args.epilogue.sum != nullptr ? 1 : 0;
          tile.addend_distance = args.epilogue.SumDistance(args.out);
          tile.bounds = args.epilogue.bounds();
          tile.table = band.pixel_offsets;
          tile.depth_offsets = band.element_offsets;
          weights += depth_ * kernel.width();
          // Whichever comes from further away: the next panel, or this panel's share of the next
          // output.
          const int64_t ahead = (streams_weights ? depth_ : band.pixels.size()) * kernel.width();
          tile.prefetch = streams_weights
                              ? weights
                              : args.out + band.pixels.end * channels + out * band.pixels.size();

          kernel.RunRows(tile, brgemm::RowTiles(band.pixels.size(), kernel.most_rows()), ahead);
        }
      }
      if (const Activation* function = args.epilogue.function()) {
        function->Apply(args.out + band.pixels.begin * channels, band.pixels.size(), channels,
                        channels);
      }
    });
  });
}

void Gather::Run(const WeightGradientArgs& args) const {
  const int64_t channels = shape_.dst_channels;
  const int64_t outs = shape_.DstPerGroup();
  const int64_t part_floats = RoundUp((depth_ + 1) * channels, 16);
  const int64_t parts = SumParts(Min(bands_, shape_.batch * shape_.DstPixels() / 64), part_floats);
  Scratch scratch;
  float* sums = scratch.Take<float>(parts * part_floats);
  BalancedFor(parts, Cycles(), 1, [&](int64_t begin, int64_t end) {
    Scratch own;
    const brgemm::PanelKernel& last = panels_[panels_.count() - 1];
    float* padded = own.Take<float>(band_rows_ * band_width_ * last.width());
    for (int64_t part = begin; part < end; ++part) {
      bool first = true;
      ForEachBand(args.src, EvenPart(bands_, parts, part), true, [&](const Band& band) {
        const int64_t pixels = band.pixels.size();
        for (int64_t group = 0; group < shape_.groups; ++group) {
          for (int64_t panel = 0; panel < panels_.count(); ++panel) {
            const brgemm::PanelKernel& kernel = panels_[panel];
            const int64_t out = group * outs + panels_.Begin(panel);
            brgemm::TileArgs tile{band.copy + group * shape_.SrcPerGroup(),
                                  0,
                                  args.dst_grad + band.pixels.begin * channels + out,
                                  channels,
                                  sums + part * part_floats + out,
                                  channels,
                                  pixels};
            // Reading whole vectors is harmless, except past the end of the array.
            const int64_t after = shape_.batch * shape_.DstPixels() - band.pixels.end;
            if (out + kernel.width() > (after + 1) * channels) {
              pack_.pack({tile.b, channels, 1}, pixels, kernel.columns(), padded, kernel.width());
              tile.b = padded;
              tile.b_stride = kernel.width();
            }
            tile.accumulate = first ? 0 : 1;
            tile.table = band.element_offsets;
            tile.depth_offsets = band.pixel_offsets;
            tile.prefetch = args.dst_grad + band.pixels.end * channels + out * pixels;

            kernel.RunRows(tile, brgemm::RowTiles(depth_ + 1, kernel.most_rows()),
                           pixels * kernel.columns());
          }
        }
        first = false;
      });
    }
  });
  pack_.add_parts(sums, part_floats, parts, (depth_ + 1) * channels, nullptr, false, sums);
  for (int64_t filter = 0; filter < channels; filter += kStripFilters) {
    StoreFilterSums(pack_, {sums + filter, channels, 1, depth_},
                    {filter, Min(channels, filter + kStripFilters)}, args);
  }
}

}  // namespace dnnl_ops::conv
