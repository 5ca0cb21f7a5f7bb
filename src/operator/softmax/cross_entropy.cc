// softmax_cross_entropy: the loss of scores against classes, summed over a batch.
#include <cmath>

#include "dnnl_ops/ops/indexing.h"
#include "operator/indexing/indices.h"
#include "operator/prelude.h"
#include "primitive/softmax/softmax.h"

namespace dnnl_ops {
namespace {

// In each of these, `data` is the position of the scores, and the label follows it.
void InputShapes(Node& node, int data) {
  const TShape& shape = node.Shape(data);
  Require(shape.ndim() == 2 && shape[1] > 0,
          "data must have shape (batch, classes) with at least one class, but has shape ", shape);
  node.InputShapeIs(data + 1, {shape[0]});
}

int LabelType(Node& node, int data) {
  if (node.FindType(data + 1) == kUnknownType) node.InputTypeIs(data + 1, node.Type(data));
  return IndexType(node, data + 1);
}

const int64_t* ReadLabels(Call& call, int data) {
  int64_t* labels = ReadIndices(call, data + 1);
  ResolveIndices(call, index_enum::kRaise, call.Shape(data)[1], labels, call.Size(data + 1));
  return labels;
}

void Forward(Call& call) {
  constexpr double kLeastProbability = 1e-8;
  const TShape& shape = call.Shape(0);
  const int64_t* labels = ReadLabels(call, 0);
  const double loss = RunCrossEntropy(call.dtype(), shape[0], shape[1], call.Read(0, Form::Plain()),
                                      labels, -std::log(kLeastProbability));
  *static_cast<double*>(call.WriteAs(0, Form::Plain(), kFloat64)) = loss;
}

void Backward(Call& call) {
  const TShape& shape = call.Shape(1);
  const int64_t* labels = ReadLabels(call, 1);
  const double scale = *static_cast<const double*>(call.ReadAs(0, Form::Plain(), kFloat64));
  if (call.Wants(0)) {
    RunCrossEntropyBackward(call.dtype(), shape[0], shape[1], call.Read(1, Form::Plain()), labels,
                            scale, call.Write(0, Form::Plain(), InPlace::kYes));
  }
  call.Broadcast(1, nullptr, 0);
}

constexpr Op kCrossEntropyOp = {
    "softmax_cross_entropy",
    "",
    "The sum over a batch of -log(softmax(data)[label]), with shape (1). The data is (batch, "
    "classes), and the label holds a class for each row, in any type but bool. As in MXNet, a "
    "probability counts as at least 1e-8.",
    traits::kPlain,
    ParseNoAttributes,
    [](const NodeAttrs& /*attrs*/) {
      return Signature{{"data label", 2}, {"output", 1}};
    },
    [](Node& node) {
      InputShapes(node, 0);
      node.OutputShapeIs(0, {1});
    },
    [](Node& node) {
      node.OutputTypeIs(0, node.FloatType(0));
      LabelType(node, 0);
    },
    Widened<Forward>};

constexpr Op kCrossEntropyBackwardOp = {
    "_backward_softmax_cross_entropy",
    "",
    "out_grad * (softmax(data) - one_hot(label)), however small the probability; label_grad is "
    "zero.",
    traits::kPlain.Backward(),
    ParseNoAttributes,
    [](const NodeAttrs& /*attrs*/) {
      return Signature{{"out_grad data label", 3}, {"data_grad label_grad", 2}};
    },
    [](Node& node) {
      node.InputShapeIs(0, {1});
      InputShapes(node, 1);
      node.OutputShapeIs(0, node.Shape(1));
      node.OutputShapeIs(1, node.Shape(2));
    },
    [](Node& node) {
      node.InputTypeIs(0, node.FloatType(1));
      node.OutputTypeIs(0, node.Type(1));
      node.OutputTypeIs(1, LabelType(node, 1));
    },
    Widened<Backward>};

}  // namespace

OpList CrossEntropyOperators() { return {&kCrossEntropyOp, &kCrossEntropyBackwardOp}; }

}  // namespace dnnl_ops
