#include "kernels/conv/depthwise/depthwise.h"

#include <cstring>

#include "runtime/partition.h"
#include "runtime/scratch.h"
#include "runtime/target.h"

namespace dnnl_ops::conv {
namespace {

constexpr int64_t kSegmentOutputs = 240;

}  // namespace

const char* Depthwise::Declines(const ConvShape& shape) {
  const int64_t size = shape.SrcPerGroup();
  if (shape.groups == 1) return "one group";
  if (shape.DstPerGroup() != size) return "a group has more inputs than outputs, or fewer";
  return size == 1 || size == 2 || size == 4 ? nullptr : "a group has not 1, 2 or 4 channels";
}

Depthwise::Depthwise(Correlation correlation, bool gradient, Target target)
    : correlation_(std::move(correlation)),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      piece_grid_(correlation_.phases.front().Counts()) {
  const Correlation& c = correlation_;
  const int64_t channels = c.InChannels();
  const int64_t pixels =
      FlatIndex(c.in_size, c.batch, 0, 0, 0) + FlatIndex(c.out_size, c.batch, 0, 0, 0);
  // Generated kernels need a whole vector of channels.
  if (target.isa == Isa::kAvx512 && channels < VectorLanes(target.isa)) target.isa = Isa::kAvx2;
  depthwise::StripShape shape{};
  shape.group_size = c.in_per_group;
  shape.gradient = gradient ? 1 : 0;
  // A short filter leaves the kernel waiting for its input, even from L3. One image decides that,
  // so that a new batch size seldom needs new code.
  const bool from_memory = target.tuning->ComesFromMemory(pixels * channels / 2);
  const int64_t image_bytes = pixels / c.batch * channels * int64_t{sizeof(float)};
  const bool waits = c.Taps() * shape.group_size <= 9 &&
                     (from_memory || image_bytes > 2 * target.tuning->l2_bytes);
  shape.prefetches = waits || from_memory ? 1 : 0;
  // A slot of one vector visits too many lines where pixels share few cache sets. With AVX2 it is
  // half a line, which also wastes too much where the kernel waits.
  const int64_t multiple = waits && target.isa == Isa::kAvx2 ? 16 : 256;
  shape.vectors = target.isa >= Isa::kAvx2 && channels % multiple == 0 ? 2 : 1;
  if (!PlanLines(shape, target) && shape.vectors == 2) {
    shape.vectors = 1;
    PlanLines(shape, target);
  }
  slot_channels_ = shape.vectors * VectorLanes(target.isa);
  slots_ = CeilDiv(channels, slot_channels_);
  slot_floats_ = (c.Taps() * c.in_per_group + 1) * slot_channels_;
  piece_grid_[2] = CeilDiv(piece_grid_[2], kSegmentOutputs);
  pieces_ = c.batch * piece_grid_[0] * piece_grid_[1] * piece_grid_[2];
}

// Whether all their kernels are generated.
bool Depthwise::PlanLines(const depthwise::StripShape& shape, Target target) {
  bool generated = true;
  lines_.clear();
  for (const Phase& phase : correlation_.phases) {
    if (!lines_.empty() && phase.axes[2].out_first == 0) break;
    generated &= lines_.emplace_back(correlation_, phase.axes[2], shape, target).generated();
  }
  return generated;
}

size_t Depthwise::bytes() const {
  size_t total = correlation_.bytes();
  for (const depthwise::Line& line : lines_) total += line.bytes();
  return total;
}

int64_t Depthwise::Cycles() const {
  return correlation_.batch * correlation_.phases.front().Pixels() * PackedFloats() / 8;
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
        float* to =
            packed + slot * slot_floats_ + member * slot_channels_ + channel - channels.begin;
        for (int64_t tap = 0; tap < c.Taps(); ++tap) to[tap * size * slot_channels_] = from[tap];
      }
    }
  }
}

Range Depthwise::SlotChannels(int64_t slot) const {
  const int64_t end = Min((slot + 1) * slot_channels_, correlation_.InChannels());
  return {Max(0, end - slot_channels_), end};
}

