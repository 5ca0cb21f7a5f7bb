#include "kernels/conv/depthwise.h"

#include <cstring>

#include "kernels/conv/filter_sums.h"
#include "runtime/cpu.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {
namespace {

constexpr int64_t kSegmentOutputs = 240;

// Between the outputs of a line. Those a dilation apart share their inputs, as neighbours do
// without.
int64_t Spacing(const Sweep& width) { return width.in_stride == 1 ? width.dilation : 1; }

}  // namespace

const char* Depthwise::Declines(const ConvShape& shape) {
  const int64_t size = shape.SrcPerGroup();
  if (shape.groups == 1) return "one group";
  if (shape.DstPerGroup() != size) return "a group has more inputs than outputs, or fewer";
  return size == 1 || size == 2 || size == 4 ? nullptr : "a group has not 1, 2 or 4 channels";
}

Depthwise::Depthwise(Correlation correlation, Target target)
    : correlation_(std::move(correlation)),
      kernels_(KernelsFor<StripKernels>(target.isa)),
      pack_(KernelsFor<gemm::PackKernels>(target.isa)),
      lanes_(VectorLanes(target.isa)),
      slots_(CeilDiv(correlation_.InChannels(), lanes_)),
      slot_floats_((correlation_.Taps() * correlation_.in_per_group + 1) * lanes_),
      piece_grid_(correlation_.phases.front().Counts()) {
  piece_grid_[2] = CeilDiv(piece_grid_[2], kSegmentOutputs);
  pieces_ = correlation_.batch * piece_grid_[0] * piece_grid_[1] * piece_grid_[2];
}

int64_t Depthwise::Cycles() const {
  return correlation_.batch * correlation_.phases.front().Pixels() * PackedFloats() / lanes_;
}

void Depthwise::Pack(const float* weights, float* packed) const {
  const Correlation& c = correlation_;
  const int64_t size = c.in_per_group;
  std::memset(packed, 0, PackedFloats() * sizeof(float));
  for (int64_t slot = 0; slot < slots_; ++slot) {
    const Range channels = SlotChannels(slot);
    for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
      for (int64_t member = 0; member < size; ++member) {
        const float* from = weights + c.WeightOffset(channel / size, member, channel % size);
        float* to = packed + slot * slot_floats_ + member * lanes_ + channel - channels.begin;
        for (int64_t tap = 0; tap < c.Taps(); ++tap) to[tap * size * lanes_] = from[tap];
      }
    }
  }
}

Range Depthwise::SlotChannels(int64_t slot) const {
  const int64_t end = Min((slot + 1) * lanes_, correlation_.InChannels());
  return {Max(0, end - lanes_), end};
}

// Fills in the runs of the line whose first output is `pixel`.
void Depthwise::FindRuns(const float* in, const Phase& phase, const GridCursor& pixel,
                         StripRun* runs, StripLine* line) const {
  const Correlation& c = correlation_;
  const auto& [depth, height, width] = phase.axes;
  const int64_t tap_floats = c.in_per_group * lanes_;
  const int64_t step = Spacing(width) * width.in_stride;
  // Taps this far apart are a whole column apart. With both stride and dilation, none may be.
  const bool chains = width.in_stride == 1 || width.dilation == 1;
  const int64_t period = chains ? width.in_stride : width.taps;
  line->in_step = step * line->channels;
  line->weight_step = period * width.tap_step * tap_floats;
  line->clear = {0, line->outputs};

  // First the runs of one row, at the end of the list.
  StripRun* const pattern = runs + c.Taps();
  int64_t count = 0;
  for (int64_t first = 0; first < Min(period, width.taps); ++first) {
    int64_t tap = first;
    for (int64_t left = period == 1 ? width.taps : CeilDiv(width.taps - first, period); left > 0;) {
      const int64_t taps = left == kMostRunTaps + 1 ? 2 : Min(left, kMostRunTaps);
      const int64_t x = width.Input(pixel.at[2], tap);
      const Range inside = StepsInside(x, step, line->outputs + taps - 1, c.in_size[2]);
      pattern[count++] = {in + x * line->channels, tap * width.tap_step * tap_floats, taps, inside};
      line->clear = {Max(line->clear.begin, inside.begin),
                     Min(line->clear.end, inside.end - taps + 1)};
      tap += taps * period;
      left -= taps;
    }
  }

  line->run_count = 0;
  const float* newest = in;
  for (int64_t d = 0; d < depth.taps; ++d) {
    for (int64_t h = 0; h < height.taps; ++h) {
      const int64_t z = depth.Input(pixel.at[0], d);
      const int64_t y = height.Input(pixel.at[1], h);
      if (!Inside(z, c.in_size[0]) || !Inside(y, c.in_size[1])) continue;
      const int64_t row = FlatIndex(c.in_size, pixel.image, z, y, 0) * line->channels;
      const int64_t weights = c.FilterTap(phase, d, h, 0) * tap_floats;
      for (int64_t i = 0; i < count; ++i) {
        runs[line->run_count++] = {pattern[i].in + row, pattern[i].weights + weights,
                                   pattern[i].taps, pattern[i].inside};
      }
      newest = in + row + width.Input(pixel.at[2]) * line->channels;
    }
  }
  line->fresh_rows[0] = newest;
  line->fresh_rows[1] = height.in_stride > 1 ? newest - c.in_size[2] * line->channels : nullptr;
}

