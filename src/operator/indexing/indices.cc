#include "operator/indexing/indices.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/integer.h"
#include "dnnl_ops/ops/indexing.h"

namespace dnnl_ops {
namespace {

int64_t MoveInside(const Call& call, int mode, int64_t size, int64_t index) {
  if (size > 0 && mode == index_enum::kClip) return Clamp(index, 0, size - 1);
  if (size > 0 && mode == index_enum::kWrap) return index % size + (index % size < 0 ? size : 0);
  if (mode == index_enum::kFromEnd && index < 0 && index >= -size) return index + size;
  call.Refuse(StrCat("index ", index, " is out of range for an axis of size ", size));
}

// Up to this, the type holds every whole number.
int64_t LastExactIndex(int dtype) {
  int64_t last = dtype == kFloat16 ? 2048 : 256;
  WithElementType(dtype, [&](auto type) {
    using Limits = std::numeric_limits<decltype(type)>;
    if constexpr (Limits::is_integer) {
      last = int64_t{Limits::max()};
    } else if constexpr (Limits::is_specialized) {
      last = int64_t{1} << Limits::digits;
    }
  });
  return last;
}

}  // namespace

void DeclareIndexMode(Fields& fields, int& mode) {
  fields.Optional(
      "mode", mode,
      "For an index outside an axis of size n: clip takes the nearest end, wrap takes it modulo n, "
      "raise refuses it, and from_end adds n to -n ... -1 and refuses the rest.",
      {{"clip", index_enum::kClip},
       {"wrap", index_enum::kWrap},
       {"raise", index_enum::kRaise},
       {"from_end", index_enum::kFromEnd}});
}

void CheckIndexMode(int mode) {
  Require(mode >= index_enum::kRaise && mode <= index_enum::kFromEnd, "mode ", mode, " is unknown");
}

int IndexType(Node& node, int input) {
  if (node.FindType(input) == kUnknownType) node.InputTypeIs(input, kFloat32);
  if (node.Type(input) == kBool) {
    Fail(node.InputName(input), " has type bool, but must hold indices, not a mask");
  }
  return node.Type(input);
}

int64_t* ReadIndices(Call& call, int input) {
  const int64_t count = call.Size(input);
  auto* indices = call.scratch().Take<int64_t>(count);
  if (!IsFloat(call.Type(input))) {
    std::copy_n(static_cast<const int64_t*>(call.ReadAs(input, Form::Plain(), kInt64)), count,
                indices);
    return indices;
  }
  const auto* values = static_cast<const double*>(call.ReadAs(input, Form::Plain(), kFloat64));
  for (int64_t j = 0; j < count; ++j) {
    if (std::isnan(values[j])) call.Refuse("an index is NaN");
    indices[j] = Saturate<int64_t>(values[j]);
  }
  return indices;
}

void ResolveIndices(const Call& call, int mode, int64_t size, int64_t* indices, int64_t count) {
  for (int64_t j = 0; j < count; ++j) {
    int64_t& index = indices[j];
    if (index < 0 || index >= size) index = MoveInside(call, mode, size, index);
  }
}

void RequireExactIndices(const Call& call, int dtype, int64_t size, const char* attribute) {
  if (size - 1 <= LastExactIndex(dtype)) return;
  call.Refuse(StrCat(TypeName(dtype), " cannot hold every index below ", size, "; set ", attribute,
                     " to int64"));
}

}  // namespace dnnl_ops
