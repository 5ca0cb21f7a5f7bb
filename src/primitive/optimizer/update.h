#pragma once

#include <cstdint>

#include "kernels/optimizer/kernels.h"

namespace dnnl_ops {

constexpr int StateCount(UpdateRule rule) {
  return rule == UpdateRule::kSgd ? 0 : rule == UpdateRule::kMomentum ? 1 : 2;
}

// On `count` elements of float32 or float64.
void RunUpdate(int dtype, const UpdateStep& step, int64_t count);

}  // namespace dnnl_ops
