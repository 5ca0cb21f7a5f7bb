// softmax and log_softmax.
#include "primitive/softmax/softmax.h"

#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/softmax.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  SoftmaxParam param;
  fields.Optional("axis", param.axis, "The axis to normalise over.");
  fields.Optional("temperature", param.temperature, "Divides the exponents. None means 1.");
  fields.Optional("dtype", param.dtype, "The output's type. None means the data's.",
                  {{"float16", kFloat16},
                   {"bfloat16", kBfloat16},
                   {"float32", kFloat32},
                   {"float64", kFloat64}});
  fields.Optional("use_length", param.use_length,
                  "Takes each row's length as a second input (softmax only): int32 or int64, with "
                  "the data's shape less the axis. Its gradient is zero.");
  fields.Optional("zero_masked_rows", param.zero_masked_rows,
                  "A row that is all -inf gives zeros instead of NaN (softmax only).");
  fields.Fill(param);
  return param;
}

bool UsesLength(const SoftmaxParam& param) { return param.use_length.value_or(false); }

const SoftmaxParam& CheckedParam(const NodeAttrs& attrs, bool log) {
  const auto& param = ParamOf<SoftmaxParam>(attrs);
  const double temperature = param.temperature.value_or(1);
  Require(std::isfinite(temperature) && temperature != 0,
          "temperature must be finite and not 0, but is ", temperature);
  const int dtype = param.dtype.value_or(kFloat32);
  Require(IsHalf(dtype) || dtype == kFloat32 || dtype == kFloat64,
          "dtype must be float16, bfloat16, float32 or float64, not the flag ", dtype);
  Require(!log || !UsesLength(param), "use_length is for softmax only");
  Require(!log || !param.zero_masked_rows, "zero_masked_rows is for softmax only");
  return param;
}

template <bool kLog>
Signature ForwardSignature(const NodeAttrs& attrs) {
  return {{"data length", UsesLength(CheckedParam(attrs, kLog)) ? 2 : 1}, {"output", 1}};
}

template <bool kLog>
Signature BackwardSignature(const NodeAttrs& attrs) {
  const SoftmaxParam& param = CheckedParam(attrs, kLog);
  if (UsesLength(param)) return {{"out_grad data length output", 4}, {"data_grad length_grad", 2}};
  if (param.dtype) return {{"out_grad data output", 3}, {"data_grad", 1}};
  return {{"out_grad output", 2}, {"data_grad", 1}};
}

// Both rules serve both directions. The length, where there is one, follows the data.
constexpr int kNoLength = -1;

template <int kData>
int LengthInput(const Node& node) {
  return UsesLength(node.param<SoftmaxParam>()) ? kData + 1 : kNoLength;
}

template <int kData>
void Shapes(Node& node) {
  const int length = LengthInput<kData>(node);
  if (length == kNoLength) SameShapes(node);
  const TShape& shape = node.Shape(kData);
  const int axis = CheckedAxis(node.param<SoftmaxParam>().axis, shape);
  if (length == kNoLength) return;

  dim_t rows[TShape::kMaxRank] = {1};
  std::copy(shape.begin() + axis + 1, shape.end(), std::copy_n(shape.begin(), axis, rows));
  const Sizes length_shape(rows, std::max(shape.ndim() - 1, 1));
  for (int i = 0; i < node.input_count(); ++i) {
    node.InputShapeIs(i, i == length ? length_shape : shape);
  }
  for (int i = 0; i < node.output_count(); ++i) {
    node.OutputShapeIs(i, i == 1 ? length_shape : shape);
  }
}

template <int kData>
void Types(Node& node) {
  const auto& param = node.param<SoftmaxParam>();
  const int length = LengthInput<kData>(node);
  if (!param.dtype && length == kNoLength) return SameFloatTypes(node);

  const int data_type = node.FloatType(kData);
  const int result_type = param.dtype.value_or(data_type);
  for (int i = 0; i < node.input_count(); ++i) {
    if (i != kData && i != length) node.InputTypeIs(i, result_type);
  }
  node.OutputTypeIs(0, kData == 0 ? result_type : data_type);
  if (length == kNoLength) return;
  if (node.FindType(length) != kInt64 && node.FindType(length) != kInt32) {
    if (node.FindType(length) != kUnknownType) {
      Fail("length has type ", TypeName(node.Type(length)), ", but must be int32 or int64");
    }
    node.InputTypeIs(length, kInt32);
  }
  if (node.output_count() > 1) node.OutputTypeIs(1, node.Type(length));
}

