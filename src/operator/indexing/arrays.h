// How the operators that move elements get at their arrays.
#pragma once

#include <functional>

#include "operator/call.h"

namespace dnnl_ops {

// Input 0 with a stride for each axis: where it lies, unless it is blocked.
Source ReadStrided(Call& call);
// The same for output 0, which has input 0's rank and takes its order of axes if it can.
Sink WriteStrided(Call& call);

// Channels-last if input 0 is that or blocked, and otherwise plain.
Form PlainOrChannelsLast(const Call& call);

// Fills in the data's index for each index of out_grad along an axis.
using IndexMap = std::function<void(int axis, int64_t* indices)>;

// The gradient of an operator that repeats elements axis by axis: adds up input 0, in float32 for
// narrow types, into output 0, which is seen in `shape`, of input 0's rank.
void SumRepeats(Call& call, const TShape& shape, const IndexMap& map);

}  // namespace dnnl_ops
