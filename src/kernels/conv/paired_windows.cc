#include "kernels/conv/paired_windows.h"

#include <algorithm>
#include <cstring>

#include "kernels/conv/pairs.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {

const char* PairedWindows::Declines(const Correlation& c) {
  if (c.phases.size() != 1 || c.phases[0].Counts() != c.out_size ||
      c.phases[0].Taps() != c.Taps()) {
    return "its outputs do not all use the same taps";
  }
  return c.in_per_group % 2 != 0 ? "an odd number of channels" : nullptr;
}

PairedWindows::PairedWindows(Correlation correlation, Target target)
    : correlation_(InPairs(std::move(correlation))),
      tuning_(*target.tuning),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      amx_(KernelsFor<brgemm::AmxKernels>(target.isa)),
      panels_(brgemm::Panels::ForAmx(target, correlation_.out_per_group)),
      depth_(correlation_.Taps() * correlation_.in_per_group),
      row_stride_(brgemm::SpreadStride(depth_)) {
  if (amx::Band::Suits(tuning_, correlation_, correlation_.in_per_group))
    band_.emplace(tuning_, correlation_, correlation_.in_per_group, PanelOffset(1, 0));
}

void PairedWindows::Pack(const float* weights, float* packed) const {
  const Correlation& c = correlation_;
  Scratch scratch;
  weights = PairWeights(c, weights, scratch);
  ParallelFor(c.groups * panels_.count(), PackedFloats() / 2, [&](int64_t begin, int64_t end) {
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t group = unit / panels_.count();
      const int64_t panel = unit % panels_.count();
      const int64_t width = panels_[panel].width();
      pack_.pack_filters(c.Filters(weights, group, {0, c.in_per_group}, panels_.Columns(panel)),
                         packed + PanelOffset(group, panel), width, c.in_per_group * width);
      std::fill(packed + PanelOffset(group, panel) + depth_ * width,
                packed + PanelOffset(group, panel + 1), 0.0f);
    }
  });
}

// A row of the image at a time, and within it a tap at a time.
amx::Rows PairedWindows::CopyWindows(const float* in, Range pixels, float* to) const {
  const Correlation& c = correlation_;
  const Phase& phase = c.phases[0];
  const auto& [depth, height, width] = phase.axes;
  const amx::Rows rows{to, row_stride_, pixels.size()};
  GridCursor pixel(phase.Counts(), pixels.begin);
  for (int64_t left = pixels.size(); left > 0;) {
    const int64_t count = Min(left, width.count - pixel.at[2]);
    for (GridCursor tap(c.filter_size, 0); tap.image == 0; tap.Advance()) {
      const int64_t z = depth.Input(pixel.at[0], tap.at[0]);
      const int64_t y = height.Input(pixel.at[1], tap.at[1]);
      const int64_t x = width.Input(pixel.at[2], tap.at[2]);
      const Range inside = Inside(z, c.in_size[0]) && Inside(y, c.in_size[1])
                               ? StepsInside(x, width.in_stride, count, c.in_size[2])
                               : Range{0, 0};
      float* column = to + c.FilterTap(phase, tap.at[0], tap.at[1], tap.at[2]) * c.in_per_group;
      for (const Range padding : {Range{0, inside.begin}, Range{inside.end, count}}) {
        for (int64_t i = padding.begin; i < padding.end; ++i) {
          std::memset(column + i * row_stride_, 0, c.in_per_group * sizeof(float));
        }
      }
      if (inside.size() == 0) continue;
      const int64_t first =
          FlatIndex(c.in_size, pixel.image, z, y, x + inside.begin * width.in_stride);
      pack_.copy({in + first * c.InChannels(), width.in_stride * c.InChannels(), 1}, inside.size(),
                 c.in_per_group, column + inside.begin * row_stride_, row_stride_);
    }
    pixel.Advance(count);
    to += count * row_stride_;
    left -= count;
  }
  return rows;
}

amx::Rows PairedWindows::CopyBand(const float* in, Range pixels, float* to) const {
  const int64_t stride = band_->pixel_stride();
  const int64_t channels = correlation_.InChannels();
  return band_->Fill(
      pixels, to, [&](float* first, int64_t count) { std::fill_n(first, count * stride, 0.0f); },
      [&](int64_t pixel, float* first, int64_t count) {
        pack_.copy({in + pixel * channels, channels, 1}, count, correlation_.in_per_group, first,
                   stride);
      });
}

void PairedWindows::Multiply(const CorrelationArgs& args, const amx::Rows& windows, Range pixels,
                             int64_t group, Range panels) const {
  const int64_t channels = correlation_.OutChannels();
  const int64_t step = amx::BlockColumns(tuning_, depth_) / amx::kPanel;
  const bool cached = PackedFloats() * int64_t{sizeof(float)} < tuning_.l2_bytes / 2;
  for (int64_t panel = panels.begin; panel < panels.end; panel += step) {
    const int64_t end = Min(panels.end, panel + step);
    const int64_t out = group * correlation_.out_per_group + panels_.Begin(panel);
    brgemm::TileArgs tile{nullptr,
                          0,
                          args.packed + PanelOffset(group, panel),
                          0,
                          args.out + pixels.begin * channels + out,
                          channels,
                          depth_};
    tile.columns = panels_.Columns(end - 1).end - panels_.Begin(panel);
    tile.bias = args.bias != nullptr ? args.bias + out : nullptr;
    tile.accumulate = args.epilogue.sum != nullptr ? 1 : 0;
    tile.addend_distance = args.epilogue.SumDistance(args.out);
    tile.bounds = args.epilogue.bounds();
    tile.prefetch = args.packed + PanelOffset(group, end) % PackedFloats();
    amx_.run(tile, windows, cached ? 0 : tile.columns * depth_);
    if (const Activation* function = args.epilogue.function()) {
      function->Apply(tile.c, pixels.size(), tile.columns, channels);
    }
  }
}

void PairedWindows::Run(const CorrelationArgs& args) const {
  const Correlation& c = correlation_;
  const int64_t pixels = c.batch * c.phases[0].Pixels();
  const int64_t block_pixels = amx::BlockRows(tuning_, pixels, row_stride_, PanelOffset(1, 0));
  const int64_t blocks = band_ ? band_->blocks() : CeilDiv(pixels, block_pixels);
  const int64_t cycles = (pixels + 16) * (PackedFloats() + 128) / 128;
  BalancedFor(blocks * c.groups * panels_.count(), cycles, Min(panels_.count(), 4),
              [&](int64_t begin, int64_t end) {
                Scratch scratch;
                float* room =
                    scratch.Take<float>(band_ ? band_->Units() : block_pixels * row_stride_);
                ForEachOuter(begin, end, panels_.count(), [&](int64_t copy, Range panels) {
                  const int64_t group = copy % c.groups;
                  const int64_t block = copy / c.groups;
                  const Range own =
                      band_ ? band_->Pixels(block)
                            : Range{block * block_pixels, Min(pixels, (block + 1) * block_pixels)};
                  const float* in = args.in + group * c.in_per_group;
                  Multiply(args, band_ ? CopyBand(in, own, room) : CopyWindows(in, own, room), own,
                           group, panels);
                });
              });
}

}  // namespace dnnl_ops::conv
