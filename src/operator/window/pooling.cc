#include "operator/window/pooling.h"

#include <cmath>
#include <limits>

#include "operator/prelude.h"
#include "operator/window/maxima.h"
#include "primitive/window/lp.h"

namespace dnnl_ops {
namespace {

using namespace pool_enum;

// With this limit no sum of sizes below can overflow.
constexpr dim_t kMostEntry = std::numeric_limits<int32_t>::max();

dim_t EntryOr(const TShape& tuple, int axis, dim_t if_empty) {
  return tuple.ndim() > 0 ? tuple[axis] : if_empty;
}

void CheckWindow(const PoolingParam& param) {
  const TShape& kernel = param.kernel;
  Require(kernel.ndim() >= 1 && kernel.ndim() <= kWindowAxes, "kernel ", kernel,
          " must have 1 to 3 entries, unless global_pool is set");
  const auto check = [&](const char* name, const TShape& tuple, dim_t least, dim_t most) {
    Require(tuple.ndim() <= 0 || tuple.ndim() == kernel.ndim(), name, " ", tuple,
            " must be empty or as long as kernel ", kernel);
    for (const dim_t entry : tuple) {
      Require(entry >= least && entry <= most, "the entries of ", name, " ", tuple, " must be ",
              least, " to ", most, most == 0 ? " with auto_pad or pooling_convention=same" : "");
    }
  };
  const bool takes_pad = param.auto_pad == kNoAutoPad && param.pooling_convention != kSame;
  check("kernel", kernel, 1, kMostEntry);
  check("stride", param.stride, 1, kMostEntry);
  check("dilate", param.dilate, 1, kMostEntry);
  check("pad", param.pad, 0, takes_pad ? kMostEntry : 0);
  check("pad_end", param.pad_end, 0, takes_pad ? kMostEntry : 0);
}

bool HasFewTaps(const TShape& kernel) {
  dim_t taps = 1;
  for (const dim_t size : kernel) taps *= Min(size, kMostNumberedTaps + 1);
  return taps <= kMostNumberedTaps;
}

void PlaceWindows(const PoolingParam& param, int axis, const TShape& data, AxisMap& map) {
  map.kernel = param.kernel[axis];
  map.stride = EntryOr(param.stride, axis, 1);
  map.dilation = EntryOr(param.dilate, axis, 1);
  map.pad_begin = EntryOr(param.pad, axis, 0);
  map.pad_end = EntryOr(param.pad_end, axis, map.pad_begin);
  const dim_t reach = (map.kernel - 1) * map.dilation + 1;
  if (param.auto_pad != kNoAutoPad || param.pooling_convention == kSame) {
    map.output = CeilDiv(map.input, map.stride);
    if (param.auto_pad == kNoAutoPad) return;
    const dim_t padding = Max(0, (map.output - 1) * map.stride + reach - map.input);
    map.pad_begin = (padding + (param.auto_pad == kSameLower ? 1 : 0)) / 2;
    map.pad_end = padding - map.pad_begin;
    return;
  }
  const bool drops_last = param.pooling_convention == kCeil;
  const dim_t room = map.input + map.pad_begin + map.pad_end - reach;
  Require(room >= (drops_last ? 1 - map.stride : 0), "kernel ", param.kernel, " with dilate ",
          param.dilate, " does not fit in data ", data, " with its padding");
  map.output = (room + (param.pooling_convention == kValid ? 0 : map.stride - 1)) / map.stride + 1;
  if (drops_last && (map.output - 1) * map.stride >= map.input + map.pad_begin) --map.output;
}

}  // namespace

namespace pooling {

std::any ParseWithType(Fields& fields, int usual_pool_type) {
  PoolingParam param;
  param.pool_type = usual_pool_type;
  fields.Optional("kernel", param.kernel, "The window's size along each of 1 to 3 spatial axes.");
  fields.Optional(
      "pool_type", param.pool_type, "How a window is combined.",
      {{"max", kMaxPooling}, {"avg", kAvgPooling}, {"sum", kSumPooling}, {"lp", kLpPooling}});
  fields.Optional("global_pool", param.global_pool,
                  "One window covers each plane, whatever the kernel, stride and padding.");
  fields.Optional("stride", param.stride, "The step between windows. Empty means ones.");
  fields.Optional("dilate", param.dilate, "The step between a window's taps. Empty means ones.");
  fields.Optional("pad", param.pad, "Padding at the low end of each axis. Empty means zeros.");
  fields.Optional("pad_end", param.pad_end,
                  "Padding at the high end. Empty means the same as pad.");
  fields.Optional(
      "auto_pad", param.auto_pad,
      "Pads just enough for ceil(size / stride) outputs, with an odd cell at the high end "
      "(same_upper) or the low end (same_lower). It takes no pad or pad_end, and overrules "
      "pooling_convention.",
      {{"none", kNoAutoPad}, {"same_upper", kSameUpper}, {"same_lower", kSameLower}});
  fields.Optional(
      "pooling_convention", param.pooling_convention,
      "The number of outputs. valid: floor((padded size - dilated kernel) / stride) + 1. full: the "
      "same, rounded up. ceil: as full, less a last window that would start past the input. same: "
      "ceil(size / stride), without padding. Windows overhang at the high end.",
      {{"valid", kValid}, {"full", kFull}, {"same", kSame}, {"ceil", kCeil}});
  fields.Optional("count_include_pad", param.count_include_pad,
                  "Whether an average's divisor counts taps in the padding. None means that it "
                  "does. Taps that overhang the padding never count.");
  fields.Optional("divisor_override", param.divisor_override,
                  "The divisor of every window of an average. It must not be 0.");
  fields.Optional("p_value", param.p_value,
                  "The exponent of lp: 1, 2 or 3, or with absolute any number above 0.");
  fields.Optional("absolute", param.absolute, "Whether lp takes the powers of |x| and not of x.");
  DeclareIndices(fields, param.indices);
  fields.Optional("layout", param.layout,
                  "The order of the data's axes. None means channels first.",
                  {{"NCW", kNCW},
                   {"NCHW", kNCHW},
                   {"NCDHW", kNCDHW},
                   {"NWC", kNWC},
                   {"NHWC", kNHWC},
                   {"NDHWC", kNDHWC}});
  fields.Fill(param);
  return param;
}

const PoolingParam& CheckedParam(const NodeAttrs& attrs) {
  const auto& param = ParamOf<PoolingParam>(attrs);
  Require(param.pool_type >= kMaxPooling && param.pool_type <= kLpPooling &&
              param.pooling_convention >= kValid && param.pooling_convention <= kCeil &&
              param.auto_pad >= kNoAutoPad && param.auto_pad <= kSameLower,
          "pool_type, pooling_convention or auto_pad is none of its choices");
  if (!param.global_pool) CheckWindow(param);
  CheckIndices(param.indices, param.pool_type);
  Require(param.indices != kWindow || (!param.global_pool && HasFewTaps(param.kernel)),
          "indices=window takes a kernel of up to ", kMostNumberedTaps,
          " taps and no global_pool; indices=plane takes any");
  Require(
      !param.divisor_override || (param.pool_type == kAvgPooling && param.divisor_override != 0),
      "divisor_override is for pool_type=avg, and must not be 0");
  if (param.pool_type == kLpPooling) {
    Require(param.p_value.has_value(), "pool_type=lp needs p_value");
    const double p = *param.p_value;
    Require(param.absolute ? p > 0 && std::isfinite(p) : p == 1 || p == 2 || p == 3, "p_value is ",
            p, ", but must be 1, 2 or 3, or with absolute any finite number above 0");
  }
  return param;
}

Spatial Describe(const PoolingParam& param, const TShape& data) {
  const int layout = param.layout.value_or(kNCHW);
  Spatial spatial(data, layout == kNWC || layout == kNHWC || layout == kNDHWC);
  const int named_rank = layout == kNCW || layout == kNWC     ? 1
                         : layout == kNCHW || layout == kNHWC ? 2
                                                              : 3;
  Require(!param.layout || named_rank == spatial.rank(), "data ", data, " must have rank ",
          named_rank + 2, " to suit layout");
  Require(param.global_pool || param.kernel.ndim() == spatial.rank(), "data ", data,
          " must have rank ", param.kernel.ndim() + 2, " to suit kernel ", param.kernel);
  spatial.problem.divisor = param.divisor_override.value_or(1);
  for (int axis = 0; axis < spatial.rank(); ++axis) {
    AxisMap& map = spatial[axis];
    map.kernel = map.input;
    if (!param.global_pool) PlaceWindows(param, axis, data, map);
    if (param.pool_type != kAvgPooling || param.divisor_override) continue;
    map.divisor = param.count_include_pad.value_or(true) ? AxisMap::Divisor::kTapsWithPadding
                                                         : AxisMap::Divisor::kTapsInside;
  }
  return spatial;
}

}  // namespace pooling

namespace {

using namespace pooling;

std::any Parse(Fields& fields) { return ParseWithType(fields, kMaxPooling); }

Signature ForwardSignature(const NodeAttrs& attrs) {
  return PoolingSignature(CheckedParam(attrs).indices);
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  const int inputs = CheckedParam(attrs).indices == kNoIndices ? 3 : 4;
  return {{"out_grad data output indices", inputs}, {"data_grad", 1}};
}

void ForwardShapes(Node& node) {
  PoolingShapes(node, Describe(node.param<PoolingParam>(), node.Shape(0)));
}

void BackwardShapes(Node& node) {
  PoolingBackwardShapes(node, Describe(node.param<PoolingParam>(), node.Shape(1)));
}

void ForwardTypes(Node& node) {
  const auto& param = node.param<PoolingParam>();
  PoolingTypes(node, param.indices);
  if (param.pool_type == kLpPooling && !IsFloat(node.Type(0))) {
    Fail("data has type ", TypeName(node.Type(0)), ", but pool_type=lp takes a floating type");
  }
}

void BackwardTypes(Node& node) { PoolingBackwardTypes(node, node.param<PoolingParam>().indices); }

Norm NormOf(const PoolingParam& param) { return {param.p_value.value_or(1), param.absolute}; }

void Forward(Call& call) {
  const auto& param = call.param<PoolingParam>();
  if (param.pool_type == kLpPooling) call.Widen();
  Spatial spatial = Describe(param, call.Shape(0));
  const Form form = spatial.Bind(call, 0);
  if (param.pool_type == kMaxPooling) return MaxForward(call, spatial.problem, form, param.indices);
  const void* x = call.Read(0, form);
  void* y = call.Write(0, form);
  if (param.pool_type == kLpPooling) return RunLpPooling(spatial.problem, NormOf(param), x, y);
  RunSumPooling(spatial.problem, x, y);
}

void Backward(Call& call) {
  const auto& param = call.param<PoolingParam>();
  if (param.pool_type == kLpPooling) call.Widen();
  Spatial spatial = Describe(param, call.Shape(1));
  const Form form = spatial.Bind(call, 1);
  if (param.pool_type == kMaxPooling) {
    return MaxBackward(call, spatial.problem, form, param.indices);
  }
  const void* dy = call.Read(0, form);
  void* dx = call.Write(0, form);
  if (param.pool_type != kLpPooling) return RunWindowsTransposed(spatial.problem, dy, dx);
  RunLpPoolingBackward(spatial.problem, NormOf(param), dy, call.Read(1, form), call.Read(2, form),
                       dx);
}

constexpr Op kPoolingOp = {
    "Pooling",
    "_npx_pooling",
    "Combines each window of 1 to 3 spatial axes into its maximum, average, sum or (sum of "
    "x^p)^(1/p). Window i starts at i * stride - pad. A maximum ignores padding, and is NaN if any "
    "tap is; its index is that of the first largest tap in row-major order, or of the last NaN. A "
    "window that holds no data gives the type's lowest finite value for max, and else 0. Takes "
    "every floating type and, but for lp, int8 and uint8, whose results round to nearest even and "
    "saturate.",
    traits::kInherit,
    Parse,
    ForwardSignature,
    ForwardShapes,
    ForwardTypes,
    Forward};

constexpr Op kPoolingBackwardOp = {
    "_backward_Pooling",
    "",
    "The gradient of Pooling. A maximum credits the tap that its index names. With indices=plane "
    "or window that is read from indices, where an offset outside the plane is an error and one "
    "outside its own window credits nothing; otherwise it is found again from data. For lp it is "
    "out_grad * (x / output)^(p - 1), and 0 where output is 0 and p > 1.",
    traits::kInherit.Backward(),
    Parse,
    BackwardSignature,
    BackwardShapes,
    BackwardTypes,
    Backward};

}  // namespace

OpList PoolingOperators() { return {&kPoolingOp, &kPoolingBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLPoolingForward, kPoolingOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLPoolingBackward, kPoolingBackwardOp)

}  // namespace dnnl_ops
