#include "kernels/conv/paired_windows.h"

#include <algorithm>
#include <cstring>

#include "kernels/matmul/sinks.h"
#include "runtime/partition.h"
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
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      format_(target, brgemm::kAmxPairs, brgemm::Addressing::kRowMajor,
              {correlation_.groups, 2 * correlation_.Taps() * correlation_.in_per_group,
               correlation_.out_per_group}),
      depth_(format_.FilledDepth(0)),
      row_stride_(brgemm::SpreadStride(depth_)) {
  if (amx::Band::Suits(*target.tuning, correlation_, correlation_.in_per_group))
    band_.emplace(*target.tuning, correlation_, correlation_.in_per_group,
                  PackedFloats() / correlation_.groups);
}

void PairedWindows::Pack(const float* weights, float* packed) const {
  const Correlation& c = correlation_;
  Scratch scratch;
  weights = PairWeights(c, weights, scratch);
  const auto write = [&](int64_t group, int64_t /*chunk*/, Range panels, float* to) {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t width = format_.panels()[panel].width();
      pack_.pack_filters(
          c.Filters(weights, group, {0, c.in_per_group}, format_.panels().Columns(panel)), to,
          width, c.in_per_group * width);
      to = std::fill_n(to + depth_ * width, (format_.depth() - depth_) * width, 0.0f);
    }
  };
  format_.Pack(write, 1, packed);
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

// Rows are counted in blocks of the band, or else in pairs of registers.
void PairedWindows::Run(const CorrelationArgs& args) const {
  const Correlation& c = correlation_;
  const Tuning& tuning = *format_.target().tuning;
  const brgemm::Panels& panels = format_.panels();
  const int64_t pixels = c.batch * c.phases[0].Pixels();
  const int64_t block_pixels =
      amx::BlockRows(tuning, pixels, row_stride_, PackedFloats() / c.groups);
  const brgemm::KeptB weights{format_, args.packed, format_.PackedBytes() >= tuning.l2_bytes / 2};
  const brgemm::Destination out{args.out, c.OutChannels(), kFloat32};
  const brgemm::DirectSink sink{panels, out.With(args.epilogue), args.bias, c.out_per_group};
  Work work{1, band_ ? band_->blocks() : CeilDiv(pixels, amx::kPanel), c.groups * panels.count(),
            (pixels + 16) * (PackedFloats() + 128) / 128};
  work.row_cost = c.groups == 1 ? 1 : 0;
  work.column_cost = 0.5;
  ParallelGrid(work, [&](int64_t /*batch*/, Range rows, Range units) {
    Scratch scratch;
    float* room = scratch.Take<float>(band_ ? band_->Units() : block_pixels * row_stride_);
    amx::Rows windows{};
    const brgemm::SourceOf source([&](const brgemm::Step& step) {
      const float* in = args.in + step.batch * c.in_per_group;
      const Range own =
          band_ ? band_->Pixels(step.rows.begin)
                : Range{step.rows.begin * amx::kPanel, Min(pixels, step.rows.end * amx::kPanel)};
      windows = band_ ? CopyBand(in, own, room) : CopyWindows(in, own, room);
      brgemm::Block block(own, nullptr, 0, depth_);
      block.lines = &windows;
      return block;
    });
    const int64_t strip = band_ ? 1 : EvenChunk(rows.size(), CeilDiv(block_pixels, amx::kPanel));
    Drive({rows, units}, {panels.count(), amx::BlockColumns(tuning, depth_) / amx::kPanel, strip},
          source, weights, sink);
  });
}

}  // namespace dnnl_ops::conv
