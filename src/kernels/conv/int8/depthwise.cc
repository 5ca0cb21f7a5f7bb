#include "kernels/conv/int8/depthwise.h"

#include <algorithm>

#include "kernels/dispatch.h"
#include "runtime/parallel.h"

namespace dnnl_ops::int8 {
namespace {

// On AVX2, three lines of pairs and one of sums then take half of L1.
constexpr int64_t kMostStripPixels = 28;

// In place of a source line's number.
constexpr int64_t kPadding = -1;
constexpr int64_t kNoLine = -2;

}  // namespace

const char* Depthwise::Objection(const Problem& problem) {
  const ConvShape& shape = problem.shape;
  const int64_t group = shape.SrcPerGroup();
  if (shape.groups == 1 || shape.DstPerGroup() != group || group == 0 || 8 % group != 0) {
    return "no groups of 1, 2, 4 or 8 channels on both sides";
  }
  return shape.SrcPixels() == 0 ? "the source is empty" : nullptr;
}

Depthwise::Depthwise(const Problem& problem, Target target)
    : problem_(problem),
      kernels_(KernelsFor<DepthwiseKernels>(target.isa)),
      product_(KernelsFor<ProductKernels>(target.isa)),
      epilogue_(KernelsFor<EpilogueKernels>(target.isa)),
      block_(int64_t{kBlockVectors} * VectorLanes(target.isa)),
      blocks_(CeilDiv(problem.shape.dst_channels, block_)) {
  const auto& [z, y, x] = problem.shape.axes;
  lines_ = z.taps * y.taps;
  const int64_t group = problem.shape.SrcPerGroup();
  line_pairs_ = CeilDiv(x.taps * group, 2);
  parts_ = CeilDiv(group, 2);
  pair_distance_ = group == 1 ? 2 * x.dilation : x.dilation;
  strip_ = Min(x.dst, parts_ > 1 ? kMostStripPixels / 2 : kMostStripPixels);
  shares_pairs_ = pair_distance_ % x.stride == 0 && pair_distance_ / x.stride <= strip_;
  tap_step_ = shares_pairs_ ? pair_distance_ / x.stride : strip_;
  // The source of a band of output lines stays in L2 from one block of channels to the next.
  const int64_t line_bytes = x.src * problem.src_stride;
  band_ = EvenChunk(y.dst, Max(8, target.tuning->l2_bytes / 4 / line_bytes / y.stride));
}

// For each block of channels, each line of taps and each pair on it, a unit for each channel. Then
// the sum of each filter.
int64_t Depthwise::PackedBytes() const {
  return (WeightUnits() + problem_.shape.dst_channels) * int64_t{sizeof(Unit)};
}

void Depthwise::Pack(const Operands& operands, void* packed) const {
  auto* units = static_cast<Unit*>(packed);
  std::fill_n(units, WeightUnits(), 0);
  const int64_t length = problem_.Depth() / lines_;
  const int flip = FlipOf(problem_.weight_dtype);
  for (int64_t channel = 0; channel < problem_.shape.dst_channels; ++channel) {
    const int zero = kByteSign + (operands.weight_zeros ? operands.weight_zeros[channel] : 0);
    const auto word = [&](uint8_t weight) { return static_cast<Unit>((weight ^ flip) - zero); };
    const uint8_t* from = operands.weights + channel * problem_.weight_stride;
    units[WeightUnits() + channel] = product_.sum_filter(from, problem_.Depth(), flip);
    Unit* to = units + channel / block_ * lines_ * line_pairs_ * block_ + channel % block_;
    for (int64_t line = 0; line < lines_; ++line, from += length) {
      for (int64_t i = 0; i < length; i += 2, to += block_) {
        *to = (word(from[i]) & 0xffff) | (i + 1 < length ? word(from[i + 1]) << 16 : 0);
      }
    }
  }
}

class Depthwise::Worker {
 public:
  Worker(const Depthwise& plan, const Operands& operands, const Unit* weights, const Sum* bias)
      : plan_(plan),
        problem_(plan.problem_),
        operands_(operands),
        weights_(weights),
        bias_(bias),
        part_pairs_(plan.line_pairs_ / plan.parts_),
        part_units_((plan.strip_ + (part_pairs_ - 1) * plan.tap_step_) * plan.block_),
        ring_(scratch_.Take<Unit>(plan.lines_ * plan.parts_ * part_units_)),
        held_(scratch_.Take<int64_t>(plan.lines_)),
        taps_(scratch_.Take<const Unit*>(plan.lines_ * plan.line_pairs_)),
        offsets_(scratch_.Take<int64_t>(plan.line_pairs_)),
        sums_(scratch_.Take<Sum>(kMostStripPixels * plan.block_)) {
    const ConvAxis& x = problem_.shape.axes[2];
    for (int64_t k = 0; k < plan.line_pairs_; ++k) {
      offsets_[k] = k % plan.parts_ * part_units_ + k / plan.parts_ * plan.tap_step_ * plan.block_;
    }
    pair_args_.pixel_stride = problem_.src_stride;
    pair_args_.step = x.stride;
    pair_args_.group_channels = problem_.shape.SrcPerGroup();
    pair_args_.part_stride = part_units_;
    pair_args_.distance = pair_args_.group_channels == 1 ? x.dilation : 0;
    pair_args_.end = operands.src + problem_.SrcBytes();
    pair_args_.flip = FlipOf(problem_.src_dtype);
    pair_args_.zero = operands.src_zero;
  }

