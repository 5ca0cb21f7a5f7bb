#include "operator/elementwise/snake.h"

#include "operator/elementwise/arrays.h"
#include "operator/elementwise/rules.h"
#include "operator/prelude.h"
#include "primitive/elementwise/binary.h"

namespace dnnl_ops {
namespace {

void Forward(Call& call) {
  const int rank = call.Shape(0).ndim();
  const MapInput x = ReadForMap(call, 0, rank);
  const MapInput frequency = ReadForMap(call, 1, rank);
  const MapInput gain = ReadForMap(call, 2, rank);
  RunSnake(x, frequency, gain, WriteForMap(call, 0));
}

}  // namespace

constexpr Op kSnakeOp = {"Snake",
                         "",
                         "x + gain * sin(frequency * x)^2.",
                         traits::kInherit,
                         ParseNoAttributes,
                         [](const NodeAttrs&) {
                           return Signature{{"x frequency gain", 3}, {"output", 1}};
                         },
                         [](Node& node) { node.OutputShapeIs(0, BroadcastShape(node, 0)); },
                         SameTypes,
                         Forward};

}  // namespace dnnl_ops
