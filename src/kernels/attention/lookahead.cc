#include "kernels/attention/lookahead.h"

namespace dnnl_ops::attention {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
// About what memory delivers to one core.
constexpr int64_t kMultiplyAddsPerByte = 4;

// The block after `block`, which is the first again if that one reaches `end`.
Range Following(Range block, int64_t end) {
  if (block.end == end) return {0, block.size()};
  return {block.end, Min(end, block.end + block.size())};
}

}  // namespace

void Lookahead::Plan(int64_t group, Range rows, Range keys, int64_t end_key) {
  next_ = end_ = 0;
  const bool last_keys = keys.end == end_key;
  const bool last_rows = rows.end == problem_.rows();
  const int64_t next_group = last_keys && last_rows ? group + 1 : group;
  Add(problem_.key, next_group, Following(keys, end_key), problem_.key_size);
  Add(problem_.value, next_group, Following(keys, end_key), problem_.value_size);
  if (!last_keys) return;

  const Range next_rows = Following(rows, problem_.rows());
  Add(problem_.query, next_group, next_rows, problem_.key_size);
  const bool forward = !problem_.out_grad;
  if (forward) return Add(problem_.output, group, rows, problem_.value_size);
  Add(problem_.out_grad, next_group, next_rows, problem_.value_size);
  Add(problem_.output, next_group, next_rows, problem_.value_size);
  Add(problem_.query_grad, group, rows, problem_.key_size);
  if (!last_rows) return;
  Add(problem_.key_grad, group, {0, problem_.keys}, problem_.key_size);
  Add(problem_.value_grad, group, {0, problem_.keys}, problem_.value_size);
}

// Shared heads that lie apart are left to the hardware, which follows each as a stream.
void Lookahead::Add(const Operand& operand, int64_t group, Range rows, int64_t size) {
  if (!operand || group == problem_.groups) return;
  const Rows array = problem_.RowsOf(operand, group);
  if (array.sharing > 1 && array.head_stride != size) return;
  const auto element_bytes = static_cast<int64_t>(TypeSize(array.dtype));
  const Runs runs{static_cast<const char*>(array.data) +
                      rows.begin / array.sharing * array.position_stride * element_bytes,
                  array.sharing * size * element_bytes, CeilDiv(rows.size(), array.sharing),
                  array.position_stride * element_bytes};
  queue_[end_++] =
      runs.stride == runs.bytes ? Runs{runs.first, runs.count * runs.bytes, 1, 0} : runs;
}

Lookahead::Turn Lookahead::TakeTurn(const brgemm::PanelKernel& kernel, int64_t rows_left,
                                    int64_t depth) {
  const int64_t rounds = depth / brgemm::kUnroll;
  if (next_ == end_ || rounds == 0) return {rows_left};
  Runs& runs = queue_[next_];
  int64_t bytes = Min(runs.bytes, rows_left * depth * kernel.width() / kMultiplyAddsPerByte);
  Turn turn{rows_left, runs.first, bytes / kFloatBytes};
  if (runs.count > 1) {
    // Each round of the microkernel fetches a piece of one run, and steps to the next.
    const int64_t tiles = CeilDiv(runs.count, rounds);
    if (rows_left < (tiles + 1) * kernel.most_rows()) return {rows_left};
    bytes = Min(runs.bytes, brgemm::kUnroll * kernel.width() * kFloatBytes);
    turn = {tiles * kernel.most_rows(), runs.first, tiles * rounds * runs.stride / kFloatBytes};
  }
  runs.first += bytes;
  runs.bytes -= bytes;
  if (runs.bytes == 0) ++next_;
  return turn;
}

}  // namespace dnnl_ops::attention
