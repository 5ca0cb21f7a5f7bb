#include "operator/affine.h"

#include "primitive/movement/sum.h"

namespace dnnl_ops::affine {

Signature ForwardSignature(bool no_bias) {
  return {{"data weight:w bias:p", no_bias ? 2 : 3}, {"output", 1}};
}

Signature BackwardSignature(bool no_bias, bool takes_bias) {
  return {{"out_grad data weight:w bias:p", takes_bias && !no_bias ? 4 : 3},
          {"data_grad weight_grad:w bias_grad:p", no_bias ? 2 : 3}};
}

namespace {

// Settles the first `count` inputs.
int CommonType(Node& node, int count) {
  int known = 0;
  while (known + 1 < node.input_count() && node.FindType(known) == kUnknownType) ++known;
  for (int i = 0; i < count; ++i) node.InputTypeIs(i, node.Type(known));
  return node.FloatType(0);
}

}  // namespace

int SettleForwardTypes(Node& node, bool has_bias) {
  const int dtype = CommonType(node, kBias);
  if (has_bias) node.ParameterType(kBias, dtype, dtype);
  node.OutputTypeIs(0, dtype);
  return dtype;
}

void ForwardTypes(Node& node) { SettleForwardTypes(node, node.input_count() > kBias); }

void BackwardTypes(Node& node) {
  const int dtype = CommonType(node, kSavedBias);
  node.OutputTypeIs(kDataGrad, dtype);
  node.OutputTypeIs(kWeightGrad, dtype);
  if (node.output_count() <= kBiasGrad) return;
  const int wide = ComputeType(dtype);
  node.OutputTypeIs(kBiasGrad, node.input_count() > kSavedBias
                                   ? node.ParameterType(kSavedBias, dtype, dtype)
                               : node.FindOutputType(kBiasGrad) == wide ? wide
                                                                        : dtype);
}

void WriteBiasGradient(Call& call, Form form, int channel_axis) {
  if (!call.Wants(kBiasGrad)) return;
  const AxisShape rows = form.RowsAlong(call.Shape(kOutGrad), channel_axis);
  RunChannelSum(call.dtype(), call.Read(kOutGrad, form), rows.outer, rows.axis, rows.inner,
                call.WriteAs(kBiasGrad, Form::Plain(), ComputeType(call.dtype())));
}

void ForwardOnEmpty(Call& call, int channel_axis) {
  call.Widen();
  call.Broadcast(0, ReadBias(call), channel_axis);
}

void BackwardOnEmpty(Call& call, int channel_axis) {
  call.Broadcast(kDataGrad, nullptr, 0);
  call.Broadcast(kWeightGrad, nullptr, 0);
  if (call.Size(kOutGrad) == 0) return call.Broadcast(kBiasGrad, nullptr, 0);
  WriteBiasGradient(call, Form::Plain(), channel_axis);
}

}  // namespace dnnl_ops::affine
