// Random 8-bit layers, and their exact reference.
#pragma once

#include "dnnl_ops/ops/quantization.h"
#include "operators/quantization/quantized_values.h"

namespace dnnl_ops::test::quantized {

struct Window {
  dim_t src = 1, taps = 1, stride = 1, dilation = 1, pad = 0, pad_end = 0;

  dim_t dst() const { return (src + pad + pad_end - dilation * (taps - 1) - 1) / stride + 1; }
};

// Without windows it is a FullyConnected. Channels are those of one group.
struct Layer {
  dim_t batch = 1, groups = 1, channels = 1, filters = 1;
  std::vector<Window> windows;

  template <typename Field>
  TShape Tuple(Field field, TShape leading = {}) const {
    for (const Window& window : windows) leading.push_back(std::invoke(field, window));
    return leading;
  }
  TShape DataShape() const { return Tuple(&Window::src, {batch, groups * channels}); }
  TShape WeightShape() const { return Tuple(&Window::taps, {groups * filters, channels}); }
  TShape OutputShape() const { return Tuple(&Window::dst, {batch, groups * filters}); }
  dim_t Pixels() const { return Tuple(&Window::dst).Size(); }
  dim_t Depth() const { return channels * Tuple(&Window::taps).Size(); }

  Call MakeCall(const char* convolution, const char* product, bool no_bias) const {
    if (windows.empty()) {
      return {product,
              {{"num_hidden", Text(filters)}, {"no_bias", Flag(no_bias)}},
              DNNLQuantizedFCForward,
              {},
              {}};
    }
    return {convolution,
            {{"kernel", Text(Tuple(&Window::taps))},
             {"stride", Text(Tuple(&Window::stride))},
             {"dilate", Text(Tuple(&Window::dilation))},
             {"pad", Text(Tuple(&Window::pad))},
             {"pad_end", Text(Tuple(&Window::pad_end))},
             {"num_filter", Text(groups * filters)},
             {"num_group", Text(groups)},
             {"no_bias", Flag(no_bias)}},
            DNNLQuantizedConvolutionForward,
            {},
            {}};
  }
};

// Of the data and the weights, each less its zero point.
Tensor Sums(const Layer& layer, const Tensor& x, double x_zero, const Tensor& w,
            const Tensor& w_zero);

// A call with any types, zero points, bias, sum and activation. Its weights fill their type's range
// evenly, or lie in a bell round its middle if that has a deviation.
Case LinearCase(Random& random, const Layer& layer, double weight_deviation = 0);

Window AnyWindow(Random& random, dim_t most_size);
Layer AnyConvolution(Random& random, bool depthwise);
Layer AnyProduct(Random& random);

// Draws layers until one has few enough products.
template <typename Draw>
Layer Affordable(dim_t most_products, const Draw& draw) {
  for (;;) {
    Layer layer = draw();
    const auto outputs = static_cast<dim_t>(layer.OutputShape().Size());
    const auto inputs = static_cast<dim_t>(layer.DataShape().Size());
    if (outputs * layer.Depth() <= most_products && outputs + inputs <= 60'000) return layer;
  }
}

}  // namespace dnnl_ops::test::quantized
