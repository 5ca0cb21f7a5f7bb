// Most kernels apply relu and clip in registers, as they store the last partial result. The others
// clamp finished blocks. Any other activation is the elementwise kernel, run on each finished block
// while that is in L1 or L2. An epilogue is an argument of the run, and no part of a cache key.
#include "kernels/epilogue.h"

namespace dnnl_ops {
namespace {

template <typename T>
void ApplyTo(const Activation& activation, T* first, int64_t rows, int64_t columns,
             int64_t stride) {
  const bool dense = stride == columns;
  MapBlock block{};
  block.inputs[0] = block.output = first;
  block.input_strides[0] = block.output_stride = stride * int64_t{sizeof(T)};
  block.rows = dense ? 1 : rows;
  block.columns = dense ? rows * columns : columns;
  block.p = activation.p;
  block.q = activation.q;
  activation.kernel(block);
}

}  // namespace

void Activation::Apply(float* first, int64_t rows, int64_t columns, int64_t stride) const {
  ApplyTo(*this, first, rows, columns, stride);
}

void Activation::Apply(double* first, int64_t count) const {
  ApplyTo(*this, first, 1, count, count);
}

}  // namespace dnnl_ops
