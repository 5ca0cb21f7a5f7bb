#include "primitive/softmax/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/element_type.h"
#include "kernels/softmax/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/rows.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

// dst = position < length ? src * factor : fill.
void Mask(int dtype, const AxisShape& shape, const int64_t* lengths, const void* src, double factor,
          double fill, void* dst) {
  const SoftmaxKernels& kernels = GetKernels<SoftmaxKernels>(dtype);
  const int64_t slice_bytes = shape.axis * shape.inner * ElementBytes(dtype);
  ParallelForEach(shape.outer, TrafficCycles(2 * shape.outer * slice_bytes), [&](int64_t slice) {
    kernels.mask(
        shape.axis, shape.inner, lengths != nullptr ? lengths + slice * shape.inner : nullptr,
        Advance(src, slice * slice_bytes), factor, fill, Advance(dst, slice * slice_bytes));
  });
}

// 1 / |temperature|, kept from becoming 0 or infinite in float32, where 0 * infinity would follow.
double ForwardScale(int dtype, double temperature) {
  const double scale = 1 / std::fabs(temperature);
  return dtype != kFloat64 && temperature != 0 ? std::clamp(scale, 0x1p-126, 0x1p126) : scale;
}

}  // namespace

void RunSoftmax(int dtype, const AxisShape& shape, const SoftmaxOptions& options, const void* x,
                void* y) {
  if (shape.size() == 0) return;
  const SoftmaxKernels& kernels = GetKernels<SoftmaxKernels>(ComputeType(dtype));
  const bool negated = options.temperature < 0;
  if (options.lengths != nullptr || negated) {
    Mask(dtype, shape, options.lengths, x, negated ? -1 : 1,
         -std::numeric_limits<double>::infinity(), y);
    x = y;
  }
  const double scale = ForwardScale(dtype, options.temperature);
  RunRows({dtype, shape, 8, true, {x}, y}, [&](const RowTask& task) {
    kernels.forward(task.block, options.log, options.zero_masked_rows, scale);
  });
  if (options.lengths != nullptr) Mask(dtype, shape, options.lengths, y, 1, 0, y);
}

void RunSoftmaxBackward(int dtype, const AxisShape& shape, const SoftmaxOptions& options,
                        const void* dy, const void* y, void* dx) {
  if (shape.size() == 0) return;
  const SoftmaxKernels& kernels = GetKernels<SoftmaxKernels>(ComputeType(dtype));
  const double scale = 1 / options.temperature;
  const auto run = [&](const void* gradient, const void* output) {
    RunRows({dtype, shape, options.log ? 8 : 4, true, {gradient, output}, dx},
            [&](const RowTask& task) { kernels.backward(task.block, options.log, scale); });
  };
  if (options.lengths == nullptr) return run(dy, y);

  Scratch scratch;
  void* masked_y = scratch.TakeBytes(shape.size() * ElementBytes(dtype));
  Mask(dtype, shape, options.lengths, y, 1, 0, masked_y);
  Mask(dtype, shape, options.lengths, dy, 1, 0, dx);
  run(dx, masked_y);
  Mask(dtype, shape, options.lengths, dx, 1, 0, dx);
}

}  // namespace dnnl_ops
