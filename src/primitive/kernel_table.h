// Primitives that need no planning. Each is a table of kernels that takes any size, so the cache
// holds one entry per family and type. A Table has `kName` and `For<Isa>()` (kernels/dispatch.h).
#pragma once

#include <cstdint>
#include <memory>

#include "dnnl_ops/types.h"
#include "kernels/dispatch.h"
#include "primitive/cache.h"

namespace dnnl_ops {

template <typename Table>
struct TablePrimitive : Primitive {
  struct Desc {
    int32_t dtype;
  };

  explicit TablePrimitive(const Table& kernels) : table(kernels) {}

  static Attempt<TablePrimitive> TryVector(const Desc& desc, Target target) {
    if (desc.dtype == kFloat64) return "float64 has no vector kernels";
    return std::make_unique<TablePrimitive>(KernelsFor<Table>(target.isa));
  }
  static Attempt<TablePrimitive> TryFloat64(const Desc&, Target) {
    return std::make_unique<TablePrimitive>(Table::Float64());
  }

  const Table& table;  // Static, so it outlives the primitive.
};

// For a family whose one table serves every type.
template <typename Table>
const Table& GetKernels() {
  using Entry = TablePrimitive<Table>;
  static constexpr Implementation<Entry> kList[] = {
      {Table::kName, Engine::kVector, &Entry::TryVector}};
  return GetPrimitive<Entry>({kFloat32}, kList)->table;
}

// For a family that computes in float32 on vectors, and in float64 with `Table::Float64()`.
template <typename Table>
const Table& GetKernels(int dtype) {
  using Entry = TablePrimitive<Table>;
  static constexpr Implementation<Entry> kList[] = {
      {Table::kName, Engine::kVector, &Entry::TryVector},
      {Table::kName, Engine::kScalar, &Entry::TryFloat64}};
  return GetPrimitive<Entry>({dtype}, kList)->table;
}

}  // namespace dnnl_ops
