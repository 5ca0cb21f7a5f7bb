// Discrete Fourier transforms of many lines, of any length, in n log n.
#pragma once

#include <cstdint>

namespace dnnl_ops {

// Bluestein's algorithm pads to less than four times the length, and Eigen counts in int.
constexpr int64_t kLongestTransform = int64_t{1} << 28;

// Where the lines lie in one array. Strides count real numbers.
struct FourierLines {
  int64_t outer_stride;
  int64_t inner_stride;
  int64_t element_stride;
  // Of one line. A source is cut or filled up with zeros, and a destination takes the first ones.
  int64_t elements;
  // An imaginary part follows each real one.
  bool is_complex;
};

// There are outer x inner lines. A real destination is for the inverse of half a spectrum.
struct FourierDesc {
  int64_t outer;
  int64_t inner;
  int64_t length;
  FourierLines src;
  FourierLines dst;
  bool inverse;
};

// `dtype` is float32 or float64. `window`, unless null, has a factor for each element of a line.
void RunFourier(int dtype, const FourierDesc& desc, const void* src, const double* window,
                void* dst);

}  // namespace dnnl_ops
