#include "kernels/conv/gather.h"

#include <algorithm>
#include <optional>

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
}

void Gather::Pack(const float* weights, float* packed) const {
  format_.Pack({weights, 1, depth_, kFloat32}, shape_.DstPerGroup() * depth_, packed);
}

// One worker's copy, with the two lists of offsets into it. The copy is [slice][depth tap][row]
// [pixel][channel], where a slice is one channel of a plain source, or one group, or all channels.
class Gather::Band {
 public:
  // The weight gradient walks over the pixels for a few elements at a time, so it takes those that
  // share a cache line, as [tap][channel]. Its patches have a last element that is 1, whose
  // gradient is that of the bias.
  Band(const Gather& plan, Range own_groups, bool for_gradient)
      : groups(own_groups),
        plan_(plan),
        splits_(for_gradient && plan.SplitsGroups()),
        slice_channels_(plan.plain_ ? 1
                        : splits_   ? plan.shape_.SrcPerGroup()
                                    : plan.shape_.src_channels),
        row_stride_(
            brgemm::SpreadStride(Extent(plan.shape_.axes[2], plan.band_width_) * slice_channels_)) {
    const auto& [depth, height, width] = plan.shape_.axes;
    const int64_t plane_floats = plan.copy_rows_ * row_stride_;
    // Staging may overrun a slice by a vector.
    slice_stride_ = brgemm::SpreadStride(depth.taps * plane_floats + 16);
    const int64_t copy_floats =
        groups.size() * plan.shape_.SrcPerGroup() / slice_channels_ * slice_stride_;
    copy_ = scratch_.Take<float>(copy_floats + (for_gradient ? plane_floats : 0));
    ones_ = copy_ + copy_floats;
    if (for_gradient) std::fill_n(ones_, plane_floats, 1.0f);
    pixel_offsets = scratch_.Take<int64_t>(plan.band_rows_ * plan.band_width_);
    element_offsets = scratch_.Take<int64_t>(plan.depth_ + 1);
    for (int64_t y = 0, pixel = 0; y < plan.band_rows_; ++y) {
      for (int64_t x = 0; x < plan.band_width_; ++x) {
        pixel_offsets[pixel++] =
            y * height.stride * row_stride_ + x * width.stride * slice_channels_;
      }
    }
    const int64_t channels = plan.shape_.SrcPerGroup();
    const int64_t taps = plan.shape_.Taps();
    GridCursor tap({depth.taps, height.taps, width.taps}, 0);
    for (int64_t t = 0; t < taps; ++t, tap.Advance()) {
      const int64_t first = tap.at[0] * plane_floats + tap.at[1] * height.dilation * row_stride_ +
                            tap.at[2] * width.dilation * slice_channels_;
      for (int64_t channel = 0; channel < channels; ++channel) {
        element_offsets[for_gradient ? t * channels + channel : channel * taps + t] =
            first + channel * (plan.plain_ ? slice_stride_ : 1);
      }
    }
  }

  // Where the offsets start for a group. It also aims the last element at the ones.
  const float* Aim(int64_t group) const {
    const float* first =
        copy_ + (group - groups.begin) * (splits_ ? slice_stride_ : plan_.shape_.SrcPerGroup());
    element_offsets[plan_.depth_] = ones_ - first;
    return first;
  }

  // Copies what some rows of a plane read, and returns their pixels, counted through the
  // destination. `next`, unless null, is told what a band that follows will read.
  Range Stage(const float* src, int64_t plane, Range lines, brgemm::Upcoming* next) const {
    const auto& [depth, height, width] = plan_.shape_.axes;
    const GridCursor at({1, depth.dst, plan_.segments_}, plane);
    const int64_t x = at.at[2] * plan_.band_width_;
    const int64_t channels = plan_.plain_ ? plan_.shape_.src_channels : 1;
    const int64_t pixel_floats = plan_.shape_.src_channels / channels;
    const Slices slices{pixel_floats, splits_ ? groups.size() : 1, slice_channels_, slice_stride_};
    const int64_t row_floats = width.src * pixel_floats;
    const int64_t stride = row_stride_;
    const int64_t count = Extent(height, lines.size());
    const int64_t top = lines.begin * height.stride - height.pad;
    for (int64_t channel = 0; channel < channels; ++channel) {
      float* to = copy_ + channel * slice_stride_;
      for (int64_t d = 0; d < depth.taps; ++d, to += plan_.copy_rows_ * stride) {
        const int64_t z = at.at[1] * depth.stride + d * depth.dilation - depth.pad;
        const Range rows =
            Inside(z, depth.src) ? StepsInside(top, 1, count, height.src) : Range{0, 0};
        const int64_t first = FlatIndex({depth.src, height.src, width.src},
                                        at.image * channels + channel, z, top + rows.begin, 0);
        const Windows windows{row_floats,  (x * width.stride - width.pad) * pixel_floats,
                              row_floats,  Extent(width, plan_.band_width_) * pixel_floats,
                              rows.size(), stride};
        const float* from = src + first * pixel_floats + groups.begin * slice_channels_;
        splits_ ? plan_.windows_.split_rows(windows, slices, from, to + rows.begin * stride)
                : plan_.windows_.copy_rows(windows, from, to + rows.begin * stride);
        for (int64_t slice = 0; slice < slices.count; ++slice) {
          float* own = to + slice * slice_stride_;
          std::fill_n(own, rows.begin * stride, 0.0f);
          std::fill_n(own + rows.end * stride, (count - rows.end) * stride, 0.0f);
        }
        if (next == nullptr || d + 1 < depth.taps || rows.size() == 0) continue;
        if (height.src == 1) {
          const int64_t floats = plan_.band_width_ * width.stride * pixel_floats;
          next->Add(src + (first + x * width.stride) * pixel_floats + floats, floats);
        } else if (plan_.segments_ == 1) {
          next->Add(src + first * pixel_floats + rows.size() * row_floats,
                    lines.size() * height.stride * row_floats);
        }
      }
    }
    const int64_t first =
        FlatIndex({depth.dst, height.dst, width.dst}, at.image, at.at[1], lines.begin, x);
    return {first, first + lines.size() * Min(plan_.band_width_, width.dst - x)};
  }

