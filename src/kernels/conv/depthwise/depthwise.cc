#include "kernels/conv/depthwise/depthwise.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "dnnl_ops/types.h"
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
  return size <= 16 && 16 % size == 0 ? nullptr : "a group has not 1, 2, 4, 8 or 16 channels";
}

Depthwise::Depthwise(Correlation correlation, Use use, int dtype, Target target)
    : correlation_(std::move(correlation)),
      dtype_(dtype),
      element_bytes_(static_cast<int64_t>(TypeSize(dtype))),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      piece_grid_(correlation_.phases.front().Counts()) {
  const Correlation& c = correlation_;
  const int64_t channels = c.InChannels();
  const int64_t pixels =
      FlatIndex(c.in_size, c.batch, 0, 0, 0) + FlatIndex(c.out_size, c.batch, 0, 0, 0);
  // Generated kernels need a whole vector of channels.
  if (target.isa == Isa::kAvx512 && channels < VectorLanes(target.isa)) target.isa = Isa::kAvx2;
  const int64_t lanes = VectorLanes(target.isa);
  depthwise::StripShape shape{};
  shape.group_size = c.in_per_group;
  shape.dtype = dtype;
  shape.gradient = use == Use::kWeightGradient ? 1 : 0;
  // Arrays that outgrow L2 leave a strip waiting. A long filter has time to fetch ahead. For a
  // short one that pays from memory, and with AVX2 where even one image is in L3.
  const int64_t bytes = use == Use::kRing ? 0 : pixels * channels * element_bytes_;
  const bool from_memory = target.tuning->ComesFromMemory(bytes / 8);
  const int64_t near_bytes = 2 * target.tuning->l2_bytes;
  const bool is_short = c.Taps() <= 9;
  const bool waits = lanes == 8 && is_short && shape.group_size == 1 &&
                     (from_memory || bytes / c.batch > near_bytes);
  shape.prefetches = waits || from_memory || (!is_short && bytes > near_bytes) ? 1 : 0;
  const bool strided = c.in_size[2] > c.out_size[2] * 3 / 2;
  // A slot of one vector visits too many lines where pixels share few cache sets, unless a large
  // group keeps it long on each. With AVX2 it is half a line, which also wastes too much where the
  // kernel waits longest.
  const bool whole_lines = waits && (from_memory || strided);
  // Lines that come from memory arrive too slowly to crowd each other.
  const bool paced = lanes == 16 && is_short && from_memory && dtype == kFloat32;
  const bool crowded = channels % (whole_lines ? 16 : 256) == 0 && shape.group_size <= 4 &&
                       !(paced && shape.group_size == 1);
  const int64_t least_vectors = shape.group_size > lanes ? 2 : 1;
  shape.vectors = lanes >= 8 && crowded ? 2 : least_vectors;
  bool generated = PlanPlanes(shape, target);
  if (!generated && shape.vectors > least_vectors) {
    shape.vectors = least_vectors;
    generated = PlanPlanes(shape, target);
  }
  exists_ = generated || (dtype == kFloat32 && shape.group_size <= 4);
  slot_channels_ = shape.vectors * lanes;
  slots_ = CeilDiv(channels, slot_channels_);
  slot_floats_ = (c.Taps() * c.in_per_group + 1) * slot_channels_;
  piece_grid_[1] = planes_.front().bands();
  piece_grid_[2] = CeilDiv(piece_grid_[2], kSegmentOutputs);
  pieces_ = c.batch * piece_grid_[0] * piece_grid_[1] * piece_grid_[2];
}

// Whether all their kernels are generated.
bool Depthwise::PlanPlanes(const depthwise::StripShape& shape, Target target) {
  bool generated = true;
  planes_.clear();
  for (const Phase& phase : correlation_.phases)
    generated &= planes_.emplace_back(correlation_, phase, shape, target).generated();
  return generated;
}

size_t Depthwise::bytes() const {
  size_t total = correlation_.bytes();
  for (const depthwise::Plane& plane : planes_) total += plane.bytes();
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
  auto* const blocks = scratch.Take<depthwise::StripBlock>(c.filter_size[0] * c.filter_size[1]);
  const int64_t pixel_bytes = c.InChannels() * element_bytes_;
  char* const out = args.out;
  args.blocks = blocks;
  const auto run_band = [&](const GridCursor& piece, const Phase& phase,
                            const depthwise::Plane& plane, depthwise::Plane::Band band) {
    const auto& [depth, height, width] = phase.axes;
    depthwise::StripBlock* next = blocks;
    for (int64_t d = 0; d < depth.taps; ++d) {
      for (int64_t h = 0; h < (plane.tall() ? 1 : height.taps); ++h) {
        const int64_t z = depth.Input(piece.at[0], d);
        const int64_t y = height.Input(band.first_output, h);
        if (!Inside(z, c.in_size[0]) || !(plane.tall() || Inside(y, c.in_size[1]))) continue;
        *next++ = {FlatIndex(c.in_size, piece.image, z, y, 0) * pixel_bytes,
                   c.FilterTap(phase, d, h, 0) * c.in_per_group * slot_channels_};
      }
    }
    args.blocks_end = next;
    args.row_offsets = plane.row_offsets();
    args.out = out + pixel_bytes * FlatIndex(c.out_size, piece.image, depth.Output(piece.at[0]),
                                             height.Output(band.first_output), 0);
    plane.Run(args, band, piece.at[2], piece_grid_[2]);
  };
  GridCursor piece(piece_grid_, pieces.begin);
  for (int64_t i = 0; i < pieces.size(); ++i, piece.Advance()) {
    for (size_t index = 0; index < planes_.size(); ++index) {
      if (piece.at[0] >= c.phases[index].axes[0].count) continue;
      const depthwise::Plane& plane = planes_[index];
      const Range bands = plane.bands() == piece_grid_[1]
                              ? Range{piece.at[1], piece.at[1] + 1}
                              : Range{ShareOf(plane.bands(), piece.at[1], piece_grid_[1]),
                                      ShareOf(plane.bands(), piece.at[1] + 1, piece_grid_[1])};
      for (int64_t band = bands.begin; band < bands.end; ++band)
        run_band(piece, c.phases[index], plane, plane.BandAt(band));
    }
  }
}

