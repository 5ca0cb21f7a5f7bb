// SliceChannel and _split_v2, which differ only in how they size the parts.
#include <algorithm>

#include "base/integer.h"
#include "dnnl_ops/ops/movement.h"
#include "operator/indexing/parts.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

constexpr int64_t kMaxParts = 1 << 20;

template <typename Param>
void DeclareAxis(Fields& fields, Param& param) {
  fields.Optional("axis", param.axis, "The axis to cut.");
  fields.Optional("squeeze_axis", param.squeeze_axis,
                  "Removes that axis from the parts, each of which must have size 1 on it.");
}

std::any ParseEven(Fields& fields) {
  SliceChannelParam param;
  fields.Required("num_outputs", param.num_outputs, "The number of parts, up to 2^20.");
  DeclareAxis(fields, param);
  fields.Fill(param);
  return param;
}

std::any ParseUneven(Fields& fields) {
  SplitParam param;
  fields.Optional("indices", param.indices, "Where each part starts. The first is 0.");
  DeclareAxis(fields, param);
  fields.Optional("sections", param.sections,
                  "If not 0, the number of parts. The first ones are longer by one if need be.");
  fields.Optional("sizes", param.sizes, "The size of each part.");
  fields.Fill(param);
  return param;
}

int PartCount(const SliceChannelParam& param) {
  Require(param.num_outputs >= 1 && param.num_outputs <= kMaxParts, "num_outputs must be 1 to ",
          kMaxParts, ", not ", param.num_outputs);
  return param.num_outputs;
}

int PartCount(const SplitParam& param) {
  const auto& indices = param.indices;
  Require((param.sections != 0) + !indices.empty() + !param.sizes.empty() == 1,
          "give exactly one of indices, sections and sizes");
  const auto count = param.sections + static_cast<int64_t>(indices.size() + param.sizes.size());
  Require(count >= 1 && count <= kMaxParts, "there must be 1 to ", kMaxParts, " sections, not ",
          count);
  Require(indices.empty() || (indices[0] == 0 && std::is_sorted(indices.begin(), indices.end())),
          "indices must begin with 0 and never fall");
  for (const dim_t size : param.sizes) Require(size >= 0, "sizes has the negative entry ", size);
  return static_cast<int>(count);
}

void CheckTotal(const SliceChannelParam& param, dim_t total) {
  Require(total % param.num_outputs == 0, "an axis of size ", total,
          " cannot be cut evenly into num_outputs=", param.num_outputs, " parts");
}

void CheckTotal(const SplitParam& param, dim_t total) {
  if (!param.indices.empty()) {
    Require(param.indices.back() <= total, "indices reach ", param.indices.back(),
            ", but the axis has size ", total);
  }
  dim_t left = param.sizes.empty() ? 0 : total;
  for (const dim_t size : param.sizes) left = Max(left - size, -1);
  Require(left == 0, "sizes must add up to ", total, ", the size of the axis");
}

dim_t PartSize(const SliceChannelParam& param, dim_t total, int /*part*/) {
  return total / param.num_outputs;
}

dim_t PartSize(const SplitParam& param, dim_t total, int part) {
  if (param.sections > 0) return EvenPart(total, param.sections, part).size();
  if (!param.sizes.empty()) return param.sizes[part];
  const bool is_last = part + 1 == static_cast<int>(param.indices.size());
  return (is_last ? total : param.indices[part + 1]) - param.indices[part];
}

template <typename Param>
struct Split {
  static Signature ForwardSignature(const NodeAttrs& attrs) {
    return {{"data", 1}, {"output#", PartCount(ParamOf<Param>(attrs))}};
  }
  static Signature BackwardSignature(const NodeAttrs& attrs) {
    return {{"output#_grad", PartCount(ParamOf<Param>(attrs))}, {"data_grad", 1}};
  }

  static TShape PartShape(const Param& param, TShape whole, int axis, int part) {
    whole[axis] = PartSize(param, whole[axis], part);
    if (!param.squeeze_axis) return whole;
    Require(whole[axis] == 1, "squeeze_axis needs parts of size 1, but part ", part, " has shape ",
            whole);
    return WithoutAxis(whole, axis);
  }

