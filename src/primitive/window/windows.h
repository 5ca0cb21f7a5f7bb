// Pooling and resizing in up to three dimensions, and their gradients.
#pragma once

#include "dnnl_ops/types.h"
#include "primitive/window/axis.h"

namespace dnnl_ops {

constexpr int kWindowAxes = 3;

// All arrays are dense and of one layout, and none is empty.
struct WindowProblem {
  int64_t InputPixels() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t OutputPixels() const { return axes[0].output * axes[1].output * axes[2].output; }
  int64_t InputSize() const { return batch * channels * InputPixels(); }
  int64_t OutputSize() const { return batch * channels * OutputPixels(); }

  int dtype = kFloat32;
  int64_t batch = 1;
  int64_t channels = 1;
  bool channels_last = false;
  // Depth, height and width. Those that the data lacks keep their defaults.
  AxisMap axes[kWindowAxes] = {};
  // Divides sums, on top of the axes' divisors.
  int64_t divisor = 1;
};

// How the indices of maxima count.
enum class Numbering {
  kPlane,   // int64 offsets in one channel's plane, and -1 for an empty window
  kWindow,  // uint8 places in a sliding window with its padding, and 255 for an empty one
};
constexpr int64_t kMostNumberedTaps = 255;

constexpr int IndexType(Numbering numbering) {
  return numbering == Numbering::kWindow ? kUint8 : kInt64;
}

// The forward passes also take float8, and those without weights int8 and uint8. Nearest neighbours
// may have any type.

// An empty window gives the type's lowest finite value. Either `y` or `indices` may be null.
void RunMaxPooling(const WindowProblem& problem, const void* x, void* y, Numbering numbering,
                   void* indices);
// An index that is not in its own window credits nothing.
void RunMaxPoolingBackward(const WindowProblem& problem, const void* dy, Numbering numbering,
                           const void* indices, void* dx);

// Integers round to nearest even, and saturate.
void RunSumPooling(const WindowProblem& problem, const void* x, void* y);
void RunResize(const WindowProblem& problem, const void* x, void* y);
// The gradient of either of these two.
void RunWindowsTransposed(const WindowProblem& problem, const void* dy, void* dx);

}  // namespace dnnl_ops