// Calls visit(line, offset of its first output).
template <typename Visit>
void Depthwise::ForEachLine(const float* in, Range pieces, const Visit& visit) const {
  const Correlation& c = correlation_;
  Scratch scratch;
  auto* runs = scratch.Take<StripRun>(c.Taps() + c.filter_size[2]);
  StripLine line{};
  line.runs = runs;
  line.channels = c.InChannels();
  line.group_size = c.in_per_group;
  line.slot_floats = slot_floats_;

  GridCursor piece(piece_grid_, pieces.begin);
  for (int64_t i = 0; i < pieces.size(); ++i, piece.Advance()) {
    for (const Phase& phase : c.phases) {
      const auto& [depth, height, width] = phase.axes;
      if (piece.at[0] >= depth.count || piece.at[1] >= height.count) continue;
      const int64_t spacing = Spacing(width);
      const int64_t begin = piece.at[2] * kSegmentOutputs;
      const int64_t end = Min(width.count, begin + kSegmentOutputs);
      line.out_step = spacing * width.out_step * line.channels;
      GridCursor pixel = piece;
      for (pixel.at[2] = begin; pixel.at[2] < Min(end, begin + spacing); ++pixel.at[2]) {
        line.outputs = spacing == 1 ? end - begin : CeilDiv(end - pixel.at[2], spacing);
        FindRuns(in, phase, pixel, runs, &line);
        visit(line, c.OutputPixel(phase, pixel) * line.channels);
      }
    }
  }
}

void Depthwise::Run(const CorrelationArgs& args) const {
  ParallelFor(pieces_, Cycles(), [&](int64_t begin, int64_t end) {
    ForEachLine(args.in, {begin, end}, [&](const StripLine& line, int64_t offset) {
      kernels_.correlate(line, args.packed, args.bias, args.out + offset);
    });
  });
}

void Depthwise::Run(const WeightGradientArgs& args) const {
  const Correlation& c = correlation_;
  // Each part is worth much more than merging it.
  constexpr int64_t kLeastPixelsPerPart = 96;
  const int64_t pixels = c.batch * c.phases.front().Pixels();
  const int64_t part_floats = RoundUp(PackedFloats(), 16);
  const int64_t parts = SumParts(Min(pieces_, pixels / kLeastPixelsPerPart), part_floats);
  Scratch scratch;
  float* sums = scratch.Take<float>(parts * part_floats);
  ParallelFor(parts, Cycles(), [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      float* own = sums + part * part_floats;
      std::memset(own, 0, part_floats * sizeof(float));
      ForEachLine(args.src, EvenPart(pieces_, parts, part),
                  [&](const StripLine& line, int64_t offset) {
                    kernels_.add_gradient(line, args.dst_grad + offset, own);
                  });
    }
  });

  const int64_t size = c.in_per_group;
  ParallelFor(slots_, parts * part_floats / 4, [&](int64_t begin, int64_t end) {
    for (int64_t slot = begin; slot < end; ++slot) {
      float* total = sums + slot * slot_floats_;
      pack_.add_parts(total, part_floats, parts, slot_floats_, nullptr, false, total);
      // The channels that the slot does not share with the one before.
      const Range held = SlotChannels(slot);
      const int64_t first = slot * lanes_;
      const int64_t count = held.end - first;
      total += first - held.begin;
      for (int64_t member = 0; member < size; ++member) {
        pack_.copy({total + member * lanes_, 1, size * lanes_}, count, c.Taps(),
                   args.weights_grad + (first * size + member) * c.Taps(), size * c.Taps());
      }
      if (args.bias_grad != nullptr) {
        std::memcpy(args.bias_grad + first, total + slot_floats_ - lanes_, count * sizeof(float));
      }
    }
  });
}

}  // namespace dnnl_ops::conv
