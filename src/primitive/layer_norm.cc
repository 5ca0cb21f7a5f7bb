#include "primitive/layer_norm.h"

#include <algorithm>
#include <limits>

#include "kernels/layer_norm/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/rows.h"

namespace dnnl_ops {
namespace {

void FillWithNan(int dtype, void* array, int64_t count) {
  if (array == nullptr) return;
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (dtype == kFloat32) {
    std::fill_n(static_cast<float*>(array), count, kNan);
  } else {
    std::fill_n(static_cast<double*>(array), count, kNan);
  }
}

}  // namespace

void RunLayerNorm(int dtype, const AxisShape& shape, double eps, const void* x, const void* gamma,
                  const void* beta, void* y, void* mean, void* std_dev) {
  if (shape.axis == 0) {
    // The average of nothing is 0 / 0.
    FillWithNan(dtype, mean, shape.rows());
    return FillWithNan(dtype, std_dev, shape.rows());
  }
  const LayerNormKernels& kernels = GetKernels<LayerNormKernels>(dtype);
  RunRows({dtype, shape, 4, true, {x}, y}, [&](const RowTask& task) {
    kernels.forward(task.block, eps, gamma, beta, Advance(mean, task.row_offset_bytes),
                    Advance(std_dev, task.row_offset_bytes));
  });
}

void RunLayerNormBackward(int dtype, const AxisShape& shape, const void* dy, const void* x,
                          const void* gamma, const void* mean, const void* std_dev, void* dx,
                          void* dgamma, void* dbeta) {
  const LayerNormKernels& kernels = GetKernels<LayerNormKernels>(dtype);
  RunRows({dtype, shape, 7, true, {dy, x}, dx, 2, {dgamma, dbeta}}, [&](const RowTask& task) {
    kernels.backward(task.block, gamma, Advance(mean, task.row_offset_bytes),
                     Advance(std_dev, task.row_offset_bytes), task.totals[0], task.totals[1]);
  });
}

}  // namespace dnnl_ops
