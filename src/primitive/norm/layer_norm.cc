#include "primitive/norm/layer_norm.h"

#include "base/element_type.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/rows.h"

namespace dnnl_ops {

void RunLayerNorm(int dtype, const AxisShape& shape, const RowNorm& norm, const void* x, void* y,
                  void* mean, void* spread) {
  const LayerNormKernels& kernels = GetKernels<LayerNormKernels>(ComputeType(dtype));
  RunRows({dtype, shape, 4, true, {x}, y}, [&](const RowTask& task) {
    kernels.forward(task.block, norm, Advance(mean, task.row_offset_bytes),
                    Advance(spread, task.row_offset_bytes));
  });
}

void RunLayerNormBackward(int dtype, const AxisShape& shape, const RowNorm& norm, const void* dy,
                          const void* x, const void* mean, const void* spread, void* dx,
                          void* dgamma, void* dbeta) {
  const LayerNormKernels& kernels = GetKernels<LayerNormKernels>(ComputeType(dtype));
  const int totals = norm.centred ? 2 : 1;
  RunRows({dtype, shape, 7, true, {dy, x}, dx, totals, {dgamma, dbeta}}, [&](const RowTask& task) {
    kernels.backward(task.block, norm, Advance(mean, task.row_offset_bytes),
                     Advance(spread, task.row_offset_bytes), task.totals[0], task.totals[1]);
  });
}

}  // namespace dnnl_ops
