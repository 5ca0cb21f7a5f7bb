#include "primitive/eltwise.h"

#include "base/element_type.h"
#include "kernels/channel/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/rows.h"

namespace dnnl_ops {
namespace {

int64_t CyclesPerVector(EltwiseKind kind) {
  using Kind = EltwiseKind;
  const bool cheap = kind == Kind::kRelu || kind == Kind::kLeaky ||
                     (kind >= Kind::kHardSwish && kind <= Kind::kSquare);
  return cheap ? 2 : 8;
}

}  // namespace

void RunEltwise(const Eltwise& function, const MapInput& x, const MapOutput& y) {
  const auto [kind, p, q] = function;
  if (!IsFloat(x.dtype) && !IsFloat(y.dtype)) {
    if (const MapKernel whole = IntegerKernel(kind))
      return RunMap({whole, kInt64, 1, {x}, y, p, q});
  }
  const int dtype = x.dtype == kFloat64 ? kFloat64 : kFloat32;
  const MapKernel kernel = GetKernels<EltwiseKernels>(dtype).forward[static_cast<int>(kind)];
  RunMap({kernel, dtype, CyclesPerVector(kind), {x}, y, p, q});
}

void RunEltwiseBackward(const Eltwise& function, const MapInput& dy, const MapInput& saved,
                        const MapOutput& dx) {
  const auto [kind, p, q] = function;
  const int dtype = ComputeType(dy.dtype);
  const MapKernel kernel = GetKernels<EltwiseKernels>(dtype).backward[static_cast<int>(kind)];
  const bool cheap = kind == EltwiseKind::kSigmoid || kind == EltwiseKind::kTanh;
  RunMap({kernel, dtype, cheap ? 3 : CyclesPerVector(kind) + 1, {dy, saved}, dx, p, q});
}

void RunScaledDifference(int dtype, const void* a, const void* b, double constant, double scale,
                         void* dst, int64_t count) {
  const Constant number(constant, dtype);
  RunFlatMap({GetKernels<EltwiseKernels>(dtype).scaled_difference,
              dtype,
              2,
              {{a, dtype}, b != nullptr ? MapInput{b, dtype} : number.input()},
              {dst, dtype},
              scale},
             count);
}

void RunPreluBackward(int dtype, const AxisShape& shape, const void* dy, const void* x,
                      const void* slopes, void* dx, void* dslopes) {
  const ChannelKernels& kernels = GetKernels<ChannelKernels>(dtype);
  RunRows({dtype, shape, 4, false, {dy, x}, dx, 1, {dslopes}},
          [&](const RowTask& task) { kernels.prelu_backward(task.block, slopes, task.totals[0]); });
}

}  // namespace dnnl_ops
