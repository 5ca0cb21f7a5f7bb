// Matrix products inside a nest of loops, which is what broadcasting and its gradients come to.
#pragma once

#include "dnnl_ops/shape.h"
#include "primitive/matmul/matmul.h"

namespace dnnl_ops {

// Each step moves the three matrices on by so many elements. An operand that stays is broadcast,
// and a result that stays is summed.
struct MatmulLoop {
  int64_t size, a, b, c;
};

class MatmulLoops {
 public:
  // Loops are added from the innermost on. One that continues the last is joined to it.
  void Add(const MatmulLoop& loop);

  const MatmulLoop* begin() const { return loops_; }
  const MatmulLoop* end() const { return loops_ + count_; }
  int64_t Steps() const;
  // Where the matrices are at one of the Steps(), in a, b and c.
  MatmulLoop Locate(int64_t step) const;

 private:
  MatmulLoop loops_[TShape::kMaxRank];
  int count_ = 0;
};

// `desc` is of one product. Loops become more rows or more depth where the strides allow it, and
// b's packs are used if that leaves none.
void RunMatmulLoops(MatmulDesc desc, const MatmulLoops& loops, const void* a, const Weights& b,
                    void* c);

// The same for int64, which wraps. It reads only the sizes and strides of `desc`, and no loop may
// be a sum.
void RunIntegerMatmulLoops(const MatmulDesc& desc, const MatmulLoops& loops, const int64_t* a,
                           const int64_t* b, int64_t* c);

}  // namespace dnnl_ops