depthwise::StripArgs Depthwise::ArgsOf(const CorrelationArgs& args) const {
  depthwise::StripArgs whole{};
  whole.in = reinterpret_cast<const char*>(args.in);
  whole.slots = const_cast<float*>(args.packed);
  whole.slot_floats = slot_floats_;
  whole.bias = args.bias;
  whole.out = reinterpret_cast<char*>(args.out);
  whole.channels = correlation_.InChannels();
  whole.accumulate = args.epilogue.sum != nullptr ? 1 : 0;
  whole.addend_distance = args.epilogue.SumDistance(args.out);
  whole.bounds = args.epilogue.bounds();
  whole.function = args.epilogue.function();
  return whole;
}

Range Depthwise::BandRows(int64_t band) const {
  const depthwise::Plane::Band rows = planes_.front().BandAt(band);
  return {rows.first_output, rows.first_output + rows.outputs};
}

void Depthwise::RunBand(const CorrelationArgs& args, int64_t band, int64_t ring_rows,
                        int64_t ring_stride) const {
  const Correlation& c = correlation_;
  const Sweep& height = c.phases.front().axes[1];
  const depthwise::Plane& plane = planes_.front();
  const depthwise::Plane::Band rows = plane.BandAt(band);
  const int64_t top = height.Input(rows.first_output);
  const Range inside =
      StepsInside(top, 1, (rows.outputs - 1) * height.in_stride + height.taps, c.in_size[1]);
  Scratch scratch;
  auto* offsets = scratch.Take<int64_t>(inside.end + 1);
  auto* next = scratch.Take<depthwise::StripBlock>(height.taps);
  depthwise::StripArgs strip = ArgsOf(args);
  strip.row_offsets = offsets;
  strip.blocks = next;
  if (plane.tall()) *next++ = {0, 0};
  for (int64_t row = inside.begin; row < inside.end; ++row) {
    offsets[row] = (top + row) % ring_rows * ring_stride * element_bytes_;
    if (!plane.tall()) *next++ = {offsets[row], row * c.filter_size[2] * slot_channels_};
  }
  strip.blocks_end = next;
  plane.Run(strip, rows, 0, 1);
}

void Depthwise::Run(const CorrelationArgs& args) const {
  Scratch scratch;
  CorrelationArgs safe = args;
  if (args.epilogue.sum == args.out && slots_ > 1 &&
      correlation_.InChannels() % slot_channels_ != 0) {
    // The last slot overlaps the one before, and would take its results for the sum.
    const size_t bytes = correlation_.OutputFloats() * element_bytes_;
    safe.epilogue.sum = std::memcpy(scratch.TakeBytes(bytes), args.out, bytes);
  }
  const int64_t channels = correlation_.InChannels();
  if (dtype_ == kBfloat16 && args.bias != nullptr) {
    // Rounding could carry the payload of a NaN into its sign.
    float* bias = scratch.Take<float>(channels);
    std::transform(args.bias, args.bias + channels, bias,
                   [](float value) { return std::isnan(value) ? NAN : value; });
    safe.bias = bias;
  }
  // Threads share whole cache lines of channels. The last share takes a slot that overlaps.
  const int64_t step = Max(64 / element_bytes_, slot_channels_);
  Work work{1, pieces_, Max(1, channels / step), Cycles()};
  work.row_cost = 0.5;
  work.column_cost = 0.1;
  work.shared_row_cost = 0.15;
  ParallelGrid(work, [&](int64_t /*batch*/, Range pieces, Range columns) {
    const int64_t first = columns.begin * step;
    depthwise::StripArgs own = ArgsOf(safe);
    own.in += first * element_bytes_;
    own.out += first * element_bytes_;
    own.slots += first / slot_channels_ * slot_floats_;
    if (own.bias != nullptr) own.bias += first;
    own.channels = (columns.end == work.columns ? channels : columns.end * step) - first;
    RunPieces(own, pieces);
  });
}

void Depthwise::Run(const WeightGradientArgs& args) const {
  const Correlation& c = correlation_;
  // Each part is worth much more than merging it.
  constexpr int64_t kLeastPixelsPerPart = 192;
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
