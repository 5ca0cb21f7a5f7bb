// Operators whose values follow from shapes and attributes alone.
#include <cmath>

#include "dnnl_ops/ops/indexing.h"
#include "operator/prelude.h"
#include "operator/whole_attribute.h"
#include "primitive/elements.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

// Whether it is an integer that int64 holds, or the rounding of one.
bool IsWhole(double number) { return number == std::trunc(number) && std::abs(number) <= 0x1p63; }

// start and step are those of the call's attributes.
struct Progression {
  // An integer type drops the fractions of the start and the step.
  Progression(double first, double by, int64_t times, int type)
      : start(IsFloat(type) ? first : std::trunc(first)),
        step(IsFloat(type) ? by : std::trunc(by)),
        repeat(times),
        dtype(type) {}

  // In the call's scratch. They are worked out in float64 and rounded once, or in int64.
  const void* Values(Call& call, int64_t count) const {
    if (dtype == kInt64 && IsWhole(start) && IsWhole(step)) return WholeValues(call, count);
    auto* exact = call.scratch().Take<double>(count);
    for (int64_t at = 0, term = 0; at < count; ++term) {
      const double value = start + static_cast<double>(term) * step;
      for (const int64_t end = Min(count, at + repeat); at < end; ++at) exact[at] = value;
    }
    void* values = call.scratch().TakeBytes(count * ElementBytes(dtype));
    RunCast(kFloat64, exact, dtype, values, count);
    return values;
  }

  // They saturate, as those of the other integer types do.
  const int64_t* WholeValues(Call& call, int64_t count) const {
    auto* values = call.scratch().Take<int64_t>(count);
    const int64_t by = WholeAttribute(call, "step", step);
    int64_t value = WholeAttribute(call, "start", start);
    for (int64_t at = 0; at < count;) {
      for (const int64_t end = Min(count, at + repeat); at < end; ++at) values[at] = value;
      if (__builtin_add_overflow(value, by, &value)) value = by > 0 ? INT64_MAX : INT64_MIN;
    }
    return values;
  }

  void FillOutput(Call& call) const {
    const Layout plain = Layout::Plain(*call.FindOutputShape(0));
    call.WriteFrom(0, Values(call, static_cast<int64_t>(plain.Size())), plain);
  }

  double start;
  double step;
  int64_t repeat;
  int dtype;
};

template <typename Param>
void DeclareSteps(Fields& fields, Param& param) {
  fields.Optional("step", param.step, "The difference between neighbours.");
  fields.Optional("repeat", param.repeat, "How often each value is repeated.");
}

void CheckRepeat(int repeat) { Require(repeat >= 1, "repeat must be positive, not ", repeat); }

std::any ParseRange(Fields& fields) {
  RangeParam param;
  fields.Required("start", param.start,
                  "The first value; without stop, the bound of a range from 0.");
  fields.Optional("stop", param.stop, "The bound, which is left out.");
  DeclareSteps(fields, param);
  fields.Optional("infer_range", param.infer_range,
                  "Without stop, goes from start until the caller's output is full.");
  fields.Optional("dtype", param.dtype, "The output's type.", TypeChoices());
  fields.Fill(param);
  return param;
}

bool FillsOutput(const RangeParam& param) { return param.infer_range && !param.stop; }
double StartOf(const RangeParam& param) {
  return param.stop || param.infer_range ? param.start : 0;
}

Signature RangeSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<RangeParam>(attrs);
  CheckRepeat(param.repeat);
  Require(param.step != 0, "step must not be 0");
  return {{"", 0}, {"output", 1}};
}

// How many values lie short of the bound. None may also be a negative number.
double CountTerms(const Node& node) {
  const auto& param = node.param<RangeParam>();
  const double start = StartOf(param);
  const double stop = param.stop.value_or(param.start);
  if (param.dtype != kInt64 || !IsWhole(start) || !IsWhole(stop) || !IsWhole(param.step)) {
    return std::ceil((stop - start) / param.step);
  }
  const int64_t first = WholeAttribute(node, "start", start);
  const int64_t bound = WholeAttribute(node, param.stop ? "stop" : "start", stop);
  const int64_t step = WholeAttribute(node, "step", param.step);
  if (step > 0 ? bound <= first : bound >= first) return 0;
  // The distance between two int64 values may need all 64 bits.
  const auto distance = [](int64_t a, int64_t b) {
    return static_cast<uint64_t>(Max(a, b)) - static_cast<uint64_t>(Min(a, b));
  };
  const uint64_t terms = (distance(first, bound) - 1) / distance(step, 0) + 1;
  return static_cast<double>(terms);
}

