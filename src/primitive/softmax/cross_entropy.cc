// The cross-entropy of a softmax. Rows go through the softmax kernel a block at a time, and each
// block is finished while it is in the cache, so no array of probabilities is kept.
#include <numeric>

#include "base/function_ref.h"
#include "kernels/softmax/kernels.h"
#include "primitive/elements.h"
#include "primitive/elementwise/eltwise.h"
#include "primitive/kernel_table.h"
#include "primitive/softmax/softmax.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

// Calls body(first row, shape of the block). The blocks follow from the shape alone.
void ForEachBlock(int dtype, int64_t rows, int64_t classes,
                  FunctionRef<void(int64_t, const AxisShape&)> body) {
  constexpr int64_t kBlockElements = 8192;
  constexpr int64_t kCyclesPerVector = 10;
  // The log and LastKernels see only what the calling thread has asked for.
  GetKernels<SoftmaxKernels>(dtype);
  const int64_t block_rows = Max(1, kBlockElements / classes);
  ParallelForEach(CeilDiv(rows, block_rows), KernelCycles(dtype, rows * classes, kCyclesPerVector),
                  [&](int64_t block) {
                    const int64_t first = block * block_rows;
                    body(first, {Min(block_rows, rows - first), classes, 1});
                  });
}

}  // namespace

double RunCrossEntropy(int dtype, int64_t rows, int64_t classes, const void* x,
                       const int64_t* labels, double most_per_row) {
  Scratch scratch;
  auto* losses = scratch.Take<double>(rows);
  WithFloatType(dtype, [&](auto type) {
    using T = decltype(type);
    ForEachBlock(dtype, rows, classes, [&](int64_t first, const AxisShape& block) {
      Scratch own;
      T* logs = own.Take<T>(block.size());
      RunSoftmax(dtype, block, {true}, static_cast<const T*>(x) + first * classes, logs);
      for (int64_t row = 0; row < block.outer; ++row) {
        const double loss = -logs[row * classes + labels[first + row]];
        losses[first + row] = loss > most_per_row ? most_per_row : loss;
      }
    });
  });
  return std::accumulate(losses, losses + rows, 0.0);
}

void RunCrossEntropyBackward(int dtype, int64_t rows, int64_t classes, const void* x,
                             const int64_t* labels, double scale, void* dx) {
  WithFloatType(dtype, [&](auto type) {
    using T = decltype(type);
    ForEachBlock(dtype, rows, classes, [&](int64_t first, const AxisShape& block) {
      T* gradients = static_cast<T*>(dx) + first * classes;
      RunSoftmax(dtype, block, {}, static_cast<const T*>(x) + first * classes, gradients);
      for (int64_t row = 0; row < block.outer; ++row)
        gradients[row * classes + labels[first + row]] -= 1;
      RunScaledDifference(dtype, gradients, nullptr, 0, scale, gradients, block.size());
    });
  });
}

}  // namespace dnnl_ops