// One call's problem. It computes in the wider of the data's type and the result's.
class Problem {
 public:
  Problem(Call& call, bool log, int data, int length) : call_(call), form_(Form::Plain()) {
    const auto& param = call.param<SoftmaxParam>();
    const int axis = CheckedAxis(param.axis, call.Shape(0));
    options.log = log;
    options.temperature = param.temperature.value_or(1);
    options.zero_masked_rows = param.zero_masked_rows;
    dtype = call.Type(data);
    // 16-bit arrays are widened a block at a time, unless something else has to pass over them.
    if (param.dtype.value_or(dtype) != dtype || length != kNoLength || options.temperature < 0) {
      dtype = param.dtype == kFloat64 ? kFloat64 : ComputeType(dtype);
    }
    if (length == kNoLength) {
      form_ = axis == 1 ? call.CommonForm().Unblocked() : call.CommonForm();
    } else {
      options.lengths = static_cast<const int64_t*>(call.ReadAs(length, form_, kInt64));
    }
    rows = form_.RowsAlong(call.Shape(0), axis);
  }

  const void* Read(int input) { return call_.ReadAs(input, form_, dtype); }
  void* Write() { return call_.WriteAs(0, form_, dtype, InPlace::kYes); }

  int dtype;
  AxisShape rows;
  SoftmaxOptions options;

 private:
  Call& call_;
  Form form_;
};

template <bool kLog>
void Forward(Call& call) {
  Problem problem(call, kLog, 0, LengthInput<0>(call));
  const void* x = problem.Read(0);
  RunSoftmax(problem.dtype, problem.rows, problem.options, x, problem.Write());
}

template <bool kLog>
void Backward(Call& call) {
  call.Broadcast(1, nullptr, 0);
  if (!call.Wants(0)) return;
  Problem problem(call, kLog, 1, LengthInput<1>(call));
  const void* dy = problem.Read(0);
  const void* y = problem.Read(call.input_count() - 1);
  RunSoftmaxBackward(problem.dtype, problem.rows, problem.options, dy, y, problem.Write());
}

}  // namespace

constexpr Op kSoftmaxOp = {
    "softmax",
    "_npx_softmax",
    "exp(x / temperature) over its sum along an axis, for floating types. With use_length, "
    "positions at or past a row's length take no part and give 0. A row that holds NaN or +inf, "
    "or only -inf, gives NaN.",
    traits::kElementwise,
    Parse,
    ForwardSignature<false>,
    Shapes<0>,
    Types<0>,
    Forward<false>};

constexpr Op kSoftmaxBackwardOp = {"_backward_softmax",
                                   "",
                                   "The gradient of softmax.",
                                   traits::kElementwise.Backward(),
                                   Parse,
                                   BackwardSignature<false>,
                                   Shapes<1>,
                                   Types<1>,
                                   Backward<false>};

constexpr Op kLogSoftmaxOp = {
    "log_softmax",
    "_npx_log_softmax",
    "(x - max) / temperature less the logarithm of the sum of its exponentials along an axis.",
    traits::kElementwise,
    Parse,
    ForwardSignature<true>,
    Shapes<0>,
    Types<0>,
    Forward<true>};

constexpr Op kLogSoftmaxBackwardOp = {"_backward_log_softmax",
                                      "",
                                      "The gradient of log_softmax.",
                                      traits::kElementwise.Backward(),
                                      Parse,
                                      BackwardSignature<true>,
                                      Shapes<1>,
                                      Types<1>,
                                      Backward<true>};

OpList SoftmaxOperators() {
  return {&kSoftmaxOp, &kSoftmaxBackwardOp, &kLogSoftmaxOp, &kLogSoftmaxBackwardOp};
}

void DNNLSoftmaxForward(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
                        const OpReqType& req, const NDArray& output) {
  static constexpr Op kOp = kSoftmaxOp.With([](const NodeAttrs& softmax) {
    Require(!UsesLength(CheckedParam(softmax, false)),
            "use_length has a second input, so it goes through Invoke");
    return UnarySignature(softmax);
  });
  RunOperator(kOp, attrs, ctx, &input, &req, &output);
}

DNNL_OPS_DEFINE_FUNCTION(DNNLSoftmaxBackward, kSoftmaxBackwardOp)
DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLLogSoftmaxForward, kLogSoftmaxOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLLogSoftmaxBackward, kLogSoftmaxBackwardOp)

}  // namespace dnnl_ops
