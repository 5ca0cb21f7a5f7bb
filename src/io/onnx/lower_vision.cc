// Operators that sample, fold or crop images.
#include <algorithm>
#include <numeric>

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// For operators that take only floating types here, and any in ONNX.
Value* AsFloats(const Lowering& l, Value* x) {
  return IsFloat(x->dtype) ? x : l.program.Cast(x, kFloat64);
}

// Moves the last axis to the second place, or back.
Value* MoveChannels(const Lowering& l, Value* x, bool to_second) {
  TShape axes(x->rank(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, to_second ? axes.end() - 1 : axes.begin() + 2, axes.end());
  return l.program.Transpose(x, axes);
}

// Our grid has its coordinates in the channels, so ONNX's is that in channels-last order.
Values GridSample(const Lowering& l) {
  Value* x = AsFloats(l, l.Input(0));
  Require(l.Input(1)->rank() >= 3, "its grid ", l.Input(1)->shape,
          " must have at least three axes");
  Value* grid = l.program.Cast(MoveChannels(l, l.Input(1), true), ComputeType(x->dtype));
  std::string mode = l.Text("mode", "linear");
  if (mode.rfind("bi", 0) == 0) mode.erase(0, 2);
  Value* y = l.AddFromText("BilinearSampler", {x, grid},
                           {{"mode", mode},
                            {"padding_mode", l.Text("padding_mode", "zeros")},
                            {"align_corners", l.Flag("align_corners") ? "1" : "0"}});
  return {l.program.Cast(y, l.Input(0)->dtype)};
}

// Each coordinate is a sum of one term for each axis, so only the last sum is as large as the grid.
Values AffineGrid(const Lowering& l) {
  Value* theta = l.Widened(l.Input(0));
  const SizeList size = l.SizesFrom("size", 1).value_or(SizeList());
  const int axes = size.ndim() - 2;
  Require((axes == 2 || axes == 3) && theta->shape == SizeList{size[0], axes, axes + 1},
          "its theta ", theta->shape, " and size ", size,
          " must be (N, 2, 3) and (N, C, H, W), or (N, 3, 4) and (N, C, D, H, W)");
  const auto column = [&](int index) {
    SizeList shape{size[0], axes};
    shape.resize(size.size(), 1);
    return l.program.Reshape(l.Add("slice_axis", {theta}, SliceAxisParam{2, index, index + 1}),
                             shape);
  };
  const auto number = [&](const Size& value) { return l.program.ArrayOfSizes({}, {value}); };
  Value* grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Size count = size[2 + axis];
    Require(count >= 0, "its size ", size, " must not be negative");
    Value* doubled = l.Scaled(l.program.Cast(l.Positions(0, count), theta->dtype), 2);
    Value* places =
        l.Add("broadcast_div", {l.Add("broadcast_sub", {doubled, number(count - 1)}),
                                number(l.Flag("align_corners") ? Max(count - 1, 1) : count)});
    SizeList shape(axes - axis, 1);
    shape[0] = count;
    Value* term =
        l.Add("broadcast_mul", {column(axes - 1 - axis), l.program.Reshape(places, shape)});
    grid = l.Add("broadcast_add", {grid, term});
  }
  return {l.program.Cast(MoveChannels(l, grid, false), l.Input(0)->dtype)};
}

Values RoiAlign(const Lowering& l) {
  Value* x = l.Input(0);
  Require(x->rank() == 4 && l.Input(2)->rank() == 1, "its X ", x->shape, " and batch_indices ",
          l.Input(2)->shape, " must have the ranks 4 and 1");
  Value* corners = l.Widened(l.Input(1));
  // The lookup refuses a negative index, for which our operator would give zeros.
  Value* numbers = l.program.Reshape(l.program.Cast(l.Positions(0, x->shape[0]), corners->dtype),
                                     {x->shape[0], 1});
  Value* images = l.Add("take", {numbers, l.Input(2)}, TakeParam{0, index_enum::kRaise});
  ROIAlignParam param;
  param.pooled_size = {l.Int("output_height", 1), l.Int("output_width", 1)};
  param.spatial_scale = l.Float("spatial_scale", 1);
  param.sample_ratio = l.SmallInt("sampling_ratio", 0);
  param.aligned =
      l.Text("coordinate_transformation_mode", l.opset >= 16 ? "half_pixel" : "") == "half_pixel";
  param.take_max = l.Text("mode", "avg") == "max";
  return {l.Add("_contrib_ROIAlign", {x, l.Concat({images, corners}, 1)}, param)};
}

