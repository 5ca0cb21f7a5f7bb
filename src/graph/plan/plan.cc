#include "graph/plan/plan.h"

#include <memory>
#include <utility>

#include "base/integer.h"
#include "base/lasting.h"
#include "graph/program/size_limit.h"
#include "runtime/memory.h"

namespace dnnl_ops::graph {

int64_t Plan::SpanBytes(int place) const {
  return static_cast<int64_t>(LayoutOf(place).Span() * TypeSize(places[place].dtype));
}

bool Plan::FillsBuffer(int place) const {
  const PlanBuffer& buffer = buffers[places[place].buffer];
  return buffer.kind == PlanBuffer::Kind::kArena && LayoutOf(place).IsDense() &&
         SpanBytes(place) == buffer.bytes;
}

bool Plan::IsCache(int place) const {
  const PlanBuffer& buffer = buffers[places[place].buffer];
  return buffer.kind == PlanBuffer::Kind::kCache && caches[buffer.position] == place;
}

int Plan::AddLayout(const Layout& layout) {
  layouts.push_back(layout);
  return static_cast<int>(layouts.size()) - 1;
}

int Plan::AddPlace(const Place& place) {
  places.push_back(place);
  return static_cast<int>(places.size()) - 1;
}

int Plan::AddBuffer(int layout, int array) {
  const int dtype = schedule.arrays[array].dtype;
  buffers.push_back({PlanBuffer::Kind::kArena, array,
                     CheckedBytes(layouts[layout].shape(), dtype, schedule.names[array])});
  buffers.back().follows_sizes = schedule.arrays[array].follows_sizes;
  return AddPlace({static_cast<int>(buffers.size()) - 1, layout, 0, dtype});
}

Step Plan::CopyStep(int from, int to) {
  const NodeAttrs& copy =
      Lasting([] { return std::make_unique<NodeAttrs>(TypedAttrs(Ops().copy, {})); });
  operands.insert(operands.end(), {from, to});
  return {kNone, &copy, static_cast<int>(operands.size()) - 2,   1,
          1,     false, buffers[places[to].buffer].follows_sizes};
}

void Plan::KeepIfItFollowsSizes(int place) {
  PlanBuffer& buffer = buffers[places[place].buffer];
  if (!buffer.follows_sizes || buffer.kind != PlanBuffer::Kind::kArena) return;
  buffer.kind = PlanBuffer::Kind::kKept;
  buffer.position = kept_bytes;
  kept_bytes += RoundUp(buffer.bytes + 1, kCacheLineBytes);
}

void Plan::FollowHomes() {
  for (int start = 0; start < static_cast<int>(buffers.size()); ++start) {
    int root = start;
    int64_t offset = 0;
    for (; buffers[root].home != kNone; root = buffers[root].home)
      offset += buffers[root].home_offset;
    // Each buffer on the way learns the end of it, so that a long chain is walked once.
    for (int buffer = start; buffer != root;) {
      offset -= std::exchange(buffers[buffer].home_offset, offset);
      buffer = std::exchange(buffers[buffer].home, root);
    }
  }
  for (Place& place : places) {
    const PlanBuffer& buffer = buffers[place.buffer];
    if (buffer.home == kNone) continue;
    place.offset_bytes += buffer.home_offset;
    place.buffer = buffer.home;
  }
}

}  // namespace dnnl_ops::graph
