#include "primitive/window/long_rows.h"

#include <algorithm>
#include <limits>

namespace dnnl_ops {
namespace {

constexpr double kWhole = 1;

Range FromStartOfBlock(const WindowPlan& plan, Range targets) {
  const AxisMap& map = plan.problem.axes[2];
  const int64_t origin = CoveredColumns(map, plan.transposed, {0, 1}).begin;
  const Range covered = CoveredColumns(map, plan.transposed, targets);
  return {covered.begin - (covered.begin - origin) % map.kernel, covered.end};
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

LongRows::LongRows(const WindowPlan& plan, Range targets, int64_t channels, Scratch& scratch)
    : plan_(plan),
      map_(plan.problem.axes[2]),
      targets_(targets),
      sources_(SlidingSources(map_, plan.transposed, targets)),
      covered_(FromStartOfBlock(plan, targets)),
      channels_(channels) {
  int64_t columns = covered_.size();
  if (const int64_t windows = columns - map_.kernel + 1;
      channels == 1 && windows > 2 * map_.kernel) {
    piece_ = RoundUp(CeilDiv(windows, plan.lanes), map_.kernel);
    columns = plan.lanes * piece_ + map_.kernel;
    pieces_ = scratch.Take<float>((2 * piece_ + map_.kernel) * plan.lanes);
  }
  padded_ = scratch.Take<float>(columns * channels);
  joined_ = scratch.Take<float>(columns * channels);
  const float neutral = plan.op == WindowOp::kMax ? -std::numeric_limits<float>::infinity() : 0;
  const bool dense = sources_.size() > 0 && (!plan.transposed || map_.stride == 1);
  const int64_t first = dense ? (sources_.begin - covered_.begin) * channels : 0;
  std::fill_n(padded_, first, neutral);
  std::fill(padded_ + (dense ? first + sources_.size() * channels : 0),
            padded_ + columns * channels, neutral);
}

void LongRows::Join() const {
  const int64_t length = map_.kernel;
  if (pieces_ == nullptr) {
    return plan_.plane->scan(plan_.op, padded_, channels_, length, covered_.size() - length + 1,
                             joined_);
  }
  const ReorderKernels& reorder = *plan_.reorder;
  const int64_t lanes = plan_.lanes;
  const CopyLoop once = {1, 0, 0};
  float* windows = pieces_ + (piece_ + length) * lanes;
  reorder.copy({once, {piece_ + length, 1, lanes}, {lanes, piece_, 1}}, sizeof(float), padded_,
               pieces_);
  plan_.plane->scan(plan_.op, pieces_, lanes, length, piece_, windows);
  reorder.copy({once, {lanes, 1, piece_}, {piece_, lanes, 1}}, sizeof(float), windows, joined_);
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

  Join();

  const int64_t stride = plan_.transposed ? 1 : map_.stride;
  const int64_t lead = CoveredColumns(map_, plan_.transposed, targets_).begin - covered_.begin;
  const SourceRow row = {lead * channels_, 0, 1};
  WindowLine out = line;
  out.source = joined_;
  out.rows = &row;
  out.row_count = 1;
  out.source_pitch = channels_;
  out.readable = (covered_.size() - map_.kernel + 1) * channels_;
  const auto copy_out = [&](Range columns, double divisor) {
    const int64_t first = columns.begin - targets_.begin;
    out.target = static_cast<float*>(line.target) + first * line.target_pitch;
    RunColumns(plan_.line, out, {first * stride, 1, 0, divisor, &kWhole}, columns.size(), stride);
  };
  plan_.transposed ? copy_out(targets_, 1) : ForEachDivisor(map_, targets_, copy_out);
}

}  // namespace dnnl_ops
