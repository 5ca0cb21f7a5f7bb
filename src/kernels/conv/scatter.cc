#include "kernels/conv/scatter.h"

#include <algorithm>
#include <cstring>

#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {
namespace {

constexpr int64_t kMostPixels = 144;

// Fills whole pixels of the output with the bias and the sum.
void StartSums(const CorrelationArgs& args, int64_t channels, float* first, int64_t floats) {
  const auto bias = [&](int64_t channel) { return args.bias == nullptr ? 0 : args.bias[channel]; };
  if (args.epilogue.sum != nullptr) {
    const float* sum = AtDistance(first, args.epilogue.SumDistance(args.out));
    for (int64_t at = 0; at < floats; at += channels) {
      for (int64_t i = 0; i < channels; ++i) first[at + i] = sum[at + i] + bias(i);
    }
    return;
  }
  for (int64_t i = 0; i < channels; ++i) first[i] = bias(i);
  for (int64_t done = channels; done < floats; done *= 2) {
    std::memcpy(first + done, first, Min(done, floats - done) * sizeof(float));
  }
}

}  // namespace

const char* Scatter::Declines(const ConvShape& shape, Direction direction, Target target) {
  const bool backward = direction == Direction::kBackward;
  const int64_t outs = backward ? shape.src_channels : shape.dst_channels;
  const int64_t ins = backward ? shape.dst_channels : shape.src_channels;
  const int64_t lanes = VectorLanes(target.isa);
  if (shape.groups != 1) return "it has groups";
  if (outs > Max(4, lanes * 3 / 2)) return "not few output channels";
  // Where the outputs fill their vector, all that it gains is a wider tile.
  if (ins < (outs == lanes && lanes > 4 ? 8 : 2) * outs)
    return "adding the shares would cost too much";
  const int64_t taps = shape.axes[1].taps * shape.axes[2].taps;
  if (taps == 1) return "one tap";
  if (outs > FewOutputs(target) && kMostPixels * taps * outs > target.tuning->L2Share(100))
    return "the shares would outgrow L2";
  if (shape.axes[2].dilation != 1) return "the width is dilated";
  if (!backward && shape.HasStride()) return "it is strided";
  return nullptr;
}

Scatter::Scatter(const ConvShape& shape, Direction direction, Target target)
    : correlation_(shape, direction),
      axes_{shape.axes[0], shape.axes[1], shape.axes[2]},
      panels_(target, brgemm::Addressing::kRowMajor,
              axes_[1].taps * axes_[2].taps * correlation_.out_per_group),
      kernels_(KernelsFor<WindowKernels>(target.isa)) {
  // A forward pass is the data gradient of its mirror image.
  for (ConvAxis& axis : axes_) axis = correlation_.backward ? axis : axis.Mirrored();
}

int64_t Scatter::PackedFloats() const {
  return axes_[0].taps * panels_.padded_columns() * correlation_.in_per_group;
}

void Scatter::Pack(const float* weights, float* packed) const {
  const Correlation& c = correlation_;
  const int64_t plane_taps = axes_[1].taps * axes_[2].taps;
  const int64_t in_stride = c.WeightOffset(0, 1, 0);
  Scratch scratch;
  auto* offsets = scratch.Take<int64_t>(panels_.padded_columns());
  for (int64_t d = 0; d < axes_[0].taps; ++d) {
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      const Range columns = panels_.Columns(panel);
      const int64_t width = panels_[panel].width();
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const int64_t tap = d * plane_taps + column / c.out_per_group;
        offsets[column - columns.begin] = c.WeightOffset(0, 0, column % c.out_per_group) +
                                          (c.backward ? tap : c.Taps() - 1 - tap);
      }
      for (int64_t in = 0; in < c.in_per_group; ++in) {
        float* row = packed + in * width;
        for (int64_t i = 0; i < columns.size(); ++i) row[i] = weights[in * in_stride + offsets[i]];
        std::fill(row + columns.size(), row + width, 0.0f);
      }
      packed += c.in_per_group * width;
    }
  }
}

