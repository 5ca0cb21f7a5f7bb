#include "graph/plan/views.h"

#include <algorithm>

#include "base/axes.h"
#include "base/integer.h"
#include "dnnl_ops/ops/indexing.h"
#include "dnnl_ops/ops/movement.h"
#include "graph/program/operator_kinds.h"
#include "ndarray/view.h"

namespace dnnl_ops::graph {
namespace {

using Places = std::vector<Place>;

Place Restrided(Place place, const TShape& shape, const TShape& strides) {
  place.layout = Layout::Strided(shape, strides);
  return place;
}

Places Reshaped(const Place& input, const TShape& shape) {
  TShape strides;
  if (!FindReshapedStrides(input.layout, shape, &strides)) return {};
  return {Restrided(input, shape, strides)};
}

// A negative `begin` counts from the end.
Place Narrowed(Place place, int axis, dim_t begin, dim_t size, dim_t step = 1) {
  TShape shape = place.layout.shape();
  TShape strides = place.layout.strides();
  begin = Clamp(begin < 0 ? begin + shape[axis] : begin, 0, shape[axis]);
  place.offset_bytes += begin * strides[axis] * static_cast<int64_t>(TypeSize(place.dtype));
  shape[axis] = size;
  if (size > 1) strides[axis] *= step;
  return Restrided(place, shape, strides);
}

Places Sliced(const Node& node, Place place) {
  const auto& param = node.param<SliceParam>();
  for (size_t axis = 0; axis < param.begin.size(); ++axis) {
    const dim_t step = axis < param.step.size() ? param.step[axis].value_or(1) : 1;
    if (step <= 0) return {};
    const auto at = static_cast<int>(axis);
    place = Narrowed(place, at, param.begin[axis].value_or(0), node.outputs[0]->shape[at], step);
  }
  return {place};
}

// For parts that follow one another and fill the axis, which they may have lost.
Places Parts(const Node& node, const Place& input, int signed_axis) {
  const TShape& shape = input.layout.shape();
  const int axis = CheckedAxis(signed_axis, shape);
  Places parts;
  dim_t begin = 0;
  for (const Value* output : node.outputs) {
    const dim_t size = output->rank() < shape.ndim() ? 1 : output->shape[axis];
    if (begin + size > shape[axis]) return {};
    parts.push_back(Reshaped(Narrowed(input, axis, begin, size), output->shape).at(0));
    begin += size;
  }
  return begin == shape[axis] ? parts : Places();
}

Place Broadcast(const Place& input, const TShape& shape) {
  const TShape& own = input.layout.shape();
  TShape strides(shape.ndim(), 0);
  for (int axis = 0; axis < own.ndim(); ++axis) {
    if (own[axis] > 1) strides[shape.ndim() - own.ndim() + axis] = input.layout.strides()[axis];
  }
  return Restrided(input, shape, strides);
}

}  // namespace

Places ViewsOf(const Node& node, const Place& input) {
  if (std::any_of(node.outputs.begin(), node.outputs.end(),
                  [](const Value* output) { return output->size() == 0; }))
    return {};
  const TShape& shape = node.outputs[0]->shape;
  if (KeepsPlainOrder(node)) return Reshaped(input, shape);
  if (const auto axes = PermutationOf(node))
    return {Restrided(input, shape, Permute(input.layout.strides(), *axes))};
  if (node.Is("broadcast_to")) return {Broadcast(input, shape)};
  if (node.Is("slice")) return Sliced(node, input);
  if (node.Is("slice_axis")) {
    const auto& param = node.param<SliceAxisParam>();
    const int axis = CheckedAxis(param.axis, shape);
    return {Narrowed(input, axis, param.begin, shape[axis])};
  }
  if (node.Is("SliceChannel")) return Parts(node, input, node.param<SliceChannelParam>().axis);
  if (!node.Is("_split_v2")) return {};
  const auto& param = node.param<SplitParam>();
  const bool in_order = std::is_sorted(param.indices.begin(), param.indices.end()) &&
                        (param.indices.empty() || param.indices[0] >= 0);
  return in_order ? Parts(node, input, param.axis) : Places();
}

}  // namespace dnnl_ops::graph
