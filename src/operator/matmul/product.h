// What dot, batch_dot and matmul share: two factors, one product, and a gradient for each factor.
#pragma once

#include "operator/prelude.h"

namespace dnnl_ops {

// The shape of the product of input `lhs` and the one after it.
using ProductShapeRule = TShape (*)(const Node& node, int lhs);

template <ProductShapeRule kShape>
constexpr Op ProductOp(const char* name, const char* aliases, const char* description,
                       std::any (*parse)(Fields&), void (*run)(Call&),
                       void (*type_rule)(Node&) = SameFloatTypes) {
  return {name,
          aliases,
          description,
          traits::kStridedInputs.WithGradient(Gradient::kProduct),
          parse,
          [](const NodeAttrs&) {
            return Signature{{"lhs rhs", 2}, {"output", 1}};
          },
          [](Node& node) { node.OutputShapeIs(0, kShape(node, 0)); },
          type_rule,
          run};
}

template <ProductShapeRule kShape>
constexpr Op ProductBackwardOp(const char* name, const char* aliases, const char* description,
                               std::any (*parse)(Fields&), void (*run)(Call&)) {
  Op op = ProductOp<kShape>(name, aliases, description, parse, run);
  op.traits = op.traits.Backward();
  op.signature = [](const NodeAttrs&) {
    return Signature{{"out_grad lhs rhs", 3}, {"lhs_grad rhs_grad", 2}};
  };
  op.shape_rule = [](Node& node) {
    node.InputShapeIs(0, kShape(node, 1));
    node.OutputShapeIs(0, node.Shape(1));
    node.OutputShapeIs(1, node.Shape(2));
  };
  return op;
}

}  // namespace dnnl_ops
