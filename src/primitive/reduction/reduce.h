// Reductions of dense arrays over any set of axes. Results are overwritten and overlap no input,
// and their bits do not depend on the number of threads.
#pragma once

#include <cstdint>

#include "dnnl_ops/layout.h"
#include "kernels/axis_shape.h"

namespace dnnl_ops {

// Sums `src` down to `dst_shape`, which broadcasts to src's shape: the gradient of broadcasting.
// `src_layout` is dense and not blocked, and dst is dense with its axes in the same order. `dtype`
// is a floating type other than float8, int32 or int64; `dst_dtype` is that or ComputeType(dtype).
// An empty src gives zeros.
void RunReduceSum(int dtype, const void* src, const Layout& src_layout, int dst_dtype, void* dst,
                  const TShape& dst_shape);

enum class Reduction {
  kSum,
  kMean,
  kProduct,
  kMax,
  kMin,
  kSumOfMagnitudes,
  kSumOfSquares,
  kEuclideanNorm,
  kLogSumExp,
};

// The axes of a dense array in the order of memory, with neighbours of one kind merged.
class ReducedShape {
 public:
  // Adds an axis inside the others.
  void Append(int64_t size, bool reduced);

  int64_t results() const { return results_; }
  // How many elements go into each result.
  int64_t terms() const { return terms_; }

  // Takes away the innermost axes that make a (reduced, kept, reduced) array, and returns that.
  AxisShape PopSample();
  // For an element's position in the array, that of its result.
  int64_t ResultOf(int64_t position) const;

 private:
  int64_t PopIf(bool reduced);

  int rank_ = 0;
  int64_t sizes_[TShape::kMaxRank] = {};
  bool reduced_[TShape::kMaxRank] = {};
  int64_t results_ = 1;
  int64_t terms_ = 1;
};

// `dst_dtype` is `dtype` or its TotalType. Integer sums and products wrap, and a mean drops
// its fraction; the Euclidean norm and log-sum-exp take floats alone. No terms give the identity,
// or a mean of NaN (0 for integers).
void RunReduce(Reduction reduction, const ReducedShape& shape, int dtype, const void* src,
               int dst_dtype, void* dst);

// For floats. dy and y have ComputeType(dtype). A sum and a mean read neither x nor y. dx may be x.
void RunReduceBackward(Reduction reduction, const ReducedShape& shape, int dtype, const void* dy,
                       const void* x, const void* y, void* dx);

// The position of each row's first or last maximum or minimum, as an (outer, inner) array. NaN
// counts as the extreme. No size is 0.
void RunFindExtreme(Reduction max_or_min, bool last, const AxisShape& shape, int dtype,
                    const void* src, int64_t* positions);

}  // namespace dnnl_ops
