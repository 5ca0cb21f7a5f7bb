// A Convolution, Deconvolution or FullyConnected, fused or not, taken apart so that a pass can
// change it and add it anew.
#pragma once

#include <optional>
#include <string>

#include "dnnl_ops/ops/convolution.h"
#include "graph/program/program.h"

namespace dnnl_ops::graph {

struct Layer {
  static std::optional<Layer> Of(const Node& node);
  // The one that produces the value, if nothing else reads that.
  static std::optional<Layer> Of(const Value* value);

  // Whether its output is still linear in the weight and the bias.
  bool IsLinear() const { return sum == nullptr && activation.empty(); }
  // Whether `operand` is a constant that broadcasts to the output along all axes but the channels.
  bool IsPerChannel(const Value* operand) const;
  // For each channel, the largest magnitude among its weights.
  Value* LargestWeights(Program& program) const;
  // For a linear layer and such operands: multiplies its output, or adds to it.
  void Scale(Program& program, Value* factors);
  void Shift(Program& program, Value* offsets);
  Value* AddTo(Program& program) const;

  // Without "Fused".
  std::string op;
  std::string name;
  // Those of the plain operator.
  Attributes attributes;
  // The fused operator's, or empty.
  Attributes activation;
  Value* data;
  Value* weight;
  // These two may be null.
  Value* bias;
  Value* sum;
  TShape output_shape;
  int channel_axis;
  // Only for a Convolution.
  const ConvolutionParam* geometry = nullptr;
};

}  // namespace dnnl_ops::graph
