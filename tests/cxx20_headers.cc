// Built as C++20. mxnet_compat.h is left out, since it shows dmlc-core, which is C++17.
#include "dnnl_ops/dlpack.h"
#include "dnnl_ops/dnnl_ops.h"
#include "dnnl_ops/eigen.h"

static_assert(__cplusplus >= 202002L);

// C++20 also tries comparisons with their operands reversed, which can make them ambiguous.
bool Differ(const dnnl_ops::NDArray& a, const dnnl_ops::NDArray& b) {
  return a.shape() != b.shape() || !(a.layout() == b.layout());
}