  // `plane` counts the output's planes in all images.
  void Run(int64_t plane, Range lines, Range pixels, int64_t block) {
    const auto& [z, y, x] = problem_.shape.axes;
    channel_ = block * plan_.block_;
    pair_args_.channels = Min(plan_.block_, problem_.shape.dst_channels - channel_);
    std::fill_n(held_, plan_.lines_, kNoLine);
    const int64_t image = plane / z.dst;
    const int64_t first_z = plane % z.dst * z.stride - z.pad;
    const int64_t turn = y.stride % y.taps;
    // Short lines adjoin in the output, and are finished together.
    const int64_t most_rows = pixels.size() == x.dst ? kMostStripPixels : pixels.size();
    SumBlock sums{sums_, plan_.block_, 0, channel_, pair_args_.channels};
    const int64_t count = plan_.lines_ * plan_.line_pairs_;
    int64_t first_slot = 0;
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      ListTaps(image, first_z, line * y.stride - y.pad, first_slot, pixels);
      plan_.kernels_.multiply({taps_, count, weights_ + channel_ * count, bias_ + channel_,
                               sums.columns, pixels.size(), sums_ + sums.rows * sums.stride});
      sums.rows += pixels.size();
      if (sums.rows + pixels.size() > most_rows || line + 1 == lines.end) {
        const int64_t end = (plane * y.dst + line) * x.dst + pixels.end;
        plan_.epilogue_.finish(operands_.epilogue, sums, operands_.dst, end - sums.rows,
                               problem_.dst_stride);
        sums.rows = 0;
      }
      first_slot += turn - (first_slot + turn >= y.taps ? y.taps : 0);
    }
  }

 private:
  // Finds the pairs for one output line, and makes those that the ring lacks.
  void ListTaps(int64_t image, int64_t first_z, int64_t first_y, int64_t first_slot, Range pixels) {
    const ConvAxis z = problem_.shape.axes[0];
    const ConvAxis y = problem_.shape.axes[1];
    const Unit** tap = taps_;
    for (int64_t i = 0; i < z.taps; ++i) {
      const int64_t src_z = first_z + i * z.dilation;
      for (int64_t j = 0; j < y.taps; ++j) {
        const int64_t src_y = first_y + j * y.dilation;
        const bool inside = src_z >= 0 && src_z < z.src && src_y >= 0 && src_y < y.src;
        const int64_t line = inside ? (image * z.src + src_z) * y.src + src_y : kPadding;
        const int64_t slot = i * y.taps + first_slot + j - (first_slot + j >= y.taps ? y.taps : 0);
        Unit* pairs = ring_ + slot * plan_.parts_ * part_units_;
        if (held_[slot] != line) MakePairs(line, pixels, pairs);
        held_[slot] = line;
        for (int64_t k = 0; k < plan_.line_pairs_; ++k) *tap++ = pairs + offsets_[k];
      }
    }
  }

  void MakePairs(int64_t line, Range pixels, Unit* to) {
    const ConvAxis& x = problem_.shape.axes[2];
    const int64_t shared = plan_.shares_pairs_ ? part_pairs_ : 1;
    pair_args_.width = line == kPadding ? 0 : x.src;
    pair_args_.line = operands_.src + Max(line, 0) * x.src * problem_.src_stride + channel_;
    pair_args_.count = pixels.size() + (shared - 1) * plan_.tap_step_;
    for (int64_t k = 0; k < part_pairs_; k += shared) {
      pair_args_.first = pixels.begin * x.stride + k * plan_.pair_distance_ - x.pad;
      pair_args_.pairs = to + k * plan_.tap_step_ * plan_.block_;
      plan_.kernels_.make_pairs(pair_args_);
    }
  }

  const Depthwise& plan_;
  const Problem& problem_;
  const Operands& operands_;
  const Unit* weights_;
  const Sum* bias_;
  int64_t part_pairs_;
  int64_t part_units_;
  Scratch scratch_;
  Unit* ring_;
  // The source line in each slot of the ring.
  int64_t* held_;
  const Unit** taps_;
  // In a slot, for each pair of weights.
  int64_t* offsets_;
  Sum* sums_;
  PairArgs pair_args_{};
  int64_t channel_ = 0;
};

void Depthwise::Run(const Operands& operands, const void* packed) const {
  const ConvShape& shape = problem_.shape;
  const ConvAxis& y = shape.axes[1];
  const ConvAxis& x = shape.axes[2];
  const auto* weights = static_cast<const Unit*>(packed);
  Scratch scratch;
  const Sum* bias =
      BiasWithoutZero(scratch, problem_, operands, operands.src_zero, weights + WeightUnits());
  const int64_t strips = CeilDiv(x.dst, strip_);
  const int64_t bands = CeilDiv(y.dst, band_);
  const int64_t tasks = shape.batch * shape.axes[0].dst * bands * strips * blocks_;
  const int64_t cycles =
      shape.batch * shape.DstPixels() * blocks_ * (2 * lines_ * line_pairs_ + 12);
  BalancedFor(tasks, cycles, 1, [&](int64_t begin, int64_t end) {
    Worker worker(*this, operands, weights, bias);
    ForEachOuter(begin, end, blocks_, [&](int64_t area, Range blocks) {
      const int64_t pixel = area % strips * strip_;
      const int64_t line = area / strips % bands * band_;
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        worker.Run(area / strips / bands, {line, Min(y.dst, line + band_)},
                   {pixel, Min(x.dst, pixel + strip_)}, block);
      }
    });
  });
}

}  // namespace dnnl_ops::int8
