// The attributes and shapes of Convolution and Deconvolution. Param is either one's struct.
#pragma once

#include <type_traits>

#include "dnnl_ops/ops/convolution.h"
#include "kernels/conv/shape.h"
#include "operator/affine.h"
#include "operator/attributes.h"

namespace dnnl_ops {

template <typename Param>
struct ConvolutionRules {
  static constexpr bool kTransposed = std::is_same_v<Param, DeconvolutionParam>;

  static std::any Parse(Fields& fields) {
    Param param;
    return ParseInto(fields, param);
  }
  // For a struct that is or extends Param, and whose other fields have been declared.
  template <typename Whole>
  static std::any ParseInto(Fields& fields, Whole& param) {
    Declare(fields, param);
    fields.Fill(param);
    SpellOutTuples(param);
    return param;
  }
  // Under NHWC and its kin, the channels are last in a plain array.
  template <typename Whole>
  static LayoutRule LayoutOf(const NodeAttrs& attrs) {
    return ChannelAxis(ParamOf<Whole>(attrs)) == 1 ? LayoutRule::kChannelsLast : LayoutRule::kPlain;
  }
  template <typename Whole>
  static constexpr Traits TraitsOf() {
    return {LayoutOf<Whole>, Overwrites::kNothing};
  }
  static Signature ForwardSignature(const NodeAttrs& attrs);
  static Signature BackwardSignature(const NodeAttrs& attrs);
  static void ForwardShapes(Node& node);
  static void BackwardShapes(Node& node);
  // For operators whose struct extends Param.
  static void Check(const Param& param);
  // `sum` is an input that has the output's shape.
  static void ForwardShapesOf(const Param& param, Node& node, int sum = affine::kNoSum);

  // The channel axis of data, output and weight: 1, or the last under NWC, NHWC and NDHWC.
  static int ChannelAxis(const Param& param) {
    const int layout = param.layout.value_or(kNCHW);
    return layout == kNWC || layout == kNHWC || layout == kNDHWC ? param.kernel.ndim() + 1 : 1;
  }
  // The problem for the primitives, given shapes that have passed the rules. The source of a
  // deconvolution's is its output.
  static ConvShape Geometry(const Param& param, const TShape& data, const TShape& output);

 private:
  static void Declare(Fields& fields, Param& param);
  static void SpellOutTuples(Param& param);
};

// Along a spatial axis of data whose channels come first.
dim_t ConvolutionOutputSize(const ConvolutionParam& param, int axis, const TShape& data);

extern template struct ConvolutionRules<ConvolutionParam>;
extern template struct ConvolutionRules<DeconvolutionParam>;

}  // namespace dnnl_ops
