#pragma once

#include <functional>
#include <vector>

#include "harness/call.h"

namespace dnnl_ops::test {

// Destination position o and tap t meet at source position o * stride + t * dilation - pad.
struct Axis {
  dim_t dst = 1;
  dim_t taps = 1;
  dim_t stride = 1;
  dim_t dilation = 1;
  dim_t pad = 0;
  // Source positions past the last window: a deconvolution's adj.
  dim_t extra = 0;
  // How much more padding the high end has.
  dim_t skew = 0;

  dim_t pad_end() const { return pad + skew; }
  dim_t src() const {
    return stride * (dst - 1) + dilation * (taps - 1) + 1 - 2 * pad - skew + extra;
  }
};

// A convolution maps the source to the destination, and a deconvolution the other way.
struct Geometry {
  dim_t batch = 1;
  dim_t groups = 1;
  // Of one group.
  dim_t src_channels = 1;
  dim_t dst_channels = 1;
  std::vector<Axis> axes;

  template <typename Field>
  TShape Tuple(Field field, TShape leading = {}) const {
    for (const Axis& axis : axes) leading.push_back(std::invoke(field, axis));
    return leading;
  }
  TShape SrcShape() const { return Tuple(&Axis::src, {batch, groups * src_channels}); }
  TShape DstShape() const { return Tuple(&Axis::dst, {batch, groups * dst_channels}); }
  TShape WeightShape() const { return Tuple(&Axis::taps, {groups * dst_channels, src_channels}); }
  dim_t Taps() const { return Tuple(&Axis::taps).Size(); }
  dim_t Products() const { return DstShape().Size() * src_channels * Taps(); }
};

// The three passes are the derivatives of one sum, of src * weight * dst over all links: each of
// these members is computed from the other two arrays.
struct Passes {
  Tensor src;
  Tensor weight;
  Tensor dst;
};
Passes Reference(const Geometry& geometry, const Tensor& src, const Tensor& weight,
                 const Tensor& dst);

// The positions in a random box of the pixels of one image, over `channels`.
std::vector<dim_t> DrawBox(Random& random, const TShape& shape, dim_t first_channel,
                           dim_t channels);

Attributes AttributesOf(Random& random, const Geometry& geometry, bool transposed, bool has_bias);

// The reference of the forward pass, without a bias.
Tensor Convolve(const Geometry& geometry, const Tensor& src, const Tensor& weight);

enum class ConvolutionData { kFinite, kNonFinite, kZeroRegions };

// Forward and backward of a Convolution or, if `transposed`, of a Deconvolution.
Case ConvolutionCase(Random& random, const Geometry& geometry, bool transposed,
                     ConvolutionData data);

}  // namespace dnnl_ops::test
