// The general way to run a MapJob, and what it shares with the short cut in map.cc.
#pragma once

#include "primitive/elements.h"
#include "primitive/elementwise/map_nest.h"

namespace dnnl_ops {

void RunMapTiles(const MapJob& job, const MapNest& nest);

inline int KernelType(const MapJob& job, int array) {
  const bool condition =
      array == kMapOutput ? job.writes_condition : array == 0 && job.reads_condition;
  return condition ? kBool : job.dtype;
}

inline int64_t MapCycles(const MapJob& job, int64_t elements, int staged_arrays) {
  return KernelCycles(ElementBytes(job.dtype) == 8 ? kFloat64 : kFloat32, elements,
                      job.cycles_per_vector + staged_arrays);
}

// `traffic` is the size of all the arrays.
inline bool MapStreams(const MapJob& job, int64_t traffic) {
  for (const MapInput& input : job.inputs) {
    if (input.data == job.output.data) return false;
  }
  return CurrentTuning().OutgrowsCaches(traffic);
}

}  // namespace dnnl_ops
