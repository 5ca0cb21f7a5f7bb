// A Convolution, Deconvolution, FullyConnected or BlockQuantizedFullyConnected, fused or not, taken
// apart so that a pass can change it and add it anew.
#pragma once

#include <optional>
#include <string>

#include <variant>
#include "dnnl_ops/ops/block_quantization.h"
#include "dnnl_ops/ops/fused.h"
#include "graph/program/program.h"

namespace dnnl_ops::graph {

struct Layer {
  static std::optional<Layer> Of(const Node& node);
  // The one that produces the value, if nothing else reads that.
  static std::optional<Layer> Of(const Value* value);

  // Whether its output is still linear in the weight and the bias.
  bool IsLinear() const { return sum == nullptr && !Activates(); }
  bool Activates() const { return activation.activation != fused_enum::kNone; }
  // Whether `operand` is a constant that broadcasts to the output along all axes but the channels.
  bool IsPerChannel(const Value* operand) const;
  bool HasBlocks() const { return !block_arrays.empty(); }
  // For each channel, the largest magnitude among its weights.
  Value* LargestWeights(Program& program) const;
  // For a linear layer and such operands: multiplies its output, or adds to it. A weight in blocks
  // cannot be scaled.
  void Scale(Program& program, Value* factors);
  void Shift(Program& program, Value* offsets);
  Value* AddTo(Program& program) const;

  // Null for a layer of another kind.
  template <typename Param>
  const Param* As() const {
    return std::get_if<Param>(&param);
  }

  const LayerForms* forms;
  std::string name;
  // The plain operator's struct. AddTo sets its no_bias.
  std::variant<ConvolutionParam, DeconvolutionParam, FullyConnectedParam,
               BlockQuantizedFullyConnectedParam>
      param;
  // AddTo sets its with_sum.
  FusionParam activation;
  Value* data;
  Value* weight;
  // The scales and any zero points of a weight in blocks.
  Values block_arrays;
  // These two may be null.
  Value* bias;
  Value* sum;
  SizeList output_shape;
  int channel_axis;
};

// Whether it is a fully connected layer that acts on the last axis alone, with nothing fused.
bool IsProjection(const std::optional<Layer>& layer);

// Projections of the same data can be one product if this is the same for them.
std::string JoiningKey(const Layer& layer);
// That product, for weights in blocks: the layers side by side, or else, with an activation, the
// activated first times the second.
Value* JoinBlockLayers(Program& program, const std::vector<Layer>& layers,
                       const FusionParam& gate = {});

}  // namespace dnnl_ops::graph
