#include "kernels/conv/patches.h"

#include "kernels/conv/filter_sums.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {
namespace {

int64_t PatchFloats(const ConvShape& shape) { return shape.SrcPerGroup() * shape.Taps(); }

// A patch is [tap][channel], and then a 1, whose gradient is that of the bias.
class Patches final : public brgemm::ComputedA {
 public:
  Patches(const ConvShape& shape, const WindowKernels& kernels, const float* src, float one = 1)
      : shape_(shape), kernels_(kernels), src_(src), one_(one) {}

  void Fill(int64_t group, Range elements, Range pixels, float* to, int64_t stride) const override {
    const auto& [depth, height, width] = shape_.axes;
    const int64_t channels = shape_.src_channels;
    // A run is what lies together in both the source and the patch: a row of taps, or else one tap.
    const int64_t run_taps = width.dilation == 1 && shape_.groups == 1 ? width.taps : 1;
    const int64_t run_floats = run_taps * shape_.SrcPerGroup();
    const int64_t end = Min(elements.end, PatchFloats(shape_));
    const int64_t first_run = elements.begin / run_floats;
    const GridCursor first_tap({depth.taps, height.taps, width.taps}, first_run * run_taps);

    GridCursor pixel({depth.dst, height.dst, width.dst}, pixels.begin);
    for (int64_t left = pixels.size(); left > 0;) {
      const int64_t count = Min(left, width.dst - pixel.at[2]);
      GridCursor tap = first_tap;
      const auto position = [&](int axis) {
        const ConvAxis& along = shape_.axes[axis];
        return pixel.at[axis] * along.stride + tap.at[axis] * along.dilation - along.pad;
      };
      for (int64_t run = first_run * run_floats; run < end;
           run += run_floats, tap.Advance(run_taps)) {
        const int64_t begin = Max(run, elements.begin);
        const bool inside = Inside(position(0), depth.src) && Inside(position(1), height.src);
        const int64_t row = inside ? FlatIndex({depth.src, height.src, width.src}, pixel.image,
                                               position(0), position(1), 0)
                                   : 0;
        kernels_.gather(
            {inside ? width.src * channels : 0,
             position(2) * channels + group * shape_.SrcPerGroup() + begin - run,
             width.stride * channels, Min(run + run_floats, end) - begin, count, stride},
            src_ + row * channels, to + begin - elements.begin);
      }
      for (int64_t i = 0; i < count && elements.end > end; ++i) {
        to[i * stride + end - elements.begin] = one_;
      }
      pixel.Advance(count);
      to += count * stride;
      left -= count;
    }
  }

 private:
  const ConvShape& shape_;
  const WindowKernels& kernels_;
  const float* src_;
  float one_;
};

// Two channels of bfloat16 are gathered as one float. A few patches at a time wait in L1, from
// where those of two pixels are interleaved.
class PairedPatches final : public brgemm::ComputedA {
 public:
  PairedPatches(const ConvShape& shape, const WindowKernels& kernels, const brgemm::Packer& pairs,
                const float* src)
      : halved_{shape.batch,
                shape.groups,
                shape.src_channels / 2,
                shape.dst_channels,
                {shape.axes[0], shape.axes[1], shape.axes[2]}},
        patches_(halved_, kernels, src, __builtin_bit_cast(float, kOnes)),
        pairs_(pairs) {}

  void Fill(int64_t group, Range elements, Range pixels, float* to, int64_t stride) const override {
    constexpr int64_t kPixelsAtOnce = 16;
    const Range floats{elements.begin / 2, CeilDiv(elements.end, 2)};
    const int64_t line_stride = brgemm::SpreadStride(floats.size() + 16);
    Scratch scratch;
    float* lines = scratch.Take<float>(kPixelsAtOnce * line_stride);
    const brgemm::TypedMatrix gathered{lines, 2 * line_stride, 1, kBfloat16};
    ForEachPiece(pixels, kPixelsAtOnce, [&](Range few) {
      patches_.Fill(group, floats, few, lines, line_stride);
      pairs_.rows(gathered.From(0, elements.begin % 2), few.size(), elements.size(),
                  to + (few.begin - pixels.begin) / 2 * stride, stride, 1, 0);
    });
  }

 private:
  static constexpr uint32_t kOnes = 0x3f803f80;

  ConvShape halved_;
  Patches patches_;
  const brgemm::Packer& pairs_;
};

brgemm::GemmShape GradientShape(const ConvShape& shape, int dtype) {
  const int64_t rows = PatchFloats(shape) + 1;
  const int64_t outs = shape.DstPerGroup();
  return {shape.groups,
          rows,
          outs,
          shape.batch * shape.DstPixels(),
          {0, 1, Max(2, shape.src_channels * shape.SrcPixels() / shape.DstPixels())},
          {outs, shape.dst_channels, 1},
          {rows * outs, outs, 1},
          dtype,
          dtype};
}

}  // namespace

bool PatchWeightGradient::CanPair(const ConvShape& shape, Target target) {
  return shape.SrcPerGroup() % 2 == 0 &&
         brgemm::Gemm::GainsFrom(brgemm::kPairs, GradientShape(shape, kBfloat16), target);
}

PatchWeightGradient::PatchWeightGradient(const ConvShape& shape, Target target, bool paired)
    : shape_(shape),
      paired_(paired),
      gemm_(GradientShape(shape, paired ? kBfloat16 : kFloat32), target,
            paired ? brgemm::kPairs : brgemm::kFloats),
      windows_(KernelsFor<WindowKernels>(target.isa)),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      widen_(KernelsFor<brgemm::WidenKernels>(target.isa)) {}

void PatchWeightGradient::Run(const WeightGradientArgs& args) const {
  const int64_t rows = PatchFloats(shape_) + 1;
  const int64_t outs = shape_.DstPerGroup();
  Scratch scratch;
  float* sums = scratch.Take<float>(rows * shape_.dst_channels);
  const Patches patches(shape_, windows_, args.src);
  const PairedPatches paired_patches(shape_, windows_, widen_.pairs, args.src);
  brgemm::GemmArgs product{args.src, args.dst_grad, sums};
  product.computed_a = &patches;
  if (paired_) product.computed_a = &paired_patches;
  gemm_.Run(product);

  const int64_t strips = CeilDiv(outs, kStripFilters);
  ParallelForEach(shape_.groups * strips, rows * shape_.dst_channels / 2, [&](int64_t unit) {
    const int64_t group = unit / strips;
    const int64_t out = unit % strips * kStripFilters;
    const int64_t filter = group * outs + out;
    StoreFilterSums(pack_,
                    {sums + group * rows * outs + out, outs, shape_.Taps(), shape_.SrcPerGroup()},
                    {filter, filter + Min(kStripFilters, outs - out)}, args);
  });
}

}  // namespace dnnl_ops::conv
