#include "kernels/conv/patches.h"

#include "kernels/conv/filter_sums.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {
namespace {

// The patches as the GEMM's A, with the pixels as its rows or as its depth.
class PatchOperand final : public gemm::ComputedA {
 public:
  PatchOperand(const Patches& patches, const float* src, bool pixels_are_rows)
      : patches_(patches), src_(src), pixels_are_rows_(pixels_are_rows) {}

  void Fill(int64_t group, Range rows, Range depth, float* to, int64_t stride) const override {
    if (!pixels_are_rows_) std::swap(rows, depth);
    patches_.Fill(src_, group, rows, depth, to, stride);
  }

 private:
  const Patches& patches_;
  const float* src_;
  bool pixels_are_rows_;
};

gemm::GemmShape ForwardShape(const Patches& patches) {
  const ConvShape& shape = patches.shape();
  const int64_t depth = patches.columns();
  const int64_t outs = shape.DstPerGroup();
  return {shape.groups,
          shape.batch * shape.DstPixels(),
          outs,
          depth,
          {0, depth, 1},
          {outs * depth, 1, depth},
          {outs, shape.dst_channels, 1}};
}

gemm::GemmShape GradientShape(const Patches& patches) {
  const ConvShape& shape = patches.shape();
  const int64_t rows = patches.columns() + 1;
  const int64_t outs = shape.DstPerGroup();
  return {shape.groups,
          rows,
          outs,
          shape.batch * shape.DstPixels(),
          {0, 1, rows},
          {outs, shape.dst_channels, 1},
          {rows * outs, outs, 1}};
}

}  // namespace

Patches::Patches(const ConvShape& shape, bool plain_source, Target target)
    : shape_(shape), plain_(plain_source), kernels_(KernelsFor<WindowKernels>(target.isa)) {}

void Patches::Fill(const float* src, int64_t group, Range pixels, Range columns, float* to,
                   int64_t stride) const {
  const auto& [depth, height, width] = shape_.axes;
  const int64_t channels = shape_.SrcPerGroup();
  const int64_t pixel_floats = plain_ ? 1 : shape_.src_channels;
  const int64_t tap_floats = plain_ ? 1 : channels;
  // A run is what lies together in both the source and the patch: a row of taps, or else one tap.
  const int64_t run_taps = width.dilation == 1 && tap_floats == pixel_floats ? width.taps : 1;
  const int64_t run_floats = run_taps * tap_floats;
  const int64_t end_column = Min(columns.end, this->columns());
  const int64_t first_run = columns.begin / run_floats;
  // For a plain source, the cursor's image counts channels.
  const GridCursor first_tap({depth.taps, height.taps, width.taps}, first_run * run_taps);
  const Triple src_size{depth.src, height.src, width.src};

  GridCursor pixel({depth.dst, height.dst, width.dst}, pixels.begin);
  for (int64_t left = pixels.size(); left > 0;) {
    const int64_t count = Min(left, width.dst - pixel.at[2]);
    GridCursor tap = first_tap;
    for (int64_t run = first_run * run_floats; run < end_column;
         run += run_floats, tap.Advance(run_taps)) {
      const auto position = [&](int axis) {
        const ConvAxis& along = shape_.axes[axis];
        return pixel.at[axis] * along.stride + tap.at[axis] * along.dilation - along.pad;
      };
      const int64_t begin = Max(run, columns.begin);
      const bool inside = Inside(position(0), depth.src) && Inside(position(1), height.src);
      const Windows windows{
          inside ? width.src * pixel_floats : 0,
          position(2) * pixel_floats + (plain_ ? 0 : group * channels) + begin - run,
          width.stride * pixel_floats,
          Min(run + run_floats, end_column) - begin,
          count,
          stride};
      const int64_t plane =
          plain_ ? pixel.image * shape_.src_channels + group * channels + tap.image : pixel.image;
      const int64_t row = inside ? FlatIndex(src_size, plane, position(0), position(1), 0) : 0;
      if (windows.length > 0) {
        kernels_.gather(windows, src + row * pixel_floats, to + begin - columns.begin);
      }
    }
    if (columns.end > end_column) {
      for (int64_t i = 0; i < count; ++i) to[i * stride + end_column - columns.begin] = 1;
    }
    pixel.Advance(count);
    to += count * stride;
    left -= count;
  }
}

PatchForward::PatchForward(const ConvShape& shape, bool plain_source, Target target)
    : patches_(shape, plain_source, target), gemm_(ForwardShape(patches_), target) {}

void PatchForward::Pack(const float* weights, float* packed) const {
  if (patches_.InWeightOrder()) return gemm_.PackB(weights, packed);
  const ConvShape& shape = patches_.shape();
  const int64_t channels = shape.SrcPerGroup();
  const int64_t taps = shape.Taps();
  Scratch scratch;
  float* reordered = scratch.Take<float>(shape.dst_channels * patches_.columns());
  for (int64_t filter = 0; filter < shape.dst_channels; ++filter) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        reordered[(filter * taps + tap) * channels + channel] = *weights++;
      }
    }
  }
  gemm_.PackB(reordered, packed);
}

void PatchForward::Run(const CorrelationArgs& args) const {
  const PatchOperand operand(patches_, args.in, true);
  gemm_.Run({args.in, args.weights, args.out, args.bias, args.packed, &operand,
             patches_.shape().DstPerGroup()});
}

PatchWeightGradient::PatchWeightGradient(const ConvShape& shape, bool plain_source, Target target)
    : patches_(shape, plain_source, target),
      gemm_(GradientShape(patches_), target),
      pack_(KernelsFor<gemm::PackKernels>(target.isa)) {}

void PatchWeightGradient::Run(const WeightGradientArgs& args) const {
  const ConvShape& shape = patches_.shape();
  const int64_t columns = patches_.columns();
  const int64_t outs = shape.DstPerGroup();
  Scratch scratch;
  float* sums = scratch.Take<float>((columns + 1) * shape.dst_channels);
  const PatchOperand operand(patches_, args.src, false);
  gemm_.Run({args.src, args.dst_grad, sums, nullptr, nullptr, &operand});

  constexpr int64_t kStrip = 32;
  const int64_t strips = CeilDiv(outs, kStrip);
  const int64_t taps = patches_.InWeightOrder() ? 1 : shape.Taps();
  ParallelFor(
      shape.groups * strips, columns * shape.dst_channels / 2, [&](int64_t begin, int64_t end) {
        for (int64_t unit = begin; unit < end; ++unit) {
          const int64_t group = unit / strips;
          const int64_t out = unit % strips * kStrip;
          const int64_t filter = group * outs + out;
          StoreFilterSums(pack_,
                          {sums + group * (columns + 1) * outs + out, outs, taps, columns / taps},
                          {filter, filter + Min(kStrip, outs - out)}, args);
        }
      });
}

}  // namespace dnnl_ops::conv
