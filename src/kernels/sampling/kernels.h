// Reads a channels-last image at arbitrary points. A point's value is a weighted sum of a few
// pixels, its taps. `locate` finds the taps with the points in the lanes, and `blend` adds them up
// with the channels in the lanes. Pointers without a type are to floats, or doubles in Float64().
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops {

// Each value is the number of taps along one axis.
enum class Interpolation : int32_t { kNearest = 1, kLinear = 2, kCubic = 4 };

// What lies outside the image. A mirror stands at the edge or the centre of the last pixel.
enum class Outside : int32_t { kZeros, kBorder, kMirrorAtEdge, kMirrorAtCentre };

// Tap t of point p is entry t * stride + p of both lists.
struct Taps {
  // In place of a pixel's number, for the value 0.
  static constexpr int32_t kOutside = -1;

  int32_t* pixels;
  void* weights;
  int64_t count;
  int64_t stride;
};

struct SampledAxis {
  // Floats count pixels exactly up to here.
  static constexpr int64_t kLongest = int64_t{1} << 24;

  int64_t size;
  Interpolation interpolation;
  Outside outside;
};

// The channels from `image` and `output` on. Strides count elements.
struct BlendBlock {
  const void* image;
  int64_t pixel_stride;
  void* output;
  int64_t point_stride;
  int64_t points;
  int64_t channels;
};

struct SamplingKernels {
  static constexpr const char* kName = "sampling";
  template <Isa>
  static const SamplingKernels& For();
  static const SamplingKernels& Float64();

  // The most points that `locate` takes. Its coordinates and taps have room for so many.
  static constexpr int64_t kPoints = 64;

  // Takes the taps over the outer axes to those over one more axis, of which there are
  // `interpolation` times as many. Pixel i has the coordinate i, and NaN counts as minus infinity.
  void (*locate)(const SampledAxis& axis, const void* coordinates, int64_t points,
                 const Taps& taps);
  // The sum of the products of weight and pixel, in the order of the taps.
  void (*blend)(const BlendBlock& block, const Taps& taps);
  // The greatest of the products that are not NaN. There is at least one tap.
  void (*greatest)(const BlendBlock& block, const Taps& taps);
};

}  // namespace dnnl_ops
