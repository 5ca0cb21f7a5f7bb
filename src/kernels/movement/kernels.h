// Copies, conversions and sums, for every element type.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops {

// One level of a loop nest. Strides count elements.
struct CopyLoop {
  int64_t size;
  int64_t src_stride;
  int64_t dst_stride;
};

// The three innermost loops of a copy. It is fast where the columns are adjacent on both sides, or
// where they are adjacent in dst and the rows are adjacent in src, which is a transposition.
struct CopyBox {
  CopyLoop planes;
  CopyLoop rows;
  CopyLoop columns;
};

// From this length on, a run's ends hardly count.
constexpr int64_t kLongRunBytes = 2048;

struct ReorderKernels {
  static constexpr const char* kName = "reorder";
  template <Isa>
  static const ReorderKernels& For();

  void (*copy)(const CopyBox& box, int64_t element_bytes, const void* src, void* dst);
  // The same for adjacent columns, with stores that go past the caches.
  void (*stream)(const CopyBox& box, int64_t element_bytes, const void* src, void* dst);
};

struct CastKernels {
  static constexpr const char* kName = "cast";
  template <Isa>
  static const CastKernels& For();

  void (*to_float)(int dtype, const void* src, float* dst, int64_t count);
  void (*from_float)(int dtype, const float* src, void* dst, int64_t count);
};

struct SumKernels {
  static constexpr const char* kName = "sum";
  template <Isa>
  static const SumKernels& For();

  // Adds elements [begin, end) of one or more sources. `stream` says that the result had better go
  // past the caches.
  void (*sum)(int dtype, const void* const* sources, int64_t source_count, void* dst, int64_t begin,
              int64_t end, bool stream);
};

}  // namespace dnnl_ops
