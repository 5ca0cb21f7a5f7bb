#include "kernels/amx/band.h"

namespace dnnl_ops::amx {
namespace {

int64_t Span(const conv::Sweep& axis, int64_t outputs) {
  return axis.Input(outputs - 1, axis.taps - 1) - axis.in_first + 1;
}

// Whether a register is best run on from line to line, through the pixels that start no window.
bool RunsOn(const conv::Sweep& y, const conv::Sweep& x) {
  return y.in_stride == 1 && x.in_stride == 1 && Span(x, x.count) < RoundUp(x.count, kSide);
}

}  // namespace

bool Band::Suits(const Tuning& tuning, const conv::Correlation& c, int64_t units) {
  const auto& [z, y, x] = c.phases[0].axes;
  const bool planar = z.count == 1 && z.taps == 1 && z.in_first == 0 && c.in_size[0] == 1;
  if (!planar || units == 0 || units % kSide != 0) return false;
  // Most rows of a register must count.
  if (8 * x.count < 5 * (RunsOn(y, x) ? Span(x, x.count) : kSide)) return false;
  // A line's band must stay in L2, and have few pixels that no tap reads.
  const int64_t pixels = Span(y, 1) * Span(x, x.count);
  return pixels * units < tuning.l2_bytes / 16 && pixels < 2 * x.count * c.Taps() &&
         y.in_stride * x.in_stride < c.Taps() && y.in_stride <= Span(y, 1);
}

Band::Band(const Tuning& tuning, const conv::Correlation& c, int64_t units, int64_t weight_units)
    : y_(c.phases[0].axes[1]),
      x_(c.phases[0].axes[2]),
      images_(c.batch),
      in_height_(c.in_size[1]),
      in_width_(c.in_size[2]),
      columns_(Span(x_, x_.count)),
      pixel_stride_(brgemm::SpreadStride(units)),
      offsets_(c.Taps() * units / kSide) {
  const int64_t pixels =
      BlockRows(tuning, y_.count * x_.count, y_.in_stride * x_.in_stride * units / 8, weight_units);
  // An even number, since registers go in pairs.
  most_lines_ = Min(y_.count, RoundUp(EvenChunk(y_.count, CeilDiv(pixels, x_.count)), 2));
  blocks_per_image_ = CeilDiv(y_.count, most_lines_);
  for (int64_t i = 0; i < y_.taps; ++i) {
    for (int64_t j = 0; j < x_.taps; ++j) {
      const int64_t pixel = i * y_.dilation * columns_ + j * x_.dilation;
      for (int64_t at = 0; at < units; at += kSide) {
        offsets_[(c.FilterTap(c.phases[0], 0, i, j) * units + at) / kSide] =
            pixel * pixel_stride_ + at;
      }
    }
  }
}

Rows Band::RowsOf(const void* band, int64_t lines) const {
  if (!RunsOn(y_, x_)) {
    return {band,
            x_.in_stride * pixel_stride_,
            x_.count,
            lines,
            y_.in_stride * columns_ * pixel_stride_,
            offsets_.data()};
  }
  const int64_t skipped = columns_ - x_.count;
  return {band,     pixel_stride_, lines * columns_ - skipped, 1, 0, offsets_.data(),
          columns_, skipped};
}

Range Band::Pixels(int64_t block) const {
  const int64_t top = block / blocks_per_image_ * y_.count;
  const int64_t line = block % blocks_per_image_ * most_lines_;
  return {(top + line) * x_.count, (top + Min(y_.count, line + most_lines_)) * x_.count};
}

}  // namespace dnnl_ops::amx
