// What the operators share that read images at arbitrary points.
#pragma once

#include <algorithm>

#include "kernels/sampling/kernels.h"
#include "operator/prelude.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"

namespace dnnl_ops {

// Throws unless the kernels can number the pixels of `data`, which is (N, C, spatial axes).
inline void CheckSampledImage(const TShape& data) {
  int64_t pixels = 1;
  for (int axis = 2; axis < data.ndim(); ++axis) {
    Require(data[axis] <= SampledAxis::kLongest && (pixels *= data[axis]) <= INT32_MAX, "data ",
            data, " must have at most 2^24 pixels along an axis, and fewer than 2^31 in an image");
  }
}

// The type rule of an image and the places to read it at, which may be float32 beside 16 bits.
inline void ImageAndPlacesTypes(Node& node) {
  const int dtype = node.FloatType(0);
  node.ParameterType(1, dtype, dtype);
  node.OutputTypeIs(0, dtype);
}

// One worker's taps for a block of points. Fill in the coordinates and call Locate for each axis,
// from the outermost on, and then Blend.
template <typename T>
class Sampler {
 public:
  static constexpr int64_t kPoints = SamplingKernels::kPoints;

  Sampler(const SamplingKernels& kernels, int64_t most_taps)
      : kernels_(kernels),
        taps_{scratch_.Take<int32_t>(most_taps * kPoints), scratch_.Take<T>(most_taps * kPoints), 1,
              kPoints} {}

  // Begins a block. Returns a factor for each point, which is 1 until it is changed.
  T* Start(int64_t points) {
    points_ = points;
    taps_.count = 1;
    std::fill_n(taps_.pixels, kPoints, 0);
    std::fill_n(static_cast<T*>(taps_.weights), kPoints, T{1});
    return static_cast<T*>(taps_.weights);
  }
  T* coordinates() { return coordinates_; }
  void Locate(const SampledAxis& axis) {
    kernels_.locate(axis, coordinates_, points_, taps_);
    taps_.count *= static_cast<int>(axis.interpolation);
  }
  void Blend(const BlendBlock& block) const { kernels_.blend(block, taps_); }

 private:
  const SamplingKernels& kernels_;
  Scratch scratch_;
  Taps taps_;
  int64_t points_ = 0;
  T coordinates_[kPoints] = {};
};

}  // namespace dnnl_ops
