// What turns one ONNX node into registered operators, once its inputs' shapes are known.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/axes.h"
#include "base/element_type.h"
#include "base/error.h"
#include "graph/program/program.h"
#include "io/onnx/model.h"

namespace dnnl_ops::io::onnx {

using graph::Attributes;
using graph::ExactText;
using graph::Value;
using graph::Values;
using Integers = std::vector<int64_t>;

class Lowering {
 public:
  Lowering(graph::Program& target, const OnnxNode& onnx_node, int64_t version,
           const Values& arguments)
      : program(target), node(onnx_node), opset(version), inputs(arguments) {}

  Value* Input(size_t index) const;
  // Null if it is left out.
  Value* Optional(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  bool Wants(size_t output) const {
    return output < node.outputs.size() && !node.outputs[output].empty();
  }

  // Attributes. One without a default is required.
  bool Has(const char* name) const { return node.attributes.count(name) > 0; }
  const Attribute& Get(const char* name) const;
  int64_t Int(const char* name, std::optional<int64_t> usual = std::nullopt) const;
  double Float(const char* name, double usual) const;
  std::string Text(const char* name, const char* usual) const;
  Integers Ints(const char* name) const { return Has(name) ? Get(name).integers : Integers(); }
  // Counted from 0, and checked against a rank.
  int Axis(const char* name, std::optional<int64_t> usual, int rank) const;
  // For what was an attribute in early opsets, and is an input in later ones.
  std::optional<Integers> IntsFrom(const char* name, size_t input) const;
  std::optional<double> FloatFrom(const char* name, size_t input) const;
  // The same as the text of an attribute, which is exact for an int64 too.
  std::optional<std::string> NumberTextFrom(const char* name, size_t input) const;

  Value* Add(const std::string& op, const Values& arguments,
             const Attributes& attributes = {}) const {
    return program.Add(op, arguments, attributes);
  }
  Values AddAll(const std::string& op, const Values& arguments, const Attributes& attributes) const;
  Value* Scalar(double number, int dtype) const { return program.Numbers({}, {number}, dtype); }
  // In the type of its arithmetic. A formula of several operators starts with this and casts its
  // result back, since 16 bits would round every step, or overflow in one.
  Value* Widened(Value* value) const { return program.Cast(value, ComputeType(value->dtype)); }
  // `value` itself if the factor is 1. The factor is rounded to its type, so widen it first.
  Value* Scaled(Value* value, double factor) const;
  Value* SliceAxis(Value* value, int axis, dim_t begin, dim_t end) const;
  Value* Concat(const Values& parts, int axis) const;

  graph::Program& program;
  const OnnxNode& node;
  const int64_t opset;
  const Values& inputs;
};

int CheckedOnnxAxis(int64_t axis, int rank);
inline TShape TupleOf(const Integers& integers) { return {integers.begin(), integers.end()}; }
std::string TupleText(const Integers& integers);
inline const char* FlagText(bool value) { return value ? "True" : "False"; }

struct LoweringRule {
  const char* op;
  size_t most_inputs;
  // Separated by spaces. Any other is refused, since it may change the meaning.
  const char* attributes;
  Values (*lower)(const Lowering& l);

  // Also gives a Split its num_outputs, which must count the outputs that are left out at the end.
  void Check(OnnxNode& node) const;
};
constexpr size_t kAnyCount = ~size_t{0};
using LoweringRules = std::vector<LoweringRule>;

// Null for an operator that we lack.
const LoweringRule* FindLowering(const std::string& op);

// A file each.
LoweringRules ElementwiseRules();
LoweringRules LayerRules();
LoweringRules NormalizationRules();
LoweringRules QuantizationRules();
LoweringRules ReductionRules();
LoweringRules ResizeRules();
LoweringRules SequenceRules();
LoweringRules ShapeRules();

// The attributes of a window that convolution and pooling share, for `rank` spatial axes.
Attributes WindowOf(const Lowering& l, int rank);
// Those of a Conv or its kin, but for no_bias.
Attributes ConvolutionOf(const Lowering& l, const Value* weight);

}  // namespace dnnl_ops::io::onnx
