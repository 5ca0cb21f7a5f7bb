// An operator's layout rule, spelled out for the arrays of one call.
#include <algorithm>

#include "base/error.h"
#include "dnnl_ops/registry.h"

namespace dnnl_ops {
namespace {

// Whether that leaves the fewest elements to reorder. Images prefer it.
bool InheritsChannelsLast(const std::vector<Layout>& inputs, int rank) {
  int64_t lead = 0;
  for (const Layout& layout : inputs) {
    if (layout.shape().ndim() != rank || (layout.IsPlain() && layout.IsChannelsLast())) continue;
    const auto size = static_cast<int64_t>(layout.Size());
    lead += layout.IsPlain() ? -size : layout.IsChannelsLast() || layout.block() > 1 ? size : 0;
  }
  return lead > 0;
}

}  // namespace

std::vector<Layout> InferLayout(const NodeAttrs& attrs, std::vector<Layout>* inputs) {
  Require(inputs != nullptr, "InferLayout got a null pointer");
  const OperatorTraits traits = DescribeTraits(attrs);
  std::vector<TShape> shapes;
  int rank = 0;
  for (const Layout& layout : *inputs)
    rank = std::max(rank, shapes.emplace_back(layout.shape()).ndim());
  const std::vector<TShape> output_shapes = InferShape(attrs, &shapes);

  const bool is_channels_last =
      traits.layout == LayoutRule::kChannelsLast ||
      (traits.layout == LayoutRule::kInherit && InheritsChannelsLast(*inputs, rank));
  const auto preferred = [&](const TShape& shape, PortRole role) {
    return is_channels_last && shape.ndim() == rank && role != PortRole::kWeight
               ? Layout::ChannelsLast(shape)
               : Layout::Plain(shape);
  };
  const bool reads_strides =
      traits.layout == LayoutRule::kStridedInputs || traits.layout == LayoutRule::kStrided;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (traits.reads_only_shapes || (reads_strides && (*inputs)[i].block() == 1)) continue;
    (*inputs)[i] = preferred(shapes[i], traits.input_roles[i]);
  }
  std::vector<Layout> outputs;
  outputs.reserve(output_shapes.size());
  for (const TShape& shape : output_shapes)
    outputs.push_back(preferred(shape, traits.output_roles[outputs.size()]));
  return outputs;
}

}  // namespace dnnl_ops