Values MaxRoiPool(const Lowering& l) {
  return {
      l.Add("ROIPooling", {l.Input(0), l.Input(1)},
            ROIPoolingParam{TupleOf(l.Get("pooled_shape").integers), l.Float("spatial_scale", 1)})};
}

Values DeformConv(const Lowering& l) {
  const ConvolutionParam plain = ConvolutionOf(l, l.Input(1));
  const ModulatedDeformableConvolutionParam param{plain.kernel,
                                                  plain.stride,
                                                  plain.dilate,
                                                  plain.pad,
                                                  plain.pad_end,
                                                  plain.num_filter,
                                                  plain.num_group,
                                                  l.SmallInt("offset_group", 1),
                                                  l.Optional(3) == nullptr};
  Value* offset = l.Input(2);
  Value* mask = l.Optional(4);
  if (mask == nullptr) {
    SizeList shape = offset->shape;
    Require(shape.ndim() >= 2, "its offset ", shape, " must have the rank of its input");
    shape[1] = shape[1] / param.kernel.ndim();
    mask = l.program.BroadcastTo(l.Scalar(1, offset->dtype), shape);
  }
  Values arguments{l.Input(0), offset, mask, l.Input(1)};
  if (!param.no_bias) arguments.push_back(l.Input(3));
  return {l.Add("_contrib_ModulatedDeformableConvolution", arguments, param)};
}

Values Col2Im(const Lowering& l) {
  Col2ImParam param;
  param.kernel = TupleOf(l.program.IntegersOf(l.Input(2)));
  param.stride = TupleOf(l.Ints("strides"));
  param.dilate = TupleOf(l.Ints("dilations"));
  const Integers pads = l.Ints("pads");
  const auto middle = pads.begin() + static_cast<std::ptrdiff_t>(pads.size() / 2);
  param.pad = TShape(pads.begin(), middle);
  param.pad_end = TShape(middle, pads.end());
  Value* image = l.Add("col2im", {AsFloats(l, l.Input(0))}, param,
                       {{"output_size", l.program.SizesOf(l.Input(1))}});
  return {l.program.Cast(image, l.Input(0)->dtype)};
}

// A negative width crops. Division drops the fraction, so an odd cell is always at the high end.
Values CenterCropPad(const Lowering& l) {
  Value* x = l.Input(0);
  const SizeList sizes = l.program.SizesOf(l.Input(1));
  Integers axes(x->rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (l.Has("axes")) axes = l.Ints("axes");
  Require(sizes.size() == axes.size(), "its shape ", sizes, " must have an entry for each of ",
          axes.size(), " axes");
  SizeList widths(size_t{2} * x->rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = CheckedOnnxAxis(axes[i], x->rank());
    const Size growth = sizes[i] - x->shape[axis];
    widths[2 * axis] = growth / 2;
    widths[2 * axis + 1] = growth - growth / 2;
  }
  return {l.AddFromText("Pad", {x}, {{"mode", "constant"}, {"pad_width", "()"}},
                        {{"pad_width", widths}})};
}

}  // namespace

LoweringRules VisionRules() {
  return {
      {"AffineGrid", 2, "align_corners", AffineGrid},
      {"CenterCropPad", 2, "axes", CenterCropPad},
      {"Col2Im", 3, "dilations pads strides", Col2Im},
      {"DeformConv", 5, "dilations group kernel_shape offset_group pads strides", DeformConv},
      {"GridSample", 2,
       "align_corners mode=nearest|linear|bilinear|cubic|bicubic "
       "padding_mode=zeros|border|reflection",
       GridSample},
      {"MaxRoiPool", 2, "pooled_shape spatial_scale", MaxRoiPool},
      {"RoiAlign", 3,
       "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max output_height "
       "output_width sampling_ratio spatial_scale",
       RoiAlign},
  };
}

}  // namespace dnnl_ops::io::onnx
