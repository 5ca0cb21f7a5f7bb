// SoftmaxOutput: softmax, whose gradient is that of the cross-entropy with a label.
#include <cmath>

#include "dnnl_ops/ops/softmax.h"
#include "operator/prelude.h"
#include "primitive/softmax/softmax.h"

namespace dnnl_ops {
namespace {

constexpr int kLabel = 1;

std::any Parse(Fields& fields) {
  using namespace softmaxout_enum;
  SoftmaxOutputParam param;
  fields.Optional("grad_scale", param.grad_scale, "Multiplies the gradient.");
  fields.Optional("ignore_label", param.ignore_label,
                  "The label that use_ignore and 'valid' leave out.");
  fields.Optional("multi_output", param.multi_output, "Normalises over axis 1.");
  fields.Optional("use_ignore", param.use_ignore, "Gives rows labelled ignore_label no gradient.");
  fields.Optional("preserve_shape", param.preserve_shape,
                  "Normalises over the last axis, instead of all after the first.");
  fields.Optional(
      "normalization", param.normalization,
      "batch divides the gradient by the number of rows, and valid by the number not labelled "
      "ignore_label. Under multi_output, null divides by the rows of one sample.",
      {{"null", kNull}, {"batch", kBatch}, {"valid", kValid}});
  fields.Optional("out_grad", param.out_grad,
                  "Has no effect: the backward operator gets no gradient.");
  fields.Optional("smooth_alpha", param.smooth_alpha,
                  "The share of the target spread over the other classes. It has no effect under "
                  "multi_output.");
  fields.Fill(param);
  return param;
}

void CheckParam(const NodeAttrs& attrs) {
  const auto& param = ParamOf<SoftmaxOutputParam>(attrs);
  Require(param.smooth_alpha >= 0 && param.smooth_alpha <= 1, "smooth_alpha must be 0 to 1, not ",
          param.smooth_alpha);
  Require(std::isfinite(param.grad_scale), "grad_scale must be finite, not ", param.grad_scale);
  Require(param.normalization >= softmaxout_enum::kNull &&
              param.normalization <= softmaxout_enum::kValid,
          "normalization ", param.normalization, " is not a SoftmaxOutputNormType");
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  return {{"data label", 2}, {"output", 1}};
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  return {{"output label", 2}, {"data_grad label_grad", 2}};
}

bool IsFlattened(const SoftmaxOutputParam& param) {
  return !param.multi_output && !param.preserve_shape;
}

void MultiOutputLabelShape(Node& node) {
  const TShape& shape = node.Shape(0);
  dim_t sizes[TShape::kMaxRank];
  std::copy(shape.begin(), shape.end(), sizes);
  const TShape* label = node.FindShape(kLabel);
  sizes[1] = 1;
  if (label && Sizes(sizes, shape.ndim()).Equals(*label)) return;
  sizes[1] = shape[0];
  if (label && Sizes(sizes + 1, shape.ndim() - 1).Equals(*label)) return;
  node.InputShapeIs(kLabel, {shape[0], static_cast<dim_t>(shape.ProdShape(2, shape.ndim()))});
}

void Shapes(Node& node, bool reads_label) {
  const auto& param = node.param<SoftmaxOutputParam>();
  const TShape& shape = node.Shape(0);
  const int least_rank = param.multi_output ? 2 : 1;
  Require(shape.ndim() >= least_rank, "the data must have rank ", least_rank,
          " or more, but has shape ", shape);
  node.OutputShapeIs(0, shape);

  const TShape* label = node.FindShape(kLabel);
  if (label && *label == shape) return;
  if (param.multi_output) return MultiOutputLabelShape(node);
  // Flattened data has one row for each index of axis 0, though MXNet's rule is the other shape.
  const bool one_per_sample = IsFlattened(param) && (reads_label || (label && label->ndim() == 1));
  node.InputShapeIs(kLabel, {shape.begin(), one_per_sample ? 1 : shape.ndim() - 1});
}

void BackwardShapes(Node& node) {
  Shapes(node, true);
  node.OutputShapeIs(kLabel, node.Shape(kLabel));
}

// Flattened rows need only axis 0 to be outermost in `form`.
AxisShape Rows(const Call& call, Form form) {
  const auto& param = call.param<SoftmaxOutputParam>();
  const TShape& shape = call.Shape(0);
  if (IsFlattened(param)) return {shape[0], call.Size(0) / shape[0], 1};
  return form.RowsAlong(shape, param.multi_output ? 1 : shape.ndim() - 1);
}

void Forward(Call& call) {
  const Form form = call.FormOf(0).is_channels_last() ? Form::ChannelsLast() : Form::Plain();
  RunSoftmax(call.dtype(), Rows(call, form), {}, call.Read(0, form),
             call.Write(0, form, InPlace::kYes));
}

int64_t Normalizer(const SoftmaxOutputParam& param, const AxisShape& rows, int dtype,
                   const void* labels) {
  if (param.normalization == softmaxout_enum::kValid) {
    return std::max<int64_t>(1, CountValidLabels(dtype, labels, rows.rows(), param.ignore_label));
  }
  // `inner` is 1 except under multi_output.
  return param.normalization == softmaxout_enum::kBatch ? rows.rows() : rows.inner;
}

void Backward(Call& call) {
  call.Broadcast(kLabel, nullptr, 0);
  if (!call.Wants(0)) return;
  const auto& param = call.param<SoftmaxOutputParam>();
  const Form form = Form::Plain();
  const AxisShape rows = Rows(call, form);
  const void* labels = call.Read(kLabel, form);
  SoftmaxLoss loss;
  loss.soft_labels = call.Shape(kLabel) == call.Shape(0);
  loss.scale = param.grad_scale;
  if (!loss.soft_labels) {
    loss.scale /= static_cast<double>(Normalizer(param, rows, call.dtype(), labels));
  }
  loss.smoothing = param.multi_output ? 0 : param.smooth_alpha;
  loss.use_ignore = param.use_ignore;
  loss.ignore_label = param.ignore_label;
  RunSoftmaxLossGradient(call.dtype(), rows, loss, call.Read(0, form), labels,
                         call.Write(0, form, InPlace::kYes));
}

}  // namespace

constexpr Op kSoftmaxOutputOp = {
    "SoftmaxOutput",
    "Softmax",
    "Softmax, with the gradient of the cross-entropy loss. The label has the data's type, and "
    "holds a class for each row or has the data's shape.",
    traits::kPlain,
    Parse,
    ForwardSignature,
    [](Node& node) { Shapes(node, false); },
    SameFloatTypes,
    Widened<Forward>};

constexpr Op kSoftmaxOutputBackwardOp = {
    "_backward_SoftmaxOutput",
    "",
    "(output - target) * grad_scale; label_grad is zero. normalization, use_ignore and "
    "smooth_alpha apply only to labels that are classes.",
    traits::kPlain.Backward(),
    Parse,
    BackwardSignature,
    BackwardShapes,
    SameFloatTypes,
    Widened<Backward>};

OpList SoftmaxOutputOperators() { return {&kSoftmaxOutputOp, &kSoftmaxOutputBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLSoftmaxOutputForward, kSoftmaxOutputOp)

}  // namespace dnnl_ops
