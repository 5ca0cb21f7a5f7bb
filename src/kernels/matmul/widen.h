// The way from matrices of any type to the 32-bit units that microkernels read, and back.
#pragma once

#include <cstdint>

#include "dnnl_ops/types.h"
#include "kernels/epilogue.h"
#include "kernels/matmul/pack.h"

namespace dnnl_ops::brgemm {

// A MatrixView of float32, float16 or bfloat16.
struct TypedMatrix {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
  int dtype;

  [[gnu::always_inline]] int64_t element_bytes() const { return dtype == kFloat32 ? 4 : 2; }
  [[gnu::always_inline]] const void* Advance(int64_t elements) const {
    return static_cast<const char*>(data) + elements * element_bytes();
  }
  [[gnu::always_inline]] TypedMatrix Shifted(int64_t elements) const {
    return {Advance(elements), row_stride, column_stride, dtype};
  }
  [[gnu::always_inline]] TypedMatrix From(int64_t row, int64_t column) const {
    return Shifted(row * row_stride + column * column_stride);
  }
  [[gnu::always_inline]] TypedMatrix Transposed() const {
    return {data, column_stride, row_stride, dtype};
  }
  // Only for float32, and for microkernels that widen or take pairs.
  [[gnu::always_inline]] MatrixView Floats() const {
    return {static_cast<const float*>(data), row_stride, column_stride};
  }
};

// Where float32 sums go: c = activation(alpha * sums + beta * addend). With beta = 0, the addend is
// not read.
struct Destination {
  void* data;
  int64_t row_stride;
  int dtype;
  float alpha = 1;
  float beta = 0;
  // From c to the addend, in bytes.
  int64_t addend_distance = 0;
  const Activation* activation = nullptr;

  // For a whole matrix. A sum takes the place of the old c.
  [[gnu::always_inline]] Destination With(const Epilogue& epilogue) const {
    const float added = epilogue.sum != nullptr ? 1 : beta;
    return {data, row_stride, dtype, alpha, added, epilogue.SumDistance(data), epilogue.activation};
  }
  // The same, where the caller applies an activation that is not a clamp.
  [[gnu::always_inline]] Destination WithoutFunction(const Epilogue& epilogue) const {
    return With({epilogue.sum, epilogue.function() == nullptr ? epilogue.activation : nullptr});
  }
  [[gnu::always_inline]] Destination From(int64_t row, int64_t column) const {
    Destination moved = *this;
    moved.data =
        static_cast<char*>(data) + (row * row_stride + column) * (dtype == kFloat32 ? 4 : 2);
    return moved;
  }
  // Whether a microkernel's own epilogue can write it.
  [[gnu::always_inline]] bool IsDirect() const {
    return dtype == kFloat32 && alpha == 1 && (beta == 0 || beta == 1);
  }
};

// Copies into the units that microkernels read. Sizes count elements of `from`, and zeros fill the
// last vector of each row.
struct Packer {
  // For a matrix whose rows are the depth: `panels` runs of `columns`, `panel_stride` apart in
  // `to`.
  void (*rows)(const TypedMatrix& from, int64_t rows, int64_t columns, float* to, int64_t to_stride,
               int64_t panels, int64_t panel_stride);
  // For one whose columns are.
  void (*columns)(const TypedMatrix& from, int64_t rows, int64_t columns, float* to,
                  int64_t to_stride);
};

struct WidenKernels {
  // From any of the three types.
  Packer floats;
  // Two bfloat16 that adjoin in the depth take the place of a float, and an odd one out is paired
  // with zero. The instructions that multiply those take subnormal numbers as zero and always round
  // to nearest, which is why strict math does not use them.
  Packer pairs;
  void (*deliver)(const float* sums, int64_t stride, int64_t rows, int64_t columns,
                  const Destination& to);

  template <Isa>
  static const WidenKernels& For();
};

}  // namespace dnnl_ops::brgemm
