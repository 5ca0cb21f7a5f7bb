#include "ndarray/convert.h"

#include "primitive/movement/reorder.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

bool LiesAs(const detail::Array& array, const Layout& layout) {
  return array.layout() && *array.layout() == layout && layout.IsDense();
}

}  // namespace

void GatherAs(const detail::Array& array, int dtype, void* dst, const Layout& dst_layout) {
  if (dtype == array.dtype()) return array.Gather(dst, dst_layout);
  const auto span = static_cast<int64_t>(dst_layout.Span());
  if (LiesAs(array, dst_layout)) return RunCast(array.dtype(), array.data(), dtype, dst, span);
  Scratch scratch;
  void* gathered = scratch.TakeBytes(span * TypeSize(array.dtype()));
  array.Gather(gathered, dst_layout);
  RunCast(array.dtype(), gathered, dtype, dst, span);
}

void ScatterAs(const detail::Array& array, int dtype, void* src, const Layout& src_layout,
               bool accumulate) {
  if (dtype == array.dtype()) return array.Scatter(src, src_layout, accumulate);
  const auto span = static_cast<int64_t>(src_layout.Span());
  Scratch scratch;
  if (accumulate) {
    void* before = scratch.TakeBytes(span * TypeSize(dtype));
    GatherAs(array, dtype, before, src_layout);
    RunReorder(dtype, before, src_layout, src, src_layout, true);
  }
  if (LiesAs(array, src_layout)) return RunCast(dtype, src, array.dtype(), array.data(), span);
  void* converted = scratch.TakeBytes(span * TypeSize(array.dtype()));
  RunCast(dtype, src, array.dtype(), converted, span);
  array.Scatter(converted, src_layout);
}

}  // namespace dnnl_ops
