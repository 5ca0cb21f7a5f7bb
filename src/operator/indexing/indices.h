// Arrays of indices: their types, and the rules for those that lie outside their axis.
#pragma once

#include "operator/attributes.h"
#include "operator/call.h"

namespace dnnl_ops {

// The attribute `mode`, which holds an index_enum::Mode.
void DeclareIndexMode(Fields& fields, int& mode);
void CheckIndexMode(int mode);

// In a type rule. Returns the type, for which inference fills in float32, as MXNet does.
int IndexType(Node& node, int input);

// A plain copy of an input, in the call's scratch. Fractions are dropped, and NaN is refused.
int64_t* ReadIndices(Call& call, int input);

// Moves `count` indices into an axis of `size` as `mode` says, or refuses the call.
void ResolveIndices(const Call& call, int mode, int64_t size, int64_t* indices, int64_t count);

// Refuses the call unless `dtype`, which is no float8 type and which `attribute` chooses, holds
// every index of an axis of `size`.
void RequireExactIndices(const Call& call, int dtype, int64_t size, const char* attribute);

}  // namespace dnnl_ops