  static void ForwardShapes(Node& node) {
    const auto& param = node.param<Param>();
    const TShape& whole = node.Shape(0);
    const int axis = CheckedAxis(param.axis, whole);
    CheckTotal(param, whole[axis]);
    for (int i = 0; i < node.output_count(); ++i) {
      node.OutputShapeIs(i, PartShape(param, whole, axis, i));
    }
  }

  static bool AsView(const NodeAttrs& attrs, const StridedView& input, StridedViews& outputs) {
    const auto& param = ParamOf<Param>(attrs);
    const int axis = CheckedAxis(param.axis, input.shape);
    const TShape strides = param.squeeze_axis ? WithoutAxis(input.strides, axis) : input.strides;
    dim_t offset = input.offset;
    for (StridedView& part : outputs) {
      part.offset = offset;
      part.strides = strides;
      offset += (param.squeeze_axis ? 1 : part.shape[axis]) * input.strides[axis];
    }
    return true;
  }

  static int JoinedAxis(const Node& node) {
    const auto& param = node.param<Param>();
    return param.squeeze_axis ? CheckedNewAxis(param.axis, node.Shape(0))
                              : CheckedAxis(param.axis, node.Shape(0));
  }

  static void BackwardShapes(Node& node) {
    const auto& param = node.param<Param>();
    const int axis = JoinedAxis(node);
    TShape whole = param.squeeze_axis ? WithAxis(node.Shape(0), axis, 1) : node.Shape(0);
    for (int i = 1; i < node.input_count(); ++i) {
      // A part of too low a rank is refused below.
      const dim_t size =
          param.squeeze_axis || axis >= node.Shape(i).ndim() ? 1 : node.Shape(i)[axis];
      Require(!__builtin_add_overflow(whole[axis], size, &whole[axis]),
              "the joined size overflows 64 bits");
    }
    CheckTotal(param, whole[axis]);
    for (int i = 0; i < node.input_count(); ++i) {
      node.InputShapeIs(i, PartShape(param, whole, axis, i));
    }
    node.OutputShapeIs(0, whole);
  }

  static void Forward(Call& call) {
    const auto& param = call.param<Param>();
    const int axis = CheckedAxis(param.axis, call.Shape(0));
    auto* sizes = call.scratch().Take<dim_t>(call.output_count());
    for (int i = 0; i < call.output_count(); ++i)
      sizes[i] = PartSize(param, call.Shape(0)[axis], i);
    CutIntoParts(call, axis, param.squeeze_axis ? nullptr : sizes);
  }
  static void Backward(Call& call) { JoinParts(call, JoinedAxis(call)); }

  static constexpr Op ForwardOp(const char* name, const char* aliases, const char* description,
                                decltype(Op::parse) parse) {
    return {
        name,   aliases,          description,   traits::kInherit.Viewing(ViewKind::kSlice, AsView),
        parse,  ForwardSignature, ForwardShapes, SameTypes,
        Forward};
  }
  static constexpr Op BackwardOp(const char* name, const char* aliases, decltype(Op::parse) parse) {
    return {name,
            aliases,
            "Joins the parts' gradients.",
            traits::kInherit.Backward(),
            parse,
            BackwardSignature,
            BackwardShapes,
            SameTypes,
            Backward,
            Backward};
  }
};

}  // namespace

constexpr Op kSliceChannelOp = Split<SliceChannelParam>::ForwardOp(
    "SliceChannel", "split", "Cuts an array of any type into equal parts along an axis.",
    ParseEven);
constexpr Op kSliceChannelBackwardOp =
    Split<SliceChannelParam>::BackwardOp("_backward_SliceChannel", "", ParseEven);

constexpr Op kSplitOp = Split<SplitParam>::ForwardOp(
    "_split_v2", "_npi_split",
    "Cuts an array of any type into consecutive parts along an axis, by exactly one of indices, "
    "sections and sizes. Parts may be empty.",
    ParseUneven);
constexpr Op kSplitBackwardOp =
    Split<SplitParam>::BackwardOp("_backward__split_v2", "_split_v2_backward", ParseUneven);

OpList SplitOperators() {
  return {&kSliceChannelOp, &kSliceChannelBackwardOp, &kSplitOp, &kSplitBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLSliceChannelForward, kSliceChannelOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSliceChannelBackward, kSliceChannelBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSplitForward, kSplitOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSplitBackward, kSplitBackwardOp)

}  // namespace dnnl_ops