// Adds one input plane's shares to a part of one output plane.
void Scatter::AddPlane(const float* in, const float* packed, Range out_rows, Range out_columns,
                       float* out) const {
  const ConvAxis& height = axes_[1];
  const ConvAxis& width = axes_[2];
  const int64_t ins = correlation_.in_per_group;
  const int64_t outs = correlation_.out_per_group;
  const int64_t row_floats = width.src * outs;
  const int64_t run = width.taps * outs;
  const int64_t line_stride = panels_.padded_columns();
  const Range in_columns = StepsInside(width.taps - 1 - width.pad - out_columns.begin, width.stride,
                                       width.dst, out_columns.size() + width.taps - 1);
  const int64_t segments = CeilDiv(in_columns.size(), kMostPixels);
  Scratch scratch;
  float* shares = scratch.Take<float>(Min(width.dst, kMostPixels) * line_stride + 16);

  const int64_t reach = (height.taps - 1) * height.dilation;
  const Range in_rows = StepsInside(reach - height.pad - out_rows.begin, height.stride, height.dst,
                                    out_rows.size() + reach);
  for (int64_t row = in_rows.begin; row < in_rows.end; ++row) {
    const int64_t top = row * height.stride - height.pad;
    const Range taps =
        StepsInside(top - out_rows.begin, height.dilation, height.taps, out_rows.size());
    for (int64_t segment = 0; segment < segments && taps.size() > 0; ++segment) {
      const Range part = EvenPart(in_columns.size(), segments, segment);
      const Range pixels{in_columns.begin + part.begin, in_columns.begin + part.end};
      const float* a = in + (row * width.dst + pixels.begin) * ins;
      for (int64_t panel = 0; panel < panels_.count(); ++panel) {
        const brgemm::PanelKernel& kernel = panels_[panel];
        const Range columns = panels_.Columns(panel);
        if (columns.end <= taps.begin * run || columns.begin >= taps.end * run) continue;
        brgemm::TileArgs tile{
            a,           ins, packed + columns.begin * ins, kernel.width(), shares + columns.begin,
            line_stride, ins};
        // The panels fetch the next pixels between them.
        const Range ahead = EvenPart(pixels.size() * ins, panels_.count(), panel);
        tile.prefetch = a + pixels.size() * ins + ahead.begin;
        kernel.RunRows(tile, brgemm::RowTiles(pixels.size(), kernel.most_rows()), ahead.size());
      }
      const Windows windows{out_columns.size() * outs,
                            (pixels.begin * width.stride - width.pad - out_columns.begin) * outs,
                            width.stride * outs,
                            run,
                            pixels.size(),
                            line_stride};
      kernels_.scatter_add(
          windows, shares + taps.begin * run, taps.size(), height.dilation * row_floats,
          out + (top + taps.begin * height.dilation) * row_floats + out_columns.begin * outs);
    }
  }
}

void Scatter::Run(const CorrelationArgs& args) const {
  const Correlation& c = correlation_;
  const ConvAxis& depth = axes_[0];
  const int64_t rows = axes_[1].src;
  const int64_t row_floats = axes_[2].src * c.out_per_group;
  const int64_t in_pixels = axes_[1].dst * axes_[2].dst;
  const int64_t cycles = c.batch * depth.dst * in_pixels * PackedFloats() / 16;
  // Both sides of a cut compute the input rows that reach across it.
  const int64_t grain = 4 * axes_[1].taps * axes_[1].dilation;
  // A single row is cut along its width instead. The cuts follow from the shape, as the sums do.
  const int64_t reach = CeilDiv(axes_[2].taps, axes_[2].stride);
  const int64_t pieces =
      rows > 1 ? 1 : Clamp(axes_[2].dst / Max(kMostPixels, 32 * reach), 1, axes_[2].src);
  BalancedForOuter(
      c.batch * depth.src * pieces, rows, cycles, rows > 1 ? grain : 1,
      [&](int64_t piece, Range out_rows) {
        const int64_t plane = piece / pieces;
        const Range columns = EvenPart(axes_[2].src, pieces, piece % pieces);
        float* out = args.out + plane * rows * row_floats;
        float* first = out + out_rows.begin * row_floats + columns.begin * c.out_per_group;
        const int64_t floats = out_rows.size() * columns.size() * c.out_per_group;
        StartSums(args, c.out_per_group, first, floats);
        for (int64_t d = 0; d < depth.taps; ++d) {
          const int64_t distance = plane % depth.src + depth.pad - d * depth.dilation;
          if (distance % depth.stride != 0 || !Inside(distance / depth.stride, depth.dst)) continue;
          const int64_t in_plane = plane / depth.src * depth.dst + distance / depth.stride;
          AddPlane(args.in + in_plane * in_pixels * c.in_per_group,
                   args.packed + d * PackedFloats() / depth.taps, out_rows, columns, out);
        }
        if (args.epilogue.activation != nullptr)
          args.epilogue.activation->Apply(first, 1, floats, 0);
      });
}

}  // namespace dnnl_ops::conv
