#include "graph/plan/plan.h"

#include "graph/program/size_limit.h"

namespace dnnl_ops::graph {

Place Plan::NewPlace(const Layout& layout, int dtype, const std::string& name) {
  buffers.push_back({PlanBuffer::Kind::kArena, name, CheckedBytes(layout.shape(), dtype, name)});
  return {buffers.size() - 1, 0, layout, dtype};
}

Step Plan::CopyStep(const Place& from, const Place& to) const {
  Step step{TypedAttrs(Ops().copy, {}), {from}, {to}};
  step.attrs.name = buffers[to.buffer].name;
  return step;
}

bool Plan::FillsBuffer(const Place& place) const {
  const PlanBuffer& buffer = buffers[place.buffer];
  return buffer.kind == PlanBuffer::Kind::kArena && place.layout.IsDense() &&
         place.span_bytes() == buffer.bytes;
}

}  // namespace dnnl_ops::graph
