#include "primitive/elementwise/eltwise.h"

#include "base/element_type.h"
#include "kernels/channel/kernels.h"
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

struct Chosen {
  EltwiseKernels::Function function;
  // What its kernels read and write.
  int dtype;
};

Chosen Choose(EltwiseKind kind, int input_dtype, int output_dtype) {
  const int dtype = input_dtype == kFloat64 ? kFloat64 : kFloat32;
  const EltwiseKernels& kernels = GetKernels<EltwiseKernels>(dtype);
  const auto index = static_cast<int>(kind);
  if (IsHalf(input_dtype) && output_dtype == input_dtype) {
    const auto& half = (input_dtype == kBfloat16 ? kernels.bfloat16 : kernels.float16)[index];
    if (half.forward != nullptr) return {half, input_dtype};
  }
  return {kernels.functions[index], dtype};
}

}  // namespace

void RunEltwise(const Eltwise& function, const MapInput& x, const MapOutput& y) {
  const auto [kind, p, q] = function;
  if (!IsFloat(x.dtype) && !IsFloat(y.dtype)) {
    if (const MapKernel whole = IntegerKernel(kind))
      return RunMap({whole, kInt64, 1, {x}, y, p, q});
  }
  const auto [kernels, dtype] = Choose(kind, x.dtype, y.dtype);
  RunMap({kernels.forward, dtype, CyclesPerVector(kind), {x}, y, p, q});
}

void RunEltwiseBackward(const Eltwise& function, const MapInput& dy, const MapInput& saved,
                        const MapOutput& dx) {
  const auto [kind, p, q] = function;
  const auto [kernels, dtype] = Choose(kind, dy.dtype, dx.dtype);
  const bool cheap = kind == EltwiseKind::kSigmoid || kind == EltwiseKind::kTanh;
  RunMap({kernels.backward, dtype, cheap ? 3 : CyclesPerVector(kind) + 1, {dy, saved}, dx, p, q});
}

void RunScaledDifference(int dtype, const void* a, const void* b, double constant, double scale,
                         void* dst, int64_t count) {
  const Constant number(constant, dtype);
  const MapInput subtrahend = b != nullptr ? MapInput{b, dtype} : number.input();
  const MapKernel kernel = GetKernels<EltwiseKernels>(dtype).scaled_difference;
  RunFlatMap({kernel, dtype, 2, {{a, dtype}, subtrahend}, {dst, dtype}, scale}, count);
}

void RunPreluBackward(int dtype, const AxisShape& shape, const void* dy, const void* x,
                      const void* slopes, void* dx, void* dslopes) {
  const ChannelKernels& kernels = GetKernels<ChannelKernels>(dtype);
  RunRows({dtype, shape, 4, false, {dy, x}, dx, 1, {dslopes}},
          [&](const RowTask& task) { kernels.prelu_backward(task.block, slopes, task.totals[0]); });
}

}  // namespace dnnl_ops
