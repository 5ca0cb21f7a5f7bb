#include "primitive/elementwise/binary.h"

#include <cmath>

#include "base/element_type.h"
#include "kernels/elementwise/int32.h"

#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

int SizeClass(int dtype) { return __builtin_ctzll(ElementBytes(dtype)); }

bool Commutes(BinaryKind kind, double p) {
  return kind == BinaryKind::kMul || kind == BinaryKind::kMaximum || kind == BinaryKind::kMinimum ||
         (kind == BinaryKind::kAdd && p == 1);
}

int64_t CyclesPerVector(BinaryKind kind) {
  if (kind == BinaryKind::kDiv) return 4;
  return kind >= BinaryKind::kPower && !IsPredicate(kind) ? 8 : 3;
}

// Null unless 32 bits give the result. Sums and products wrap alike whatever the operands' width.
MapKernel Int32Kernel(BinaryKind kind, double p, int a, int b, int output) {
  const bool wraps = kind == BinaryKind::kAdd || kind == BinaryKind::kMul;
  const auto serves = [=](int dtype) { return !IsFloat(dtype) && (wraps || dtype != kInt64); };
  const bool narrow_output = output == kInt32 || output == kInt8 || output == kUint8;
  if (!IsCheap(kind) || !narrow_output || !serves(a) || !serves(b)) return nullptr;
  if (kind == BinaryKind::kAdd && !(std::abs(p) <= INT32_MAX)) return nullptr;
  return GetKernels<Int32Kernels>().binary[static_cast<int>(kind)];
}

}  // namespace

int ArithmeticType(int dtype) { return IsFloat(dtype) ? ComputeType(dtype) : kInt64; }

void RunBinary(BinaryKind kind, double p, int dtype, const MapInput& a, const MapInput& b,
               const MapOutput& output) {
  // Masks are compared as floats, which hold every byte and have vector kernels.
  const bool masks = IsPredicate(kind) && ElementBytes(dtype) == 1;
  MapJob job{
      nullptr, masks ? kFloat32 : ArithmeticType(dtype), CyclesPerVector(kind), {a, b}, output, p};
  if (job.dtype == kInt64) {
    job.kernel = IntegerKernel(kind);
    if (const MapKernel narrow = Int32Kernel(kind, p, a.dtype, b.dtype, output.dtype)) {
      job.kernel = narrow;
      job.dtype = kInt32;
    }
    return RunMap(job);
  }
  const BinaryKernels& kernels = GetKernels<BinaryKernels>(job.dtype);
  const auto index = static_cast<int>(kind);
  job.kernel = kernels.forward[index];
  const int comparison = index - static_cast<int>(BinaryKind::kEqual);
  if (output.dtype == kBool && comparison >= 0 && comparison < kComparisons) {
    job.kernel = kernels.compare[comparison];
    job.writes_condition = true;
  }
  if (!IsCheap(kind)) return RunMap(job);

  job.takes_row_scalars = true;
  auto& [first, second, absent] = job.inputs;
  if (Commutes(kind, p) && a.layout->Size() < b.layout->Size()) std::swap(first, second);
  if (IsHalf(dtype) && first.dtype == dtype && output.dtype == dtype &&
      (second.dtype == dtype || (second.layout->Size() == 1 && output.layout->Size() > 1))) {
    if (const MapKernel half = (dtype == kBfloat16 ? kernels.bfloat16 : kernels.float16)[index]) {
      job.kernel = half;
      job.dtype = dtype;
    }
  }
  RunMap(job);
}

void RunPartial(PartialKind kind, double p, double q, const MapInput& dy, const MapInput& a,
                const MapInput& b, const MapOutput& output) {
  const int dtype = ComputeType(dy.dtype);
  const MapKernel kernel = GetKernels<BinaryKernels>(dtype).partial[static_cast<int>(kind)];
  RunMap({kernel, dtype, 6, {dy, a, b}, output, p, q});
}

void RunSnake(const MapInput& x, const MapInput& frequency, const MapInput& gain,
              const MapOutput& output) {
  const int dtype = ComputeType(x.dtype);
  RunMap({GetKernels<BinaryKernels>(dtype).snake, dtype, 12, {x, frequency, gain}, output});
}

void RunSelect(const MapInput& condition, const MapInput& a, const MapInput& b,
               const MapOutput& output) {
  const MapKernel select = GetKernels<PickKernels>().select[SizeClass(output.dtype)];
  MapJob job{select, output.dtype, 3, {condition, a, b}, output};
  job.reads_condition = true;
  RunMap(job);
}

void RunCopy(const MapInput& input, const MapOutput& output) {
  const bool wraps = !IsFloat(input.dtype) && !IsFloat(output.dtype);
  if (!wraps && output.layout->IsDense() && *input.layout == *output.layout) {
    return RunCast(input.dtype, input.data, output.dtype, output.data,
                   static_cast<int64_t>(output.layout->Size()));
  }
  RunMap(
      {GetKernels<PickKernels>().copy[SizeClass(output.dtype)], output.dtype, 1, {input}, output});
}

}  // namespace dnnl_ops
