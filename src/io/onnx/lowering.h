// What turns one ONNX node into registered operators, once its inputs' ranks and types are known.
// Their sizes are Sizes (graph/sizes/size.h), so one lowering serves every run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/axes.h"
#include "base/element_type.h"
#include "base/error.h"
#include "dnnl_ops/operators.h"
#include "graph/program/program.h"
#include "io/onnx/rules.h"

namespace dnnl_ops::io::onnx {

using graph::Compute;
using graph::Ops;
using graph::Size;
using graph::SizeList;
using graph::Value;
using graph::Values;

class Lowering : public NodeReader {
 public:
  Lowering(graph::Program& target, const NodeReader& reader, const Values& arguments)
      : NodeReader(reader), program(target), inputs(arguments) {}

  Value* Input(size_t index) const;
  // Null if it is left out.
  Value* Optional(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }

  // For what was an attribute in early opsets, and is an input in later ones. These make the node
  // wait for a later stage if only a run can give the input.
  std::optional<SizeList> SizesFrom(const char* name, size_t input) const;
  // The others also pin it, which suits axes and modes, but not sizes.
  std::optional<Integers> IntsFrom(const char* name, size_t input) const;
  std::optional<double> FloatFrom(const char* name, size_t input) const;
  // The same as the text of an attribute, which is exact for an int64 too.
  std::optional<std::string> NumberTextFrom(const char* name, size_t input) const;

  // `param` is the operator's struct, and `computed` overrules it. Add returns the first output.
  Values AddAll(const std::string& op, const Values& arguments, std::any param,
                const graph::ComputedAttributes& computed = {}) const {
    return program.Add(graph::TypedAttrs(&FindOperator(op), std::move(param)), arguments, computed);
  }
  Value* Add(const std::string& op, const Values& arguments, std::any param,
             const graph::ComputedAttributes& computed = {}) const {
    return AddAll(op, arguments, std::move(param), computed)[0];
  }
  Value* Add(const std::string& op, const Values& arguments) const {
    return program.Add(&FindOperator(op), arguments);
  }
  // For words of the file that are also the operator's, and for an int64 that no double holds.
  Value* AddFromText(const std::string& op, const Values& arguments, const AttributeTexts& texts,
                     const graph::ComputedAttributes& computed = {}) const {
    return program.Add(MakeAttrs(op, texts), arguments, computed)[0];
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
  Value* Positions(const Size& first, const Size& count) const;
  // For an output whose size along `axis` is `count`, one int64 that the data decide.
  Value* Leading(Value* padded, int axis, Value* count) const {
    return program.Leading(padded, axis, count);
  }
  Value* Concat(const Values& parts, int axis) const;

  graph::Program& program;
  const Values& inputs;
};

constexpr int64_t kUsualOpset = 24;
// What the node would be as another operator, with these inputs and attributes.
Values LowerAs(const Lowering& l, const std::string& op, const Values& inputs,
               Attributes attributes, int64_t opset = kUsualOpset);

SoftmaxParam SoftmaxAlong(int axis);
// The struct of one of the reductions, over all axes.
ReduceParam ReductionFor(const char* op);
inline TShape TupleOf(const Integers& integers) { return {integers.begin(), integers.end()}; }
std::string TupleText(const Integers& integers);

// The attributes of a Conv or its kin, but for no_bias.
ConvolutionParam ConvolutionOf(const Lowering& l, const Value* weight);
// Those of a FullyConnected with this weight that acts on the last axis, likewise.
FullyConnectedParam LastAxisLayer(const Value* weight);

}  // namespace dnnl_ops::io::onnx
