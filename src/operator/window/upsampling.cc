// MXNet's UpSampling: a nearest Resize by whole factors, of several inputs to one size.
#include <utility>

#include "operator/prelude.h"
#include "operator/window/resize.h"
#include "primitive/elements.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

using namespace up_enum;

std::any Parse(Fields& fields) {
  UpSamplingParam param;
  fields.Required("scale", param.scale, "The factor for the first input's height and width.");
  fields.Required("sample_type", param.sample_type,
                  "Must be nearest. MXNet's bilinear is a Deconvolution with learnt weights.",
                  {{"nearest", kNearest}, {"bilinear", kBilinear}});
  fields.Optional("num_args", param.num_args, "The number of inputs.");
  fields.Optional("multi_input_mode", param.multi_input_mode,
                  "Whether several results are joined along the channels, or added.",
                  {{"concat", kConcat}, {"sum", kSum}});
  fields.Optional("num_filter", param.num_filter, "Has no effect.");
  fields.Fill(param);
  return param;
}

int PartCount(const NodeAttrs& attrs) {
  const auto& param = ParamOf<UpSamplingParam>(attrs);
  Require(param.scale >= 1, "scale must be at least 1, not ", param.scale);
  Require(
      param.sample_type == kNearest,
      "sample_type must be nearest; for bilinear use Deconvolution with num_group = num_filter, "
      "kernel = 2 * scale - scale % 2, stride = scale and pad = scale / 2");
  Require(param.multi_input_mode == kConcat || param.multi_input_mode == kSum,
          "multi_input_mode is none of its choices");
  return CheckedArgumentCount(param.num_args);
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  return {{"arg#", PartCount(attrs)}, {"output", 1}};
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  const int parts = PartCount(attrs);
  return {{"out_grad arg#", 1 + parts, 1}, {"arg#_grad", parts}};
}

bool Joins(const Node& node) { return node.param<UpSamplingParam>().multi_input_mode == kConcat; }

// `part_shape(i)` is the shape of the forward's input i.
template <typename PartShape>
TShape WholeShape(const Node& node, const PartShape& part_shape) {
  const auto& param = node.param<UpSamplingParam>();
  TShape whole = part_shape(0);
  for (int i = 0; i < param.num_args; ++i) {
    const TShape& part = part_shape(i);
    Require(part.ndim() == 4 && part[2] > 0 && part[3] > 0, "input ", part,
            " must have rank 4, and a height and a width of at least 1");
    if (i == 0) {
      for (const int axis : {2, 3}) {
        whole[axis] = CheckedOutputSize(static_cast<double>(part[axis]) * param.scale, part);
      }
      continue;
    }
    Require(part[0] == whole[0] && (Joins(node) || part[1] == whole[1]), "input ", part,
            " must have the batch size of ", part_shape(0), ", and for a sum its channels too");
    Require(whole[2] % part[2] == 0 && whole[3] % part[3] == 0, "the height and width of input ",
            part, " must divide the output's, ", whole[2], " and ", whole[3]);
    Require(!Joins(node) || !__builtin_add_overflow(whole[1], part[1], &whole[1]),
            "the joined channels overflow 64 bits");
  }
  return whole;
}

void ForwardShapes(Node& node) {
  node.OutputShapeIs(0, WholeShape(node, [&](int i) -> const TShape& { return node.Shape(i); }));
}

void BackwardShapes(Node& node) {
  const auto part_shape = [&](int i) -> const TShape& { return ForwardInputShape(node, i); };
  node.InputShapeIs(0, WholeShape(node, part_shape));
  for (int i = 0; i < node.output_count(); ++i) node.OutputShapeIs(i, part_shape(i));
}

void ForwardTypes(Node& node) {
  SameTypes(node);
  node.input_count() == 1 || Joins(node) ? FloatOrByteType(node) : node.FloatType(0);
}

Spatial Describe(const TShape& part, const TShape& whole) {
  ResizeParam resize;
  resize.sizes = {whole[2], whole[3]};
  resize.coordinates = resize_enum::kAsymmetric;
  resize.rounding = resize_enum::kFloor;
  return DescribeResize(resize, part);
}

// One input's share of the output, and a dense copy of that share.
struct Share {
  Share(Call& call, const TShape& part, const TShape& whole, dim_t first_channel)
      : spatial(Describe(part, whole)),
        form(spatial.Bind(call, 0)),
        dense(form.For(spatial.OutputShape())),
        strided(Layout::Strided(dense.shape(), form.For(whole).strides())),
        offset_bytes(first_channel * form.For(whole).strides()[1] * ElementBytes(call.dtype())),
        copy(call.scratch().TakeBytes(dense.Size() * ElementBytes(call.dtype()))) {}

  Spatial spatial;
  Form form;
  Layout dense;
  Layout strided;
  int64_t offset_bytes;
  void* copy;
};

// These also stand in for empty inputs, since an input may have no channels when others have.
void Forward(Call& call) {
  const TShape whole = *call.FindOutputShape(0);
  if (call.input_count() == 1) return ResizeForward(call, Describe(call.Shape(0), whole));
  if (!Joins(call)) call.Widen();
  void* y = call.Write(0, Spatial(call.Shape(0)).Bind(call, 0));
  dim_t channel = 0;
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.Size(i) == 0) continue;
    const Share share(call, call.Shape(i), whole, channel);
    RunResize(share.spatial.problem, call.Read(i, share.form), share.copy);
    RunReorder(call.dtype(), share.copy, share.dense, Advance(y, share.offset_bytes), share.strided,
               !Joins(call) && i > 0);
    if (Joins(call)) channel += call.Shape(i)[1];
  }
}

void Backward(Call& call) {
  const TShape& whole = call.Shape(0);
  dim_t next_channel = 0;
  for (int i = 0; i < call.output_count(); ++i) {
    const TShape part = ForwardInputShape(call, i);
    const dim_t channel = Joins(call) ? std::exchange(next_channel, next_channel + part[1]) : 0;
    if (!call.Wants(i)) continue;
    Spatial spatial = Describe(part, whole);
    const Form form = spatial.Bind(call, 0);
    const void* dy = call.Read(0, form);
    if (part[1] != whole[1]) {
      const Share share(call, part, whole, channel);
      RunReorder(call.dtype(), Advance(dy, share.offset_bytes), share.strided, share.copy,
                 share.dense);
      dy = share.copy;
    }
    RunWindowsTransposed(spatial.problem, dy, call.Write(i, form));
  }
}

}  // namespace

constexpr Op kUpSamplingOp = {
    "UpSampling",
    "",
    "Repeats each pixel of the first input scale times along height and width, and those of other "
    "inputs as often as brings them to the same size. Takes float8, int8 and uint8 too, unless it "
    "adds.",
    traits::kInherit,
    Parse,
    ForwardSignature,
    ForwardShapes,
    ForwardTypes,
    Forward,
    Forward};

constexpr Op kUpSamplingBackwardOp = {
    "_backward_UpSampling",
    "",
    "The gradients of UpSampling. The forward's inputs give only their shapes, and may be left out "
    "if all outputs are given.",
    traits::kInherit.Backward(),
    Parse,
    BackwardSignature,
    BackwardShapes,
    SameFloatTypes,
    Backward,
    Backward};

}  // namespace dnnl_ops
