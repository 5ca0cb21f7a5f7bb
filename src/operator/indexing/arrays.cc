#include "operator/indexing/arrays.h"

#include "primitive/elements.h"
#include "primitive/indexing/indexed_rows.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

bool IsIdentity(const IndexedRows& rows) {
  if (rows.count != rows.table.axis) return false;
  for (int64_t j = 0; j < rows.count; ++j) {
    if (rows.indices[j] != j) return false;
  }
  return true;
}

}  // namespace

Source ReadStrided(Call& call) {
  const Layout* own = call.LayoutOf(0);
  return call.ReadWithLayout(0, own ? Form::Like(*own).Unblocked() : Form::Plain());
}

Sink WriteStrided(Call& call) {
  return call.WriteOrAdd(0, call.OutputForm(0, call.FormOf(0).Unblocked()).Unblocked());
}

Form PlainOrChannelsLast(const Call& call) {
  const Form form = call.FormOf(0).Unblocked();
  return form.is_channels_last() ? form : Form::Plain();
}

void SumRepeats(Call& call, const TShape& shape, const IndexMap& map) {
  call.Widen();
  const int dtype = call.dtype();
  const bool same_rank = call.FindOutputShape(0)->ndim() == shape.ndim();
  const Form form = same_rank ? PlainOrChannelsLast(call) : Form::Plain();
  const void* sums = call.Read(0, form);
  const Sink sink = call.WriteOrAdd(0, form);

  IndexedRows steps[TShape::kMaxRank];
  int count = 0;
  TShape left = call.Shape(0);
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    auto* indices = call.scratch().Take<int64_t>(left[axis]);
    map(axis, indices);
    left[axis] = shape[axis];
    steps[count] = {form.RowsAlong(left, axis), indices, call.Shape(0)[axis]};
    if (!IsIdentity(steps[count])) ++count;
  }
  if (count == 0) {
    const CopyLoop all = {call.Size(0), 1, 1};
    return RunCopy(dtype, &all, 1, sums, sink.data, sink.accumulate);
  }
  for (int step = 0; step + 1 < count; ++step) {
    void* next = call.scratch().TakeBytes(steps[step].table.size() * ElementBytes(dtype));
    RunScatterRows(dtype, steps[step], sums, next, false);
    sums = next;
  }
  RunScatterRows(dtype, steps[count - 1], sums, sink.data, sink.accumulate);
}

}  // namespace dnnl_ops
