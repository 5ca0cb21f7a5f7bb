// What turns one ONNX node into registered operators, once its inputs' shapes are known.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/axes.h"
#include "base/element_type.h"
#include "base/error.h"
#include "dnnl_ops/operators.h"
#include "graph/program/program.h"
#include "io/onnx/model.h"

namespace dnnl_ops::io::onnx {

using graph::Ops;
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
  // The same for a field of 32 bits.
  int SmallInt(const char* name, std::optional<int64_t> usual = std::nullopt) const;
  bool Flag(const char* name, bool usual = false) const { return Int(name, usual ? 1 : 0) != 0; }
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

  // `param` is the operator's struct. Add returns the first output.
  Values AddAll(const std::string& op, const Values& arguments, std::any param) const {
    return program.Add(graph::TypedAttrs(&FindOperator(op), std::move(param)), arguments);
  }
  Value* Add(const std::string& op, const Values& arguments, std::any param) const {
    return AddAll(op, arguments, std::move(param))[0];
  }
  Value* Add(const std::string& op, const Values& arguments) const {
    return program.Add(&FindOperator(op), arguments);
  }
  // For words of the file that are also the operator's, and for an int64 that no double holds.
  Value* AddFromText(const std::string& op, const Values& arguments,
                     const AttributeTexts& texts) const {
    return program.Add(MakeAttrs(op, texts), arguments)[0];
  }
  Value* Scalar(double number, int dtype) const { return program.Numbers({}, {number}, dtype); }
  // In the type of its arithmetic. A formula of several operators starts with this and casts its
  // result back, since 16 bits would round every step, or overflow in one.
  Value* Widened(Value* value) const { return program.Cast(value, ComputeType(value->dtype)); }
  // `value` itself if the factor is 1. The factor is rounded to its type, so widen it first.
  Value* Scaled(Value* value, double factor) const;
  // To whole numbers, with ties to even.
  Value* Rounded(Value* value) const;
  // The int64 numbers from `first` on.
  Value* Positions(dim_t first, dim_t count) const;
  Value* Concat(const Values& parts, int axis) const;

  graph::Program& program;
  const OnnxNode& node;
  const int64_t opset;
  const Values& inputs;
};

int CheckedOnnxAxis(int64_t axis, int rank);
// For a field of 32 bits.
int Narrowed(int64_t number, const char* name);
SoftmaxParam SoftmaxAlong(int axis);
// The struct of one of the reductions, over all axes.
ReduceParam ReductionFor(const char* op);
inline TShape TupleOf(const Integers& integers) { return {integers.begin(), integers.end()}; }
std::string TupleText(const Integers& integers);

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

// The attributes of a Conv or its kin, but for no_bias.
ConvolutionParam ConvolutionOf(const Lowering& l, const Value* weight);
// Those of a FullyConnected with this weight that acts on the last axis, likewise.
FullyConnectedParam LastAxisLayer(const Value* weight);

}  // namespace dnnl_ops::io::onnx
