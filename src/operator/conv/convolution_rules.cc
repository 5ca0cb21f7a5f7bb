#include "operator/conv/convolution_rules.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/integer.h"
#include "operator/affine.h"
#include "operator/attributes.h"

namespace dnnl_ops {
namespace {

using namespace affine;

constexpr int kMaxRank = 5;
// With these limits no sum of sizes below can overflow.
constexpr dim_t kMaxEntry = std::numeric_limits<int32_t>::max();
constexpr dim_t kMaxExtent = dim_t{1} << 60;

dim_t EntryOr(const TShape& tuple, int axis, dim_t if_empty) {
  return tuple.ndim() > 0 ? tuple[axis] : if_empty;
}

void CheckTuple(const char* name, const TShape& tuple, const TShape& kernel, dim_t least) {
  Require(tuple.ndim() <= 0 || tuple.ndim() == kernel.ndim(), name, " ", tuple,
          " must be empty or as long as kernel ", kernel);
  for (const dim_t entry : tuple) {
    Require(entry >= least && entry <= kMaxEntry, "the entries of ", name, " ", tuple, " must be ",
            least, " to ", kMaxEntry);
  }
}

bool IsZero(const TShape& tuple) {
  return std::all_of(tuple.begin(), tuple.end(), [](dim_t entry) { return entry == 0; });
}

bool HasTarget(const DeconvolutionParam& param) { return !IsZero(param.target_shape); }

int SpatialRank(int layout) {
  if (layout == kNCW || layout == kNWC) return 1;
  if (layout == kNCHW || layout == kNHWC) return 2;
  return layout == kNCDHW || layout == kNDHWC ? 3 : 0;
}

template <typename Param>
const Param& Checked(const Param& param) {
  const TShape& kernel = param.kernel;
  Require(kernel.ndim() >= 1 && kernel.ndim() <= 3, "kernel ", kernel, " must have 1 to 3 entries");
  CheckTuple("kernel", kernel, kernel, 1);
  CheckTuple("stride", param.stride, kernel, 1);
  CheckTuple("dilate", param.dilate, kernel, 1);
  CheckTuple("pad", param.pad, kernel, 0);
  CheckTuple("pad_end", param.pad_end, kernel, 0);
  Require(param.auto_pad >= kNoAutoPad && param.auto_pad <= kSameLower, "auto_pad ", param.auto_pad,
          " is not an AutoPad");
  Require(param.auto_pad == kNoAutoPad || (IsZero(param.pad) && IsZero(param.pad_end)),
          "auto_pad leaves no room for pad ", param.pad, " or pad_end ", param.pad_end);
  Require(param.num_filter >= 1, "num_filter must be at least 1, not ", param.num_filter);
  Require(param.num_group >= 1, "num_group must be at least 1, not ", param.num_group);
  Require(param.num_filter % param.num_group == 0, "num_filter=", param.num_filter,
          " cannot be split evenly into num_group=", param.num_group, " groups");
  Require(!param.layout || SpatialRank(*param.layout) == kernel.ndim(),
          "layout must have as many spatial axes as kernel ", kernel);
  if constexpr (ConvolutionRules<Param>::kTransposed) {
    CheckTuple("adj", param.adj, kernel, 0);
    CheckTuple("target_shape", param.target_shape, kernel, 0);
    for (int axis = 0; axis < param.adj.ndim() && !HasTarget(param); ++axis) {
      Require(param.adj[axis] <
                  std::max(EntryOr(param.stride, axis, 1), EntryOr(param.dilate, axis, 1)),
              "adj ", param.adj, " must be less than stride ", param.stride, " or dilate ",
              param.dilate);
    }
  }
  return param;
}

template <typename Param>
dim_t DilatedKernel(const Param& param, int axis) {
  return EntryOr(param.dilate, axis, 1) * (param.kernel[axis] - 1) + 1;
}

// A deconvolution's output size before padding is taken off.
dim_t FullSize(const DeconvolutionParam& param, int axis, dim_t size) {
  dim_t spread = 0;
  const bool overflow = __builtin_mul_overflow(EntryOr(param.stride, axis, 1), size - 1, &spread);
  Require(!overflow && spread <= kMaxExtent, "stride ", param.stride,
          " makes the output too large");
  return spread + DilatedKernel(param, axis);
}

template <typename Param>
dim_t ListedPadding(const Param& param, int axis) {
  const dim_t low = EntryOr(param.pad, axis, 0);
  return low + EntryOr(param.pad_end, axis, low);
}

// The padding at the low end, given the sizes of the primitives' source and destination.
template <typename Param>
dim_t LowPadding(const Param& param, int axis, dim_t src, dim_t dst) {
  dim_t total = EntryOr(param.stride, axis, 1) * (dst - 1) + DilatedKernel(param, axis) - src;
  bool derived = param.auto_pad != kNoAutoPad;
  if constexpr (ConvolutionRules<Param>::kTransposed) {
    if (derived) total += EntryOr(param.adj, axis, 0);
    derived |= HasTarget(param);
  }
  if (!derived) return EntryOr(param.pad, axis, 0);
  return (std::max<dim_t>(total, 0) + (param.auto_pad == kSameUpper ? 0 : 1)) / 2;
}

dim_t OutputSize(const ConvolutionParam& param, int axis, dim_t size, const TShape& data) {
  Require(size <= kMaxExtent, "data ", data, " is too large");
  const dim_t stride = EntryOr(param.stride, axis, 1);
  if (param.auto_pad != kNoAutoPad) return CeilDiv(size, stride);
  const dim_t room = size + ListedPadding(param, axis) - DilatedKernel(param, axis);
  Require(room >= 0, "kernel ", param.kernel, " with dilate ", param.dilate,
          " does not fit in data ", data, " with pad ", param.pad);
  return room / stride + 1;
}

dim_t OutputSize(const DeconvolutionParam& param, int axis, dim_t size, const TShape& data) {
  const dim_t full = FullSize(param, axis, size);
  const dim_t stride = EntryOr(param.stride, axis, 1);
  if (HasTarget(param)) {
    const dim_t target = param.target_shape[axis];
    const dim_t most = full + (param.auto_pad != kNoAutoPad ? stride - 1 : 0);
    Require(target >= 1 && target <= most, "entry ", axis, " of target_shape ", param.target_shape,
            " must be 1 to ", most, ", which is what data ", data, " gives without padding");
    return target;
  }
  if (param.auto_pad != kNoAutoPad) return size * stride;
  const dim_t output = full - ListedPadding(param, axis) + EntryOr(param.adj, axis, 0);
  Require(output >= (size > 0 ? 1 : 0), "pad ", param.pad, " leaves no output of data ", data,
          " and kernel ", param.kernel);
  return output;
}

// Settles the weight and the bias, which follow the data among the inputs, and writes the output's
// sizes.
template <typename Param>
Sizes OutputShape(const Param& param, Node& node, int data, dim_t (&output)[kMaxRank]) {
  using Rules = ConvolutionRules<Param>;
  const TShape& shape = node.Shape(data);
  const int rank = param.kernel.ndim() + 2;
  Require(shape.ndim() == rank, "data ", shape, " must have rank ", rank, " to suit kernel ",
          param.kernel);
  const int channel_axis = Rules::ChannelAxis(param);
  const dim_t channels = shape[channel_axis];
  Require(channels % param.num_group == 0, "data ", shape, " has ", channels,
          " channels, which cannot be split evenly into num_group=", param.num_group, " groups");

  dim_t weight[kMaxRank];
  weight[0] = Rules::kTransposed ? channels : param.num_filter;
  weight[channel_axis] = (Rules::kTransposed ? param.num_filter : channels) / param.num_group;
  output[0] = shape[0];
  output[channel_axis] = param.num_filter;
  for (int axis = 0; axis < param.kernel.ndim(); ++axis) {
    const int at = axis + (channel_axis == 1 ? 2 : 1);
    weight[at] = param.kernel[axis];
    output[at] = OutputSize(param, axis, shape[at], shape);
  }
  node.InputShapeIs(data + 1, {weight, rank});
  if (!param.no_bias) node.InputShapeIs(data + 2, {param.num_filter});
  return {output, rank};
}

}  // namespace

template <typename Param>
void ConvolutionRules<Param>::Declare(Fields& fields, Param& param) {
  fields.Required("kernel", param.kernel, "The window's size along each of 1 to 3 spatial axes.");
  fields.Optional("stride", param.stride, "The window's step. Empty means ones.");
  fields.Optional("dilate", param.dilate, "The distance between taps. Empty means ones.");
  fields.Optional("pad", param.pad, "The padding at both ends. Empty means zeros.");
  fields.Optional("pad_end", param.pad_end,
                  "The padding at the high end, where it differs from pad.");
  fields.Optional("auto_pad", param.auto_pad,
                  kTransposed ? "Pads so that the output is stride times the input, or "
                                "target_shape, with an odd cell at the high or the low end."
                              : "Pads so that the output is the input over the stride, rounded up, "
                                "with an odd cell at the high or the low end.",
                  {{"none", kNoAutoPad}, {"same_upper", kSameUpper}, {"same_lower", kSameLower}});
  if constexpr (kTransposed) {
    fields.Optional("adj", param.adj,
                    "Extra output at the high end, less than the stride or the dilation.");
    fields.Optional("target_shape", param.target_shape,
                    "The output's spatial sizes, in place of pad and adj.");
  }
  fields.Required("num_filter", param.num_filter, "The number of output channels.");
  fields.Optional("num_group", param.num_group, "The number of independent groups of channels.");
  fields.Optional("no_bias", param.no_bias, "Leaves out the bias.");
  fields.Optional("layout", param.layout,
                  "The order of the logical axes of data, weight and output. NWC, NHWC and NDHWC "
                  "move axis 1 of each to the end.",
                  {{"NCW", kNCW},
                   {"NCHW", kNCHW},
                   {"NCDHW", kNCDHW},
                   {"NWC", kNWC},
                   {"NHWC", kNHWC},
                   {"NDHWC", kNDHWC}});
}

// As in MXNet, readers of the struct find these spelt out.
template <typename Param>
void ConvolutionRules<Param>::SpellOutTuples(Param& param) {
  const auto spell_out = [&](TShape& tuple, dim_t entry) {
    if (tuple.ndim() == 0) tuple = TShape(param.kernel.ndim(), entry);
  };
  spell_out(param.stride, 1);
  spell_out(param.dilate, 1);
  spell_out(param.pad, 0);
  if constexpr (kTransposed) spell_out(param.adj, 0);
}

template <typename Param>
Signature ConvolutionRules<Param>::ForwardSignature(const NodeAttrs& attrs) {
  return affine::ForwardSignature(Checked(ParamOf<Param>(attrs)).no_bias);
}

template <typename Param>
Signature ConvolutionRules<Param>::BackwardSignature(const NodeAttrs& attrs) {
  return affine::BackwardSignature(Checked(ParamOf<Param>(attrs)).no_bias, true);
}

template <typename Param>
void ConvolutionRules<Param>::Check(const Param& param) {
  Checked(param);
}

template <typename Param>
void ConvolutionRules<Param>::ForwardShapes(Node& node) {
  ForwardShapesOf(node.param<Param>(), node);
}

template <typename Param>
void ConvolutionRules<Param>::ForwardShapesOf(const Param& param, Node& node, int sum) {
  dim_t sizes[kMaxRank];
  const Sizes output = OutputShape(param, node, kData, sizes);
  if (sum != kNoSum) node.InputShapeIs(sum, output);
  node.OutputShapeIs(0, output);
}

template <typename Param>
void ConvolutionRules<Param>::BackwardShapes(Node& node) {
  dim_t sizes[kMaxRank];
  node.InputShapeIs(kOutGrad, OutputShape(node.param<Param>(), node, kSavedData, sizes));
  for (int i = 0; i < node.output_count(); ++i) node.OutputShapeIs(i, node.Shape(kSavedData + i));
}

template <typename Param>
ConvShape ConvolutionRules<Param>::Geometry(const Param& param, const TShape& data,
                                            const TShape& output) {
  const TShape& src = kTransposed ? output : data;
  const TShape& dst = kTransposed ? data : output;
  const int channel_axis = ChannelAxis(param);
  ConvShape shape;
  shape.batch = data[0];
  shape.groups = param.num_group;
  shape.src_channels = src[channel_axis];
  shape.dst_channels = dst[channel_axis];
  const int rank = param.kernel.ndim();
  for (int axis = 0; axis < rank; ++axis) {
    const int at = axis + (channel_axis == 1 ? 2 : 1);
    shape.axes[3 - rank + axis] = {src[at],
                                   dst[at],
                                   param.kernel[axis],
                                   EntryOr(param.stride, axis, 1),
                                   EntryOr(param.dilate, axis, 1),
                                   LowPadding(param, axis, src[at], dst[at])};
  }
  return shape;
}

dim_t ConvolutionOutputSize(const ConvolutionParam& param, int axis, const TShape& data) {
  return OutputSize(param, axis, data[axis + 2], data);
}

template struct ConvolutionRules<ConvolutionParam>;
template struct ConvolutionRules<DeconvolutionParam>;

}  // namespace dnnl_ops
