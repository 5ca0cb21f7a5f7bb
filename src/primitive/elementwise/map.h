// Runs an elementwise kernel over arrays of any layouts and types, which broadcast as in NumPy.
#pragma once

#include "dnnl_ops/layout.h"
#include "kernels/elementwise/kernels.h"

namespace dnnl_ops {

// A null layout stands for a run of adjacent elements, and is only for RunFlatMap.
template <typename Pointer>
struct MapArray {
  Pointer data;
  int dtype;
  const Layout* layout = nullptr;
};
using MapInput = MapArray<const void*>;
using MapOutput = MapArray<void*>;

// A number as an input of rank 0. It drops its fraction and saturates if `dtype` is int64.
class Constant {
 public:
  // `dtype` is float32, float64 or int64.
  Constant(double value, int dtype);
  MapInput input() const;

 private:
  union {
    float float32;
    double float64;
    int64_t int64;
  } value_;
  int dtype_;
};

struct MapJob {
  MapKernel kernel;
  // What the kernel reads and writes. Arrays of other types are converted a tile at a time, as by
  // RunCast, except that integers wrap.
  int dtype;
  // What the kernel costs for 8 floats with AVX2, or for one element of 64 bits.
  int64_t cycles_per_vector;
  // Those past the last have no data.
  MapInput inputs[kMostMapInputs];
  // It may be exactly one of the inputs.
  MapOutput output;
  double p = 0;
  double q = 0;
  // The kernel reads its first input as bool, or writes bool.
  bool reads_condition = false;
  bool writes_condition = false;
  // The kernel knows MapBlock::row_scalars.
  bool takes_row_scalars = false;
};

// Whether RunMap takes an array in `layout` where the output has this rank. Blocks must be whole,
// and cut the output's axis 1.
inline bool CanMap(const Layout& layout, int rank) {
  return layout.block() == 1 ||
         (layout.shape().ndim() == rank && layout.shape()[1] % layout.block() == 0);
}

// The output is not empty.
void RunMap(const MapJob& job);
// Every array has `count` adjacent elements, except that an input with a layout has one.
void RunFlatMap(const MapJob& job, int64_t count);

}  // namespace dnnl_ops