  // All of them, unless they are split.
  const Range groups;
  int64_t* pixel_offsets;
  int64_t* element_offsets;

 private:
  const Gather& plan_;
  const bool splits_;
  const int64_t slice_channels_;
  const int64_t row_stride_;
  Scratch scratch_;
  float* copy_;
  float* ones_;
  int64_t slice_stride_;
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
      brgemm::Block block(step.rows, band.Aim(step.batch), 0, depth_);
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
    const Band band(*this, {0, shape_.groups}, false);
    ForEachOuter(own.begin, own.end, rows, [&](int64_t plane, Range all_lines) {
      ForEachPiece(all_lines, EvenChunk(all_lines.size(), band_rows_),
                   [&](Range lines) { run_band(band, plane, lines, units); });
    });
  });
}

void Gather::AddBand(const WeightGradientArgs& args, const Band& band, int64_t index, bool first,
                     float* sums) const {
  const brgemm::Panels& panels = format_.panels();
  const int64_t rows = shape_.axes[1].dst;
  const int64_t bands_per_plane = CeilDiv(rows, band_rows_);
  const int64_t channels = shape_.dst_channels;
  const int64_t top = index % bands_per_plane * band_rows_;
  const Range lines{top, Min(rows, top + band_rows_)};
  const bool fetches = band.groups.size() == shape_.groups;
  brgemm::Upcoming next(lines.size() * band_width_ * channels);
  const Range staged = band.Stage(args.src, index / bands_per_plane, lines,
                                  fetches && SplitsGroups() ? &next : nullptr);
  const int64_t pixels = staged.size();
  if (fetches) next.Add(args.dst_grad + staged.end * channels, pixels * channels);
  const int64_t after = shape_.batch * shape_.DstPixels() - staged.end;
  Scratch scratch;
  float* padded =
      scratch.Take<float>(pixels * Max(panels[0].width(), panels[panels.count() - 1].width()));
  for (int64_t group = band.groups.begin; group < band.groups.end; ++group) {
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const brgemm::PanelKernel& kernel = panels[panel];
      const int64_t out = group * shape_.DstPerGroup() + panels.Begin(panel);
      brgemm::TileArgs tile{
          band.Aim(group), 0,          args.dst_grad + staged.begin * channels + out,
          channels,        sums + out, channels,
          pixels};
      // Reading whole vectors is harmless, except past the end of the array.
      if (SplitsGroups() || out + kernel.width() > (after + 1) * channels) {
        pack_.pack({tile.b, channels, 1}, pixels, kernel.columns(), padded, kernel.width());
        tile.b = padded;
        tile.b_stride = kernel.width();
      }
      tile.accumulate = first ? 0 : 1;
      tile.table = band.element_offsets;
      tile.depth_offsets = band.pixel_offsets;
      const int64_t ahead = next.TakeTurn(pixels * kernel.columns(), &tile);
      kernel.RunRows(tile, brgemm::RowTiles(depth_ + 1, kernel.most_rows()), ahead);
    }
  }
}

void Gather::Run(const WeightGradientArgs& args) const {
  const int64_t bands = Planes() * CeilDiv(shape_.axes[1].dst, band_rows_);
  const int64_t channels = shape_.dst_channels;
  const int64_t part_floats = RoundUp((depth_ + 1) * channels, 16);
  const int64_t parts = SumParts(Min(bands, shape_.batch * shape_.DstPixels() / 64), part_floats);
  Scratch scratch;
  float* sums = scratch.Take<float>(parts * part_floats);
  const int64_t shares = SplitsGroups() ? shape_.groups : 1;
  BalancedFor(parts * shares, Cycles(), shares, [&](int64_t begin, int64_t end) {
    std::optional<Band> band;
    ForEachOuter(begin, end, shares, [&](int64_t part, Range own) {
      const Range groups = shares == 1 ? Range{0, shape_.groups} : own;
      if (!band || band->groups.begin != groups.begin || band->groups.end != groups.end)
        band.emplace(*this, groups, true);
      const Range own_bands = EvenPart(bands, parts, part);
      for (int64_t index = own_bands.begin; index < own_bands.end; ++index)
        AddBand(args, *band, index, index == own_bands.begin, sums + part * part_floats);
    });
  });
  pack_.add_parts(sums, part_floats, parts, (depth_ + 1) * channels, nullptr, false, sums);
  ForEachPiece({0, channels}, kStripFilters, [&](Range filters) {
    StoreFilterSums(pack_, {sums + filters.begin, channels, shape_.Taps(), shape_.SrcPerGroup()},
                    filters, args);
  });
}

}  // namespace dnnl_ops::conv
