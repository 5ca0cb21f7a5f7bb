// What the passes on 8-bit arrays share.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "dnnl_ops/ops/quantization.h"
#include "graph/program/program.h"

namespace dnnl_ops::graph {

struct Quantization {
  // Of a node of either direction, between 8 bits and float32. The node may be null.
  static std::optional<Quantization> Of(Program& program, const Node* node);
  // What these reals were dequantized from, by one scale and zero point.
  static std::optional<Quantization> Behind(Program& program, const Value* reals);

  bool IsPerTensor() const;

  Value* integers;
  Value* scale;
  Value* zero_point;
};

// Whether a constant's magnitudes are at most 2^40, and 0 or at least `least`. Products and
// quotients of three such scales stay within float32.
bool IsModerate(Program& program, Value* value, double least = 0x1p-40);
// Whether it is such a scale, of one element that is not 0. An operator with an 8-bit output
// divides by that, and refuses a quotient that is not finite, where QuantizeLinear would saturate.
bool IsDivisor(Program& program, Value* scale);

// A QuantizedConvolution or QuantizedFullyConnected, taken apart so that a pass can change it and
// add it anew.
struct QuantizedLayer {
  static std::optional<QuantizedLayer> Of(const Node& node);
  // The one that produces the value, if nothing else reads that.
  static std::optional<QuantizedLayer> Of(const Value* value);

  bool IsLinear() const { return !output.fusion.with_sum && !Activates(); }
  bool Activates() const {
    return output.with_relu || output.fusion.activation != fused_enum::kNone;
  }
  // Whether `operand` broadcasts to the output along all axes but the channels.
  bool IsPerChannel(const Value* operand) const;
  // Such an operand as a vector with an element for each channel.
  Value* AsChannels(Program& program, Value* operand) const;
  Value* AddTo(Program& program) const;

  std::string name;
  // AddTo sets its no_bias.
  std::variant<ConvolutionParam, FullyConnectedParam> param;
  QuantizedOutputParam output;
  SizeList output_shape;
  Value* data;
  Value* weight;
  // It may be null, and so are the scales for an int32 output.
  Value* bias;
  Value* data_zero_point;
  Value* weight_zero_point;
  Value* data_scale;
  Value* weight_scale;
  // The inputs after those.
  Values rest = {};
};

// For a QuantizedFullyConnected that can be joined with others on the same data: what those must
// also have in common.
std::optional<std::string> QuantizedSiblingKey(Program& program, const Node& node);
// One layer with the columns of all of them. Its weight takes the place of theirs.
Value* JoinQuantizedSiblings(Program& program, const std::vector<const Node*>& siblings);

}  // namespace dnnl_ops::graph
