// slice_like and Crop: slices whose sizes may come from the shape of a second input.
#include "dnnl_ops/ops/rearrangement.h"
#include "operator/indexing/window.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

// Each of these two gives the window of the node's input `data`, which the second input follows.
struct SliceLike {
  static std::any Parse(Fields& fields) {
    SliceLikeParam param;
    fields.Optional("axes", param.axes,
                    "The axes to slice. () means all. A negative one counts from the end of the "
                    "data's axes, in shape_like too.");
    fields.Fill(param);
    return param;
  }

  static Signature ForwardSignature(const NodeAttrs& /*attrs*/) {
    return {{"data shape_like", 2}, {"output", 1}};
  }
  static Signature BackwardSignature(const NodeAttrs& /*attrs*/) {
    return {{"out_grad data shape_like", 3}, {"data_grad shape_like_grad", 2}};
  }

  static SliceWindow WindowOf(const Node& node, int data) {
    const TShape& axes = node.param<SliceLikeParam>().axes;
    const TShape& shape = node.Shape(data);
    const TShape& like = node.Shape(data + 1);
    Require(axes.ndim() > 0 || like.ndim() == shape.ndim(), "without axes, shape_like ", like,
            " must have the rank of data ", shape);
    SliceWindow window(shape);
    for (int i = 0; i < (axes.ndim() > 0 ? axes.ndim() : shape.ndim()); ++i) {
      const dim_t given = axes.ndim() > 0 ? axes[i] : i;
      const dim_t axis = given < 0 ? given + shape.ndim() : given;
      Require(axis >= 0 && axis < shape.ndim() && axis < like.ndim(), "axis ", given,
              " is out of range for data ", shape, " or shape_like ", like);
      Require(like[axis] <= shape[axis], "shape_like ", like, " is larger than data ", shape,
              " on axis ", axis);
      window.shape[axis] = like[axis];
    }
    return window;
  }
};

struct Crop {
  static std::any Parse(Fields& fields) {
    CropParam param;
    fields.Required("num_args", param.num_args,
                    "1 takes the size from h_w, and 2 from the last two axes of crop_like.");
    fields.Optional("offset", param.offset, "The first row and column.");
    fields.Optional("h_w", param.h_w, "The height and the width.");
    fields.Optional("center_crop", param.center_crop,
                    "Takes the middle, rounded towards the start, instead of using offset.");
    fields.Fill(param);
    return param;
  }

  static Signature ForwardSignature(const NodeAttrs& attrs) {
    const auto& param = ParamOf<CropParam>(attrs);
    Require(param.num_args == 1 || param.num_args == 2, "num_args must be 1 or 2, not ",
            param.num_args);
    Require(param.offset.ndim() == 2 && param.h_w.ndim() == 2, "offset ", param.offset, " and h_w ",
            param.h_w, " must have two entries each");
    return {{"data crop_like", param.num_args}, {"output", 1}};
  }
  static Signature BackwardSignature(const NodeAttrs& attrs) {
    const int count = ForwardSignature(attrs).inputs.count;
    return {{"out_grad data crop_like", count + 1}, {"data_grad crop_like_grad", count}};
  }

  static SliceWindow WindowOf(const Node& node, int data) {
    const auto& param = node.param<CropParam>();
    for (int input = data; input < node.input_count(); ++input) {
      Require(node.Shape(input).ndim() == 4, node.InputName(input), " has shape ",
              node.Shape(input), ", but must have rank 4");
    }
    const TShape& shape = node.Shape(data);
    SliceWindow window(shape);
    for (const int axis : {2, 3}) {
      const dim_t size = param.num_args == 2 ? node.Shape(data + 1)[axis] : param.h_w[axis - 2];
      Require(size >= 1 && size <= shape[axis], "axis ", axis, " of data ", shape,
              " cannot be cropped to size ", size);
      const dim_t room = shape[axis] - size;
      const dim_t first = param.center_crop ? room / 2 : param.offset[axis - 2];
      Require(first >= 0 && first <= room, "offset ", param.offset, " puts a crop of size ", size,
              " outside axis ", axis, " of data ", shape);
      window.first[axis] = first;
      window.shape[axis] = size;
    }
    return window;
  }
};

void ForwardTypes(Node& node) {
  if (node.input_count() > 1 && node.FindType(1) == kUnknownType) node.InputTypeIs(1, node.Type(0));
  node.OutputTypeIs(0, node.Type(0));
}

void BackwardTypes(Node& node) {
  node.InputTypeIs(1, node.Type(0));
  for (int i = 0; i < node.output_count(); ++i) node.OutputTypeIs(i, node.Type(i + 1));
}

template <typename Kind>
void BackwardShapes(Node& node) {
  node.InputShapeIs(0, Kind::WindowOf(node, 1).shape);
  for (int i = 0; i < node.output_count(); ++i) node.OutputShapeIs(i, node.Shape(i + 1));
}

template <typename Kind>
void Forward(Call& call) {
  CopyFromWindow(call, Kind::WindowOf(call, 0));
}

template <typename Kind>
void Backward(Call& call) {
  if (call.Wants(0) && call.Size(0) > 0) {
    CopyToWindow(call, Kind::WindowOf(call, 1));
  } else {
    call.Broadcast(0, nullptr, 0);
  }
  call.Broadcast(1, nullptr, 0);
}

// The second input may be empty where the result is not.
template <typename Kind>
constexpr Op ForwardOp(const char* name, const char* description) {
  return {name,
          "",
          description,
          traits::kInherit,
          Kind::Parse,
          Kind::ForwardSignature,
          [](Node& node) { node.OutputShapeIs(0, Kind::WindowOf(node, 0).shape); },
          ForwardTypes,
          Forward<Kind>,
          Forward<Kind>};
}

template <typename Kind>
constexpr Op BackwardOp(const char* name) {
  return {name,
          "",
          "Puts the gradient in its place among zeros. That of the second input is zero.",
          traits::kInherit.Backward(),
          Kind::Parse,
          Kind::BackwardSignature,
          BackwardShapes<Kind>,
          BackwardTypes,
          Backward<Kind>,
          Backward<Kind>};
}

}  // namespace

constexpr Op kSliceLikeOp = ForwardOp<SliceLike>(
    "slice_like", "The start of some axes, with the sizes that they have in shape_like. Any type.");
constexpr Op kSliceLikeBackwardOp = BackwardOp<SliceLike>("_backward_slice_like");

constexpr Op kCropOp =
    ForwardOp<Crop>("Crop", "A rectangle of each image in data of shape (N, C, H, W). Any type.");
constexpr Op kCropBackwardOp = BackwardOp<Crop>("_backward_Crop");

OpList CropOperators() {
  return {&kSliceLikeOp, &kSliceLikeBackwardOp, &kCropOp, &kCropBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLSliceLikeForward, kSliceLikeOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSliceLikeBackward, kSliceLikeBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLCropForward, kCropOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLCropBackward, kCropBackwardOp)

}  // namespace dnnl_ops
