#include "operator/indexing/parts.h"

#include "operator/indexing/arrays.h"
#include "operator/indexing/shapes.h"
#include "primitive/elements.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

// A window must start at a block's edge.
Form WindowForm(Form form, int axis, dim_t start) {
  return axis == 1 && form.block() > 1 && start % form.block() != 0 ? form.Unblocked() : form;
}

dim_t WindowOffset(const Layout& whole, int axis, dim_t start) {
  return (axis == 1 && whole.block() > 1 ? start / whole.block() : start) * whole.strides()[axis];
}

Layout Window(const Layout& whole, int axis, const TShape& part) {
  if (part.ndim() < whole.shape().ndim()) {
    return Layout::Strided(part, WithoutAxis(whole.strides(), axis));
  }
  return Layout::Strided(part, whole.strides(), whole.block());
}

Form JoinedForm(const Call& call, int axis) {
  const auto aligned = [&](Form form) {
    for (int i = 0; i < call.input_count(); ++i) form = WindowForm(form, axis, call.Shape(i)[axis]);
    return form;
  };
  return aligned(call.OutputForm(0, aligned(call.CommonForm())));
}

Source ReadWhole(Call& call, int axis, const dim_t* sizes) {
  if (sizes == nullptr) return ReadStrided(call);
  Form form = call.LayoutOf(0) ? Form::Like(*call.LayoutOf(0)) : Form::Plain();
  for (int i = 0; i < call.output_count(); ++i) form = WindowForm(form, axis, sizes[i]);
  return call.ReadWithLayout(0, form);
}

}  // namespace

void JoinParts(Call& call, int axis) {
  const bool has_axis = call.Shape(0).ndim() == call.FindOutputShape(0)->ndim();
  const Sink whole = call.WriteOrAdd(
      0, has_axis ? JoinedForm(call, axis) : call.OutputForm(0, Form::Plain()).Unblocked());
  const int64_t bytes = ElementBytes(call.dtype());
  dim_t start = 0;
  for (int i = 0; i < call.input_count(); ++i) {
    const TShape& part = call.Shape(i);
    void* window = Advance(whole.data, WindowOffset(*whole.layout, axis, start) * bytes);
    call.ReadInto(i, window, Window(*whole.layout, axis, part), whole.accumulate);
    start += has_axis ? part[axis] : 1;
  }
}

void CutIntoParts(Call& call, int axis, const dim_t* sizes) {
  const Source whole = ReadWhole(call, axis, sizes);
  const Form part_form = sizes ? Form::DenseLike(*whole.layout) : Form::Plain();
  const int64_t bytes = ElementBytes(call.dtype());
  dim_t start = 0;
  for (int i = 0; i < call.output_count(); ++i) {
    if (call.Wants(i)) {
      const void* window = Advance(whole.data, WindowOffset(*whole.layout, axis, start) * bytes);
      const Sink sink = call.WriteOrAdd(i, call.OutputForm(i, part_form));
      RunReorder(call.dtype(), window, Window(*whole.layout, axis, sink.layout->shape()), sink.data,
                 *sink.layout, sink.accumulate);
    }
    start += sizes ? sizes[i] : 1;
  }
}

}  // namespace dnnl_ops