// `args` has the whole arrays, from the first of its channels on.
void Depthwise::RunPieces(depthwise::StripArgs args, Range pieces) const {
  const Correlation& c = correlation_;
  Scratch scratch;
  auto* const rows = scratch.Take<depthwise::StripRow>(c.filter_size[0] * c.filter_size[1]);
  float* const out = args.out;
  args.rows = rows;
  GridCursor piece(piece_grid_, pieces.begin);
  for (int64_t i = 0; i < pieces.size(); ++i, piece.Advance()) {
    for (const Phase& phase : c.phases) {
      const auto& [depth, height, width] = phase.axes;
      if (piece.at[0] >= depth.count || piece.at[1] >= height.count) continue;
      depthwise::StripRow* next = rows;
      for (int64_t d = 0; d < depth.taps; ++d) {
        for (int64_t h = 0; h < height.taps; ++h) {
          const int64_t z = depth.Input(piece.at[0], d);
          const int64_t y = height.Input(piece.at[1], h);
          if (!Inside(z, c.in_size[0]) || !Inside(y, c.in_size[1])) continue;
          *next++ = {FlatIndex(c.in_size, piece.image, z, y, 0) * c.InChannels(),
                     c.FilterTap(phase, d, h, 0) * c.in_per_group * slot_channels_};
        }
      }
      args.rows_end = next;
      // The last rows are those that no line before has read.
      for (int64_t back = 0; back < 2; ++back) {
        args.prefetch[back] = next == rows ? 0 : rows[Max(0, next - rows - 1 - back)].in;
      }
      args.out = out + FlatIndex(c.out_size, piece.image, depth.Output(piece.at[0]),
                                 height.Output(piece.at[1]), 0) *
                           c.InChannels();
      lines_[width.out_first].Run(args, piece.at[2], piece_grid_[2]);
    }
  }
}

depthwise::StripArgs Depthwise::ArgsOf(const CorrelationArgs& args) const {
  depthwise::StripArgs whole{};
  whole.in = args.in;
  whole.slots = const_cast<float*>(args.packed);
  whole.slot_floats = slot_floats_;
  whole.bias = args.bias;
  whole.out = args.out;
  whole.channels = correlation_.InChannels();
  whole.accumulate = args.epilogue.sum != nullptr ? 1 : 0;
  whole.addend_distance = args.epilogue.SumDistance(args.out);
  whole.bounds = args.epilogue.bounds();
  whole.function = args.epilogue.function();
  return whole;
}

void Depthwise::RunRow(const CorrelationArgs& args, const int64_t* tap_rows) const {
  const Correlation& c = correlation_;
  Scratch scratch;
  auto* next = scratch.Take<depthwise::StripRow>(c.filter_size[1]);
  depthwise::StripArgs row = ArgsOf(args);
  row.rows = next;
  for (int64_t tap = 0; tap < c.filter_size[1]; ++tap) {
    if (tap_rows[tap] == kPadding) continue;
    *next++ = {tap_rows[tap], tap * c.filter_size[2] * c.in_per_group * slot_channels_};
  }
  row.rows_end = next;
  lines_.front().Run(row, 0, 1);
}

void Depthwise::Run(const CorrelationArgs& args) const {
  Scratch scratch;
  CorrelationArgs safe = args;
  if (args.epilogue.sum == args.out && slots_ > 1 &&
      correlation_.InChannels() % slot_channels_ != 0) {
    // The last slot overlaps the one before, and would take its results for the sum.
    const size_t bytes = correlation_.OutputFloats() * sizeof(float);
    safe.epilogue.sum = std::memcpy(scratch.TakeBytes(bytes), args.out, bytes);
  }
  // Threads share whole cache lines of channels. The last share takes a slot that overlaps.
  const int64_t channels = correlation_.InChannels();
  const int64_t step = Max(16, slot_channels_);
  Work work{1, pieces_, Max(1, channels / step), Cycles()};
  work.row_cost = 0.5;
  work.column_cost = 0.1;
  work.shared_row_cost = 0.15;
  ParallelGrid(work, [&](int64_t /*batch*/, Range pieces, Range columns) {
    const int64_t first = columns.begin * step;
    depthwise::StripArgs own = ArgsOf(safe);
    own.in += first;
    own.out += first;
    own.slots += first / slot_channels_ * slot_floats_;
    if (own.bias != nullptr) own.bias += first;
    own.channels = (columns.end == work.columns ? channels : columns.end * step) - first;
    RunPieces(own, pieces);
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
  BalancedForEach(parts, Cycles(), 1, [&](int64_t part) {
    const depthwise::StripArgs whole = ArgsOf(
        {args.src, nullptr, sums + part * part_floats, nullptr, const_cast<float*>(args.dst_grad)});
    std::memset(whole.slots, 0, part_floats * sizeof(float));
    RunPieces(whole, EvenPart(pieces_, parts, part));
  });

  const int64_t size = c.in_per_group;
  ParallelForEach(slots_, parts * part_floats / 4, [&](int64_t slot) {
    float* total = sums + slot * slot_floats_;
    pack_.add_parts(total, part_floats, parts, slot_floats_, nullptr, false, total);
    // The channels that the slot does not share with the one before.
    const Range held = SlotChannels(slot);
    const int64_t first = slot * slot_channels_;
    const int64_t count = held.end - first;
    total += first - held.begin;
    for (int64_t member = 0; member < size; ++member) {
      pack_.copy({total + member * slot_channels_, 1, size * slot_channels_}, count, c.Taps(),
                 args.weights_grad + (first * size + member) * c.Taps(), size * c.Taps());
    }
    if (args.bias_grad != nullptr) {
      std::memcpy(args.bias_grad + first, total + slot_floats_ - slot_channels_,
                  count * sizeof(float));
    }
  });
}

}  // namespace dnnl_ops::conv