void RangeShapes(Node& node) {
  const auto& param = node.param<RangeParam>();
  if (FillsOutput(param)) {
    Require(!node.infers(), "with infer_range and no stop, the caller must pass the output");
    if (node.Requests(0))
      node.OutputShapeIs(0, {static_cast<dim_t>(node.FindOutputShape(0)->Size())});
    return;
  }
  const double terms = CountTerms(node);
  Require(terms * param.repeat <= 0x1p59, "start, stop and step give ", terms,
          " values, and the limit is 2^59 with their repeats");
  node.OutputShapeIs(0, {terms > 0 ? static_cast<dim_t>(terms) * param.repeat : 0});
}

void RunRange(Call& call) {
  const auto& param = call.param<RangeParam>();
  Progression(StartOf(param), param.step, param.repeat, param.dtype).FillOutput(call);
}

std::any ParseRangeLike(Fields& fields) {
  RangeLikeParam param;
  fields.Optional("start", param.start, "The first value.");
  DeclareSteps(fields, param);
  fields.Optional("axis", param.axis, "If set, the output is a vector as long as this axis.");
  fields.Fill(param);
  return param;
}

Signature RangeLikeSignature(const NodeAttrs& attrs) {
  CheckRepeat(ParamOf<RangeLikeParam>(attrs).repeat);
  return UnarySignature(attrs);
}

void RangeLikeShapes(Node& node) {
  const std::optional<int> axis = node.param<RangeLikeParam>().axis;
  const TShape& data = node.Shape(0);
  node.OutputShapeIs(0, axis ? TShape{data[CheckedAxis(*axis, data)]} : data);
}

void RunRangeLike(Call& call) {
  const auto& param = call.param<RangeLikeParam>();
  Progression(param.start, param.step, param.repeat, call.Type(0)).FillOutput(call);
}

std::any ParseGenIndex(Fields& fields) {
  GenIndexParam param;
  fields.Required("axis", param.axis, "The axis to count along.");
  fields.Optional("dtype", param.dtype, "The output's type.", TypeChoices());
  fields.Fill(param);
  return param;
}

void GenIndexShapes(Node& node) {
  CheckedAxis(node.param<GenIndexParam>().axis, node.Shape(0));
  SameShapes(node);
}

void RunGenIndex(Call& call) {
  const auto& param = call.param<GenIndexParam>();
  const int axis = CheckedAxis(param.axis, call.Shape(0));
  call.Broadcast(0, Progression(0, 1, 1, param.dtype).Values(call, call.Shape(0)[axis]), axis);
}

void RunShapeArray(Call& call) {
  call.WriteFrom(0, call.Shape(0).begin(), Layout::Plain({call.Shape(0).ndim()}));
}

template <typename Param>
void TypeFromAttribute(Node& node) {
  node.OutputTypeIs(0, node.param<Param>().dtype);
}

}  // namespace

constexpr Op kRangeOp = {"_arange",
                         "_npi_arange",
                         "start, start + step, ... short of stop, worked out in float64, or "
                         "exactly for int64. It may be empty. An integer type first drops the "
                         "fractions of start and step.",
                         traits::kPlain,
                         ParseRange,
                         RangeSignature,
                         RangeShapes,
                         TypeFromAttribute<RangeParam>,
                         RunRange};

constexpr Op kRangeLikeOp = {
    "_contrib_arange_like",
    "_npx_arange_like",
    "start, start + step, ... as for _arange, in the data's type and shape, in plain order.",
    traits::kPlain.ReadingOnlyShapes().WithGradient(Gradient::kZero),
    ParseRangeLike,
    RangeLikeSignature,
    RangeLikeShapes,
    SameTypes,
    RunRangeLike,
    RunRangeLike};

constexpr Op kGenIndexOp = {"gen_index",
                            "",
                            "Each element's index along an axis, in the data's shape.",
                            traits::kPlain.ReadingOnlyShapes(),
                            ParseGenIndex,
                            UnarySignature,
                            GenIndexShapes,
                            TypeFromAttribute<GenIndexParam>,
                            RunGenIndex};

constexpr Op kShapeArrayOp = {"shape_array",
                              "_npx_shape_array",
                              "The data's sizes, as a vector of int64.",
                              traits::kPlain.ReadingOnlyShapes(),
                              ParseNoAttributes,
                              UnarySignature,
                              [](Node& node) { node.OutputShapeIs(0, {node.Shape(0).ndim()}); },
                              [](Node& node) { node.OutputTypeIs(0, kInt64); },
                              RunShapeArray,
                              RunShapeArray};

OpList RangeOperators() { return {&kRangeOp, &kRangeLikeOp, &kGenIndexOp, &kShapeArrayOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLArangeForward, kRangeOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLArangeLikeForward, kRangeLikeOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGenIndexForward, kGenIndexOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLShapeArrayForward, kShapeArrayOp)

}  // namespace dnnl_ops
