#include "primitive/eltwise.h"

#include "kernels/channel/kernels.h"
#include "kernels/eltwise/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/map.h"
#include "primitive/rows.h"

namespace dnnl_ops {
namespace {

int64_t CyclesPerVector(EltwiseKind kind) {
  return kind == EltwiseKind::kRelu || kind == EltwiseKind::kLeaky ? 2 : 8;
}

// Calls run(shape, offset in bytes) on the whole, or on parts of a lone row, which has no other
// rows for threads to take.
template <typename Run>
void SplitLoneRow(int dtype, const AxisShape& shape, const Run& run) {
  if (shape.rows() != 1) return run(shape, 0);
  ParallelForElements(shape.axis, shape.axis / 2, [&](int64_t begin, int64_t end) {
    run(AxisShape{1, end - begin, 1}, begin * ElementBytes(dtype));
  });
}

// Output `index` of the SplitMix64 generator.
uint64_t SplitMix(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace

void RunEltwise(int dtype, EltwiseKind kind, double slope, const void* x, void* y, int64_t count) {
  const auto forward = GetKernels<EltwiseKernels>(dtype).forward[static_cast<int>(kind)];
  RunMap(dtype, x, nullptr, y, count, CyclesPerVector(kind),
         [&](const EltwiseArrays& arrays) { forward(arrays, slope); });
}

void RunEltwiseBackward(int dtype, EltwiseKind kind, double slope, const void* dy,
                        const void* saved, void* dx, int64_t count) {
  const auto backward = GetKernels<EltwiseKernels>(dtype).backward[static_cast<int>(kind)];
  const bool cheap = kind == EltwiseKind::kSigmoid || kind == EltwiseKind::kTanh;
  RunMap(dtype, dy, saved, dx, count, cheap ? 3 : CyclesPerVector(kind) + 1,
         [&](const EltwiseArrays& arrays) { backward(arrays, slope); });
}

void RunPrelu(int dtype, const AxisShape& shape, const void* x, const void* slopes, void* y) {
  const ChannelKernels& kernels = GetKernels<ChannelKernels>(dtype);
  SplitLoneRow(dtype, shape, [&](const AxisShape& part, int64_t offset) {
    RunRows({dtype, part, 3, false, {Advance(x, offset)}, Advance(y, offset)},
            [&](const RowTask& task) { kernels.prelu(task.block, Advance(slopes, offset)); });
  });
}

void RunPreluBackward(int dtype, const AxisShape& shape, const void* dy, const void* x,
                      const void* slopes, void* dx, void* dslopes) {
  const ChannelKernels& kernels = GetKernels<ChannelKernels>(dtype);
  SplitLoneRow(dtype, shape, [&](const AxisShape& part, int64_t offset) {
    RunRows({dtype,
             part,
             4,
             false,
             {Advance(dy, offset), Advance(x, offset)},
             Advance(dx, offset),
             dslopes != nullptr ? 1 : 0,
             {Advance(dslopes, offset)}},
            [&](const RowTask& task) {
              kernels.prelu_backward(task.block, Advance(slopes, offset), task.totals[0]);
            });
  });
}

void RunUniform(int dtype, uint64_t seed, double low, double high, void* dst, int64_t count) {
  constexpr int64_t kPerKey = 4096;
  const EltwiseKernels& kernels = GetKernels<EltwiseKernels>(dtype);
  ParallelFor(CeilDiv(count, kPerKey), count, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int64_t first = part * kPerKey;
      kernels.uniform(SplitMix(seed, part), low, high, Advance(dst, first * ElementBytes(dtype)),
                      Min(kPerKey, count - first));
    }
  });
}

}  // namespace dnnl_ops
