#include "dnnl_ops/packing.h"

#include "base/error.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/registry.h"
#include "operator/conv/convolution_rules.h"

namespace dnnl_ops {
namespace {

// One image of about 800 pixels.
template <typename Param>
TShape CommonImage(const Param& param, const TShape& weight) {
  using Rules = ConvolutionRules<Param>;
  const int rank = param.kernel.ndim();
  Require(weight.ndim() == rank + 2, "PackWeights: weight ", weight, " must have rank ", rank + 2,
          " to suit kernel ", param.kernel);
  constexpr dim_t kSides[] = {784, 28, 9};
  const int channel_axis = Rules::ChannelAxis(param);
  TShape shape(rank + 2, 1);
  shape[channel_axis] = Rules::kTransposed ? weight[0] : weight[channel_axis] * param.num_group;
  for (int axis = 0; axis < rank; ++axis) {
    const dim_t dilation = param.dilate.ndim() > 0 ? param.dilate[axis] : 1;
    shape[axis + (channel_axis == 1 ? 2 : 1)] =
        std::max(kSides[rank - 1], dilation * param.kernel[axis]);
  }
  return shape;
}

TShape CommonData(const NodeAttrs& attrs, const TShape& weight) {
  if (const auto* param = std::any_cast<ConvolutionParam>(&attrs.parsed))
    return CommonImage(*param, weight);
  if (const auto* param = std::any_cast<DeconvolutionParam>(&attrs.parsed))
    return CommonImage(*param, weight);
  Require(weight.ndim() == 2, "PackWeights: weight ", weight, " must have rank 2");
  constexpr dim_t kRows = 16;
  return {kRows, weight[1]};
}

}  // namespace

// A call on zeros leaves just the pack that later calls will ask for, whichever kernel takes them.
NDArray PackWeights(const NodeAttrs& attrs, const NDArray& weight, const TShape& data_shape) {
  const size_t input_count = ListInputs(attrs).size();
  const LayerForms* forms = attrs.op->traits.layer;
  Require(forms != nullptr && forms->plain == attrs.op,
          "PackWeights takes the attributes of Convolution, Deconvolution or FullyConnected, not "
          "those of ",
          attrs.op->name);
  Require(!weight.is_none(), "PackWeights: weight holds no array (is_none() is true)");
  std::vector<TShape> shapes{data_shape.ndim() < 0 ? CommonData(attrs, weight.shape()) : data_shape,
                             weight.shape()};
  shapes.resize(input_count, TShape::Unknown());
  InferShape(attrs, &shapes);

  std::vector<NDArray> inputs;
  inputs.reserve(input_count);
  for (const TShape& shape : shapes) {
    inputs.push_back(inputs.size() == 1 ? weight.Reorder(Layout::Plain(shape))
                                        : NDArray(shape, weight.dtype()));
  }
  Invoke(attrs, OpContext(), inputs);
  return inputs[1];
}

}  // namespace dnnl_ops
