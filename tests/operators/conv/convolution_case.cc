// The reference for Convolution and Deconvolution.
#include "operators/conv/convolution_case.h"

#include <algorithm>
#include <utility>

#include "dnnl_ops/ops/convolution.h"

namespace dnnl_ops::test {
namespace {

// For each tap, the destination and source pixels that it joins.
using Links = std::vector<std::vector<std::pair<dim_t, dim_t>>>;

Links LinksOf(const Geometry& geometry) {
  Links links = {{{0, 0}}};
  for (const Axis& axis : geometry.axes) {
    const dim_t src_size = axis.src();
    Links longer;
    for (const auto& outer : links) {
      for (dim_t tap = 0; tap < axis.taps; ++tap) {
        auto& joined = longer.emplace_back();
        for (const auto& [outer_dst, outer_src] : outer) {
          for (dim_t dst = 0; dst < axis.dst; ++dst) {
            const dim_t src = dst * axis.stride + tap * axis.dilation - axis.pad;
            if (src < 0 || src >= src_size) continue;
            joined.emplace_back(outer_dst * axis.dst + dst, outer_src * src_size + src);
          }
        }
      }
    }
    links = std::move(longer);
  }
  return links;
}

void AddBias(Random& random, Call* forward, Call* backward) {
  Expected& y = forward->outputs[0];
  const Tensor& dy = backward->inputs[0];
  const dim_t channels = dy.shape[1];
  const dim_t pixels = dy.shape.ProdShape(2, dy.shape.ndim());
  Tensor bias = random.Normal({channels});
  if (TypeSize(random.dtype()) == 2 && random.OneIn(2)) bias.dtype = kFloat32;
  Tensor dbias(bias.shape, 0.0);
  dbias.dtype = bias.dtype;
  for (dim_t plane = 0; plane < dy.shape[0] * channels; ++plane) {
    for (dim_t i = plane * pixels; i < (plane + 1) * pixels; ++i) {
      y.tensor[i] += bias[plane % channels];
      dbias[plane % channels] += dy[i];
    }
  }
  backward->outputs.push_back(SumOfProducts(dbias, dy.shape[0] * pixels));
  forward->inputs.push_back(bias);
  backward->inputs.push_back(bias);
}

// Over all channels, or over one group's.
void ZeroRegions(Random& random, dim_t groups, Tensor* tensor) {
  const dim_t width = tensor->shape[1] / groups;
  for (dim_t left = random.Int(1, 3); left > 0; --left) {
    const auto box = random.OneIn(2)
                         ? DrawBox(random, tensor->shape, 0, groups * width)
                         : DrawBox(random, tensor->shape, random.Int(0, groups - 1) * width, width);
    for (const dim_t at : box) (*tensor)[at] = 0;
  }
}

}  // namespace

Passes Reference(const Geometry& geometry, const Tensor& src, const Tensor& weight,
                 const Tensor& dst) {
  Passes passes = {Tensor(src.shape, 0.0), Tensor(weight.shape, 0.0), Tensor(dst.shape, 0.0)};
  const Links links = LinksOf(geometry);
  const dim_t src_pixels = geometry.Tuple(&Axis::src).Size();
  const dim_t dst_pixels = geometry.Tuple(&Axis::dst).Size();
  const dim_t filters = geometry.groups * geometry.dst_channels;
  for (dim_t image = 0; image < geometry.batch; ++image) {
    dim_t w = 0;
    for (dim_t filter = 0; filter < filters; ++filter) {
      const dim_t group = image * geometry.groups + filter / geometry.dst_channels;
      const dim_t dst_plane = (image * filters + filter) * dst_pixels;
      for (dim_t channel = 0; channel < geometry.src_channels; ++channel) {
        const dim_t src_plane = (group * geometry.src_channels + channel) * src_pixels;
        for (const auto& tap : links) {
          const double factor = weight[w];
          double sum = 0;
          for (const auto& [d, s] : tap) {
            passes.dst[dst_plane + d] += factor * src[src_plane + s];
            passes.src[src_plane + s] += factor * dst[dst_plane + d];
            sum += src[src_plane + s] * dst[dst_plane + d];
          }
          passes.weight[w++] += sum;
        }
      }
    }
  }
  return passes;
}

std::vector<dim_t> DrawBox(Random& random, const TShape& shape, dim_t first_channel,
                           dim_t channels) {
  const TShape strides = PlainStrides(shape);
  TShape box = {1, channels};
  dim_t start = random.Int(0, shape[0] - 1) * strides[0] + first_channel * strides[1];
  for (int axis = 2; axis < shape.ndim(); ++axis) {
    const dim_t length = random.Int(1, shape[axis]);
    box.push_back(length);
    start += random.Int(0, shape[axis] - length) * strides[axis];
  }
  return Offsets(box, strides, start);
}

Attributes AttributesOf(Random& random, const Geometry& geometry, bool transposed, bool has_bias) {
  const dim_t filters = transposed ? geometry.src_channels : geometry.dst_channels;
  Attributes attributes = {{"kernel", Text(geometry.Tuple(&Axis::taps))},
                           {"num_filter", Text(geometry.groups * filters)}};
  // A default is as often left out as spelt out.
  const auto set = [&](const char* key, const std::string& value, const std::string& usual) {
    if (value != usual || random.OneIn(2)) attributes[key] = value;
  };
  const auto set_tuple = [&](const char* key, dim_t Axis::*field) {
    const TShape tuple = geometry.Tuple(field);
    set(key, Text(tuple), Text(TShape(tuple.ndim(), Axis().*field)));
  };
  set("num_group", Text(geometry.groups), "1");
  set("no_bias", Flag(!has_bias), Flag(transposed));
  set_tuple("stride", &Axis::stride);
  set_tuple("dilate", &Axis::dilation);

  // target_shape crops an odd amount by one more at the low end, and overrides pad and adj.
  const bool has_target =
      std::all_of(geometry.axes.begin(), geometry.axes.end(), [](const Axis& axis) {
        return axis.skew == 0 && axis.extra <= std::min<dim_t>(axis.pad, 1);
      });
  if (transposed && has_target && random.OneIn(3)) {
    attributes["target_shape"] = Text(geometry.Tuple(&Axis::src));
    if (random.OneIn(2)) attributes["pad"] = Text(geometry.Tuple(&Axis::taps));
    return attributes;
  }
  set_tuple("pad", &Axis::pad);
  if (geometry.Tuple(&Axis::pad_end) != geometry.Tuple(&Axis::pad) || random.OneIn(8))
    attributes["pad_end"] = Text(geometry.Tuple(&Axis::pad_end));
  if (transposed) set_tuple("adj", &Axis::extra);
  return attributes;
}

Tensor Convolve(const Geometry& geometry, const Tensor& src, const Tensor& weight) {
  return Reference(geometry, src, weight, Tensor(geometry.DstShape(), 0.0)).dst;
}

Case ConvolutionCase(Random& random, const Geometry& geometry, bool transposed,
                     ConvolutionData data) {
  Tensor src = random.Normal(geometry.SrcShape());
  Tensor dst = random.Normal(geometry.DstShape());
  const Tensor weight = random.Normal(geometry.WeightShape());
  const bool poison_dst = data == ConvolutionData::kNonFinite && random.OneIn(2);
  if (poison_dst) random.Poison(&dst);
  if (data == ConvolutionData::kNonFinite && (!poison_dst || random.OneIn(2))) random.Poison(&src);
  if (data == ConvolutionData::kZeroRegions) {
    ZeroRegions(random, geometry.groups, &src);
    ZeroRegions(random, geometry.groups, &dst);
  }

  Passes passes = Reference(geometry, src, weight, dst);
  const Expected to_src =
      SumOfProducts(std::move(passes.src), geometry.dst_channels * geometry.Taps());
  const Expected to_dst =
      SumOfProducts(std::move(passes.dst), geometry.src_channels * geometry.Taps());
  Expected dweight =
      SumOfProducts(std::move(passes.weight), geometry.batch * geometry.Tuple(&Axis::dst).Size());
  // Whether infinity times the padding counts as NaN is left open.
  const TShape zeros(src.shape.ndim() - 2, 0);
  dweight.specified =
      !poison_dst || (geometry.Tuple(&Axis::pad) == zeros && geometry.Tuple(&Axis::skew) == zeros);

  const bool has_bias = random.OneIn(2);
  const Attributes attributes = AttributesOf(random, geometry, transposed, has_bias);
  Case made =
      transposed
          ? Case{{"Deconvolution", attributes, DNNLDeconvolutionForward, {dst, weight}, {to_src}},
                 Call{"_backward_Deconvolution",
                      attributes,
                      DNNLDeconvolutionBackward,
                      {src, dst, weight},
                      {to_dst, dweight}}}
          : Case{{"Convolution", attributes, DNNLConvolutionForward, {src, weight}, {to_dst}},
                 Call{"_backward_Convolution",
                      attributes,
                      DNNLConvolutionBackward,
                      {dst, src, weight},
                      {to_src, dweight}}};
  if (has_bias) AddBias(random, &made.forward, &*made.backward);
  made.differentiable = data != ConvolutionData::kNonFinite;
  return made;
}

}  // namespace dnnl_ops::test
