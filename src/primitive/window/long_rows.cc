#include "primitive/window/long_rows.h"

#include <algorithm>
#include <limits>

namespace dnnl_ops {
namespace {

constexpr int64_t kRadix = 4;
constexpr double kWhole = 1;

// The columns of the padded row. For a gradient, output i stands at column i * stride of a row of
// zeros, and each input sums a window of that.
Range CoveredColumns(const WindowPlan& plan, Range targets) {
  const AxisMap& map = plan.problem.axes[2];
  if (plan.transposed) {
    return {targets.begin + map.pad_begin - map.kernel + 1, targets.end + map.pad_begin};
  }
  return {targets.begin * map.stride - map.pad_begin,
          (targets.end - 1) * map.stride - map.pad_begin + map.kernel};
}

// Calls body(some, divisor) for runs of outputs that have one divisor.
template <typename Body>
void ForEachDivisor(const AxisMap& map, Range outputs, const Body& body) {
  // Only windows that stick out of what a divisor counts have one of their own.
  const bool counts_padding = map.divisor == AxisMap::Divisor::kTapsWithPadding;
  const int64_t room = map.input + map.pad_begin + (counts_padding ? map.pad_end : 0) - map.kernel;
  Range whole = {counts_padding ? 0 : CeilDiv(map.pad_begin, map.stride),
                 room < 0 ? 0 : room / map.stride + 1};
  if (map.divisor == AxisMap::Divisor::kOne) whole = outputs;
  for (int64_t begin = outputs.begin; begin < outputs.end;) {
    const bool is_whole = begin >= whole.begin && begin < whole.end;
    const int64_t end = is_whole ? Min(whole.end, outputs.end) : begin + 1;
    body(Range{begin, end}, DivisorOf(map, begin));
    begin = end;
  }
}

// Runs a line in which each of `count` pixels takes one column, `shift` after the last one's.
void RunColumns(WindowKernels::Line kernel, WindowLine line, const Window& first, int64_t count,
                int64_t shift) {
  line.windows = &first;
  line.width = count;
  line.repetition = {&count, 1, shift, 0};
  kernel(line);
}

}  // namespace

Range LongRowSources(const WindowPlan& plan, Range targets) {
  const Range covered = CoveredColumns(plan, targets);
  const int64_t spacing = plan.transposed ? plan.problem.axes[2].stride : 1;
  const int64_t end = Min(CeilDiv(covered.end, spacing), plan.source.sizes[2]);
  return {Min(CeilDiv(Max(covered.begin, 0), spacing), end), end};
}

LongRows::LongRows(const WindowPlan& plan, Range targets, int64_t channels, Scratch& scratch)
    : plan_(plan),
      map_(plan.problem.axes[2]),
      targets_(targets),
      sources_(LongRowSources(plan, targets)),
      covered_(CoveredColumns(plan, targets)),
      channels_(channels) {
  // Passes end on whole vectors, so both rows have spare elements.
  const int64_t size = RoundUp(covered_.size() * channels + plan.lanes, plan.lanes);
  padded_ = scratch.Take<float>(2 * size);
  joined_ = padded_ + size;
  const float neutral = plan.op == WindowOp::kMax ? -std::numeric_limits<float>::infinity() : 0;
  const bool dense = sources_.size() > 0 && (!plan.transposed || map_.stride == 1);
  const int64_t first = dense ? (sources_.begin - covered_.begin) * channels : 0;
  std::fill_n(padded_, first, neutral);
  std::fill(padded_ + (dense ? first + sources_.size() * channels : 0), joined_, neutral);
  std::fill(joined_ + Max(0, covered_.size() - 2 * kRadix) * channels, joined_ + size, neutral);
}

// A pass works in place, since it goes forward and no tap lies behind its result.
void LongRows::Join(int64_t length) const {
  const int64_t part = length < 2 * kRadix ? 0 : length / kRadix;
  if (part > 0) Join(part);
  SourceRow taps[2 * kRadix];
  int64_t count = 0;
  for (int64_t column = 0; column < length; ++count) {
    const bool is_part = column < kRadix * part;
    taps[count] = {(is_part ? joined_ - padded_ : 0) + column * channels_, 0, 1};
    column += is_part ? part : 1;
  }
  const Window whole = {0, 1, 0, 1, &kWhole};
  WindowLine line = {};
  line.source = padded_;
  line.target = joined_;
  line.images = line.lines = {1, 0, 0, 0};
  line.rows = taps;
  line.row_count = count;
  line.windows = &whole;
  line.width = 1;
  line.channels = RoundUp((covered_.size() - length + 1) * channels_, plan_.lanes);
  line.divisor = 1;
  plan_.long_line(line);
}

void LongRows::Run(const WindowLine& line) const {
  const int64_t spacing = plan_.transposed ? map_.stride : 1;
  WindowLine in = line;
  in.target_pitch = spacing * channels_;
  in.divisor = 1;
  in.streams = false;
  const auto copy_in = [&](Range columns, double divisor) {
    const double weight = 1 / divisor;
    in.target = padded_ + (columns.begin * spacing - covered_.begin) * channels_;
    RunColumns(plan_.line, in, {columns.begin, 1, 0, 1, &weight}, columns.size(), 1);
  };
  plan_.transposed ? ForEachDivisor(map_, sources_, copy_in) : copy_in(sources_, 1);

  Join(map_.kernel);

  const int64_t stride = plan_.transposed ? 1 : map_.stride;
  const SourceRow row = {0, 0, 1};
  WindowLine out = line;
  out.source = joined_;
  out.rows = &row;
  out.row_count = 1;
  out.source_pitch = channels_;
  out.readable = covered_.size() * channels_ + plan_.lanes;
  const auto copy_out = [&](Range columns, double divisor) {
    const int64_t first = columns.begin - targets_.begin;
    out.target = static_cast<float*>(line.target) + first * line.target_pitch;
    RunColumns(plan_.line, out, {first * stride, 1, 0, divisor, &kWhole}, columns.size(), stride);
  };
  plan_.transposed ? copy_out(targets_, 1) : ForEachDivisor(map_, targets_, copy_out);
}

}  // namespace dnnl_ops
