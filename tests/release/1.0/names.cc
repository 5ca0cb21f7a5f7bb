// The operators' functions, structs and enumerations as release 1.0 has them. It only has to build.
#include <dnnl_ops/dnnl_ops.h>

#include <tuple>

namespace release_1_0 {

using namespace dnnl_ops;

using Arrays = std::vector<NDArray>;
void (*with_lists[])(const NodeAttrs&, const OpContext&, const Arrays&,
                     const std::vector<OpReqType>&,
                     const Arrays&) = {DNNLActivationBackward,
                                       DNNLLeakyReluBackward,
                                       DNNLAttentionForward,
                                       DNNLAttentionBackward,
                                       DNNLGatedMLPForward,
                                       DNNLConvolutionForward,
                                       DNNLConvolutionBackward,
                                       DNNLDeconvolutionForward,
                                       DNNLDeconvolutionBackward,
                                       DNNLBinaryForward,
                                       DNNLBinaryBackward,
                                       DNNLWhereForward,
                                       DNNLWhereBackward,
                                       DNNLUnaryBackward,
                                       DNNLFillForward,
                                       DNNLCastBackward,
                                       DNNLBroadcastForward,
                                       DNNLBroadcastBackward,
                                       DNNLDropoutForward,
                                       DNNLDropoutBackward,
                                       DNNLFusedConvolutionForward,
                                       DNNLFusedDeconvolutionForward,
                                       DNNLFusedFCForward,
                                       DNNLSliceForward,
                                       DNNLSliceBackward,
                                       DNNLSliceAxisForward,
                                       DNNLSliceAxisBackward,
                                       DNNLPadForward,
                                       DNNLPadBackward,
                                       DNNLTakeForward,
                                       DNNLTakeBackward,
                                       DNNLGatherElementsForward,
                                       DNNLGatherElementsBackward,
                                       DNNLGatherNDForward,
                                       DNNLGatherNDBackward,
                                       DNNLEmbeddingForward,
                                       DNNLEmbeddingBackward,
                                       DNNLShapeArrayForward,
                                       DNNLGenIndexForward,
                                       DNNLArangeForward,
                                       DNNLArangeLikeForward,
                                       DNNLFusedInvertedResidualForward,
                                       DNNLLRNForward,
                                       DNNLLRNBackward,
                                       DNNLFCForward,
                                       DNNLFCBackward,
                                       DNNLBatchDotForward,
                                       DNNLMatMulForward,
                                       DNNLMatMulBackward,
                                       DNNLDotForward,
                                       DNNLDotBackward,
                                       DNNLSumForward,
                                       DNNLConcatForward,
                                       DNNLConcatBackward,
                                       DNNLStackForward,
                                       DNNLStackBackward,
                                       DNNLSliceChannelForward,
                                       DNNLSliceChannelBackward,
                                       DNNLSplitForward,
                                       DNNLSplitBackward,
                                       DNNLTileForward,
                                       DNNLTileBackward,
                                       DNNLChannelShuffleForward,
                                       DNNLChannelShuffleBackward,
                                       DNNLSwapAxisForward,
                                       DNNLSwapAxisBackward,
                                       DNNLReshapeBackward,
                                       DNNLBatchNormForward,
                                       DNNLBatchNormBackward,
                                       DNNLGroupNormForward,
                                       DNNLGroupNormBackward,
                                       DNNLInstanceNormForward,
                                       DNNLInstanceNormBackward,
                                       DNNLLayerNormForward,
                                       DNNLLayerNormBackward,
                                       DNNLRMSNormForward,
                                       DNNLRMSNormBackward,
                                       DNNLPoolingForward,
                                       DNNLPoolingBackward,
                                       DNNLAdaptivePoolingForward,
                                       DNNLAdaptivePoolingBackward,
                                       DNNLQuantizeForward,
                                       DNNLDequantizeForward,
                                       DNNLRequantizeForward,
                                       DNNLQuantizedConvolutionForward,
                                       DNNLQuantizedFCForward,
                                       DNNLReduceBackward,
                                       DNNLResamplingForward,
                                       DNNLResamplingBackward,
                                       DNNLRNNForward,
                                       DNNLRNNBackward,
                                       DNNLSoftmaxBackward,
                                       DNNLLogSoftmaxBackward,
                                       DNNLSoftmaxOutputForward};
void (*with_one_array[])(const NodeAttrs&, const OpContext&, const NDArray&, const OpReqType&,
                         const NDArray&) = {DNNLActivationForward,
                                            DNNLLeakyReluForward,
                                            DNNLUnaryForward,
                                            DNNLCastForward,
                                            DNNLCopy,
                                            DNNLTransposeForward,
                                            DNNLReshapeForward,
                                            DNNLReduceForward,
                                            DNNLArgMaxForward,
                                            DNNLArgMinForward,
                                            DNNLSoftmaxForward,
                                            DNNLLogSoftmaxForward};

template <typename Enum>
constexpr bool CountsUp(std::initializer_list<Enum> values) {
  int expected = 0;
  for (const Enum value : values) {
    if (value != expected++) return false;
  }
  return true;
}

static_assert(CountsUp<TypeFlag>({kFloat32, kFloat64, kFloat16, kUint8, kInt32, kInt8, kInt64,
                                  kBool}));
static_assert(kBfloat16 == 12 && kFloat8E5M2 == 13 && kFloat8E4M3 == 14);
static_assert(kNCHW == 0 && kNHWC == 1 && kNCW == 8 && kNWC == 9 && kNCDHW == 32 && kNDHWC == 33);
static_assert(CountsUp<OpReqType>({kNullOp, kWriteTo, kWriteInplace, kAddTo}));
static_assert(CountsUp<TransposeType>({kNoTranspose, kTranspose}));
static_assert(CountsUp<AutoPad>({kNoAutoPad, kSameUpper, kSameLower}));
static_assert(CountsUp<QuantizeOutType>({kQuantizeAuto, kQuantizeInt8, kQuantizeUint8}));
static_assert(CountsUp<activation::ActivationOpType>({activation::kReLU, activation::kSigmoid,
                                                      activation::kLogSigmoid, activation::kMish,
                                                      activation::kTanh, activation::kSoftReLU,
                                                      activation::kSoftSign}));
static_assert(CountsUp<leakyrelu::LeakyReLUOpType>({leakyrelu::kLeakyReLU, leakyrelu::kPReLU,
                                                    leakyrelu::kRReLU, leakyrelu::kELU,
                                                    leakyrelu::kSELU, leakyrelu::kGELU,
                                                    leakyrelu::kGELU_TANH}));
static_assert(CountsUp<attention_enum::CausalMask>(
    {attention_enum::kNotCausal, attention_enum::kTopLeft, attention_enum::kBottomRight}));
static_assert(CountsUp<gated_mlp_enum::ActType>({gated_mlp_enum::kSiLU, gated_mlp_enum::kGELU,
                                                 gated_mlp_enum::kGELUTanh,
                                                 gated_mlp_enum::kReLU}));
static_assert(CountsUp<dropout::DropoutOpMode>({dropout::kTraining, dropout::kAlways}));
static_assert(CountsUp<fused_enum::ActivationType>(
    {fused_enum::kNone, fused_enum::kReLU, fused_enum::kClip, fused_enum::kLeaky,
     fused_enum::kSigmoid, fused_enum::kTanh, fused_enum::kGELU, fused_enum::kGELUTanh,
     fused_enum::kSiLU, fused_enum::kHardSwish, fused_enum::kHardSigmoid}));
static_assert(CountsUp<pad_enum::Mode>({pad_enum::kConstant, pad_enum::kEdge, pad_enum::kReflect,
                                        pad_enum::kWrap}));
static_assert(CountsUp<index_enum::Mode>({index_enum::kRaise, index_enum::kWrap, index_enum::kClip,
                                          index_enum::kFromEnd}));
static_assert(CountsUp<lrn_enum::ExtraChannel>({lrn_enum::kBefore, lrn_enum::kAfter}));
static_assert(CountsUp<pool_enum::PoolingOpType>({pool_enum::kMaxPooling, pool_enum::kAvgPooling,
                                                  pool_enum::kSumPooling, pool_enum::kLpPooling}));
static_assert(CountsUp<pool_enum::PoolingOpPadConventionType>(
    {pool_enum::kValid, pool_enum::kFull, pool_enum::kSame, pool_enum::kCeil}));
static_assert(CountsUp<pool_enum::Indices>({pool_enum::kNoIndices, pool_enum::kPlane,
                                            pool_enum::kArray, pool_enum::kArrayColumnMajor,
                                            pool_enum::kWindow}));
static_assert(CountsUp<reduce_enum::ReduceKind>(
    {reduce_enum::kSum, reduce_enum::kMean, reduce_enum::kProd, reduce_enum::kMax,
     reduce_enum::kMin, reduce_enum::kNorm, reduce_enum::kSumOfSquares, reduce_enum::kLogSumExp}));
static_assert(CountsUp<resize_enum::Mode>({resize_enum::kNearest, resize_enum::kLinear}));
static_assert(CountsUp<resize_enum::Coordinates>(
    {resize_enum::kHalfPixel, resize_enum::kHalfPixelOrZero, resize_enum::kHalfPixelSymmetric,
     resize_enum::kAlignCorners, resize_enum::kAsymmetric}));
static_assert(CountsUp<resize_enum::Rounding>({resize_enum::kRoundPreferFloor,
                                               resize_enum::kRoundPreferCeil, resize_enum::kFloor,
                                               resize_enum::kCeil}));
static_assert(CountsUp<up_enum::UpSamplingType>({up_enum::kNearest, up_enum::kBilinear}));
static_assert(CountsUp<up_enum::UpSamplingMultiInputMode>({up_enum::kConcat, up_enum::kSum}));
static_assert(CountsUp<bilinear_resize::Mode>({bilinear_resize::kSize, bilinear_resize::kOddScale,
                                               bilinear_resize::kLike, bilinear_resize::kToEvenDown,
                                               bilinear_resize::kToEvenUp,
                                               bilinear_resize::kToOddDown,
                                               bilinear_resize::kToOddUp}));
static_assert(CountsUp<rnn_enum::RNNModeType>({rnn_enum::kRnnRelu, rnn_enum::kRnnTanh,
                                               rnn_enum::kLstm, rnn_enum::kGru}));
static_assert(CountsUp<rnn_enum::RNNGateOrder>({rnn_enum::kIFCO, rnn_enum::kIOFC, rnn_enum::kRZH,
                                                rnn_enum::kZRH}));
static_assert(CountsUp<softmaxout_enum::SoftmaxOutputNormType>(
    {softmaxout_enum::kNull, softmaxout_enum::kBatch, softmaxout_enum::kValid}));

template <typename Param, typename... Bases>
constexpr bool kExtends = (std::is_base_of_v<Bases, Param> && ...);

template <typename Param, typename Fields>
void Use(Fields fields) {
  Param param;
  fields(param);
}

void UseFields() {
  Use<ActivationParam>([](auto& p) { return std::tie(p.act_type); });
  Use<LeakyReLUParam>(
      [](auto& p) { return std::tie(p.act_type, p.slope, p.lower_bound, p.upper_bound); });
  Use<AttentionParam>([](auto& p) { return std::tie(p.scale, p.causal, p.use_mask, p.softcap); });
  Use<GatedMLPParam>([](auto& p) { return std::tie(p.act_type, p.no_bias); });
  Use<ConvolutionParam>([](auto& p) {
    return std::tie(p.kernel, p.stride, p.dilate, p.pad, p.num_filter, p.num_group, p.no_bias,
                    p.layout, p.pad_end, p.auto_pad);
  });
  Use<DeconvolutionParam>([](auto& p) {
    return std::tie(p.kernel, p.stride, p.dilate, p.pad, p.adj, p.target_shape, p.num_filter,
                    p.num_group, p.no_bias, p.layout, p.pad_end, p.auto_pad);
  });
  Use<BinaryParam>([](auto& p) {
    return std::tie(p.alpha, p.scalar, p.is_int, p.bool_output, p.split_ties, p.truncated,
                    p.zero_divisor_gives_nan);
  });
  Use<WhereParam>([](auto& p) { return std::tie(p.vector_selects_rows); });
  Use<UnaryParam>([](auto& p) {
    return std::tie(p.a_min, p.a_max, p.gradient_at_bounds, p.alpha, p.beta, p.threshold, p.value,
                    p.approximate, p.ties_to_even, p.bool_output);
  });
  Use<FillParam>([](auto& p) { return std::tie(p.shape, p.dtype, p.value); });
  Use<CastParam>([](auto& p) { return std::tie(p.dtype, p.saturate); });
  Use<BroadcastToParam>([](auto& p) { return std::tie(p.shape, p.allow_zero); });
  Use<BroadcastLikeParam>([](auto& p) { return std::tie(p.lhs_axes, p.rhs_axes); });
  Use<DropoutParam>([](auto& p) { return std::tie(p.p, p.mode, p.axes, p.bool_mask); });
  Use<FusionParam>([](auto& p) {
    return std::tie(p.with_sum, p.activation, p.activation_min, p.activation_max,
                    p.activation_slope);
  });
  static_assert(kExtends<FusedConvolutionParam, ConvolutionParam, FusionParam>);
  static_assert(kExtends<FusedDeconvolutionParam, DeconvolutionParam, FusionParam>);
  static_assert(kExtends<FusedFullyConnectedParam, FullyConnectedParam, FusionParam>);
  Use<SliceParam>([](auto& p) { return std::tie(p.begin, p.end, p.step); });
  Use<SliceAxisParam>([](auto& p) { return std::tie(p.axis, p.begin, p.end, p.clamp); });
  Use<PadParam>([](auto& p) { return std::tie(p.mode, p.pad_width, p.constant_value); });
  Use<TakeParam>([](auto& p) { return std::tie(p.axis, p.mode); });
  Use<GatherElementsParam>([](auto& p) { return std::tie(p.axis, p.mode); });
  Use<GatherNDParam>([](auto& p) { return std::tie(p.tuples_last, p.batch_dims); });
  Use<EmbeddingParam>([](auto& p) {
    return std::tie(p.input_dim, p.output_dim, p.dtype, p.sparse_grad, p.mode, p.padding_idx);
  });
  Use<GenIndexParam>([](auto& p) { return std::tie(p.axis, p.dtype); });
  Use<RangeParam>(
      [](auto& p) { return std::tie(p.start, p.stop, p.step, p.repeat, p.infer_range, p.dtype); });
  Use<RangeLikeParam>([](auto& p) { return std::tie(p.start, p.step, p.repeat, p.axis); });
  static_assert(kExtends<FusedInvertedResidualParam, FusionParam>);
  Use<FusedInvertedResidualParam>([](auto& p) {
    return std::tie(p.kernel, p.stride, p.dilate, p.pad, p.pad_end, p.num_expanded, p.num_filter);
  });
  Use<LRNParam>(
      [](auto& p) { return std::tie(p.alpha, p.beta, p.knorm, p.nsize, p.extra_channel); });
  Use<FullyConnectedParam>([](auto& p) { return std::tie(p.num_hidden, p.no_bias, p.flatten); });
  Use<DotParam>([](auto& p) { return std::tie(p.transpose_a, p.transpose_b); });
  Use<ElementWiseSumParam>([](auto& p) { return std::tie(p.num_args); });
  Use<ConcatParam>([](auto& p) { return std::tie(p.num_args, p.dim); });
  Use<StackParam>([](auto& p) { return std::tie(p.axis, p.num_args); });
  Use<SliceChannelParam>([](auto& p) { return std::tie(p.num_outputs, p.axis, p.squeeze_axis); });
  Use<SplitParam>(
      [](auto& p) { return std::tie(p.indices, p.axis, p.squeeze_axis, p.sections, p.sizes); });
  Use<TileParam>([](auto& p) { return std::tie(p.reps); });
  Use<ChannelShuffleParam>([](auto& p) { return std::tie(p.num_group, p.axis); });
  Use<SwapAxisParam>([](auto& p) { return std::tie(p.dim1, p.dim2); });
  Use<TransposeParam>([](auto& p) { return std::tie(p.axes); });
  Use<ReshapeParam>([](auto& p) {
    return std::tie(p.shape, p.reverse, p.target_shape, p.keep_highest, p.allow_zero);
  });
  Use<NumpyXReshapeParam>([](auto& p) { return std::tie(p.newshape, p.reverse); });
  Use<ExpandDimParam>([](auto& p) { return std::tie(p.axis); });
  Use<UnsqueezeParam>([](auto& p) { return std::tie(p.axes); });
  Use<SqueezeParam>([](auto& p) { return std::tie(p.axis, p.allow_scalar, p.strict); });
  Use<BatchNormParam>([](auto& p) {
    return std::tie(p.eps, p.momentum, p.fix_gamma, p.use_global_stats, p.output_mean_var, p.axis,
                    p.cudnn_off, p.min_calib_range, p.max_calib_range, p.update_in_forward,
                    p.unbiased_moving_var, p.no_gamma, p.no_beta, p.no_moving_stats);
  });
  Use<GroupNormParam>([](auto& p) {
    return std::tie(p.num_groups, p.eps, p.output_mean_var, p.save_inverse, p.no_gamma, p.no_beta);
  });
  Use<InstanceNormParam>([](auto& p) { return std::tie(p.eps, p.no_gamma, p.no_beta); });
  Use<LayerNormParam>([](auto& p) {
    return std::tie(p.axis, p.eps, p.output_mean_var, p.trailing_axes, p.save_inverse,
                    p.float32_stats, p.no_gamma, p.no_beta);
  });
  Use<RMSNormParam>([](auto& p) {
    return std::tie(p.axis, p.eps, p.trailing_axes, p.save_inverse, p.float32_stats, p.no_gamma);
  });
  Use<PoolingParam>([](auto& p) {
    return std::tie(p.kernel, p.stride, p.dilate, p.pad, p.pad_end, p.auto_pad, p.pool_type,
                    p.pooling_convention, p.global_pool, p.count_include_pad, p.divisor_override,
                    p.p_value, p.absolute, p.indices, p.layout);
  });
  Use<AdaptivePoolingParam>(
      [](auto& p) { return std::tie(p.output_size, p.pool_type, p.indices); });
  Use<QuantizeLinearParam>([](auto& p) { return std::tie(p.axis, p.out_type, p.use_reciprocal); });
  Use<DequantizeLinearParam>([](auto& p) { return std::tie(p.axis, p.out_type); });
  Use<RequantizeLinearParam>([](auto& p) { return std::tie(p.axis); });
  Use<QuantizeV2Param>(
      [](auto& p) { return std::tie(p.out_type, p.min_calib_range, p.max_calib_range); });
  Use<DequantizeParam>([](auto& p) { return std::tie(p.out_type); });
  static_assert(kExtends<RequantizeParam, QuantizeV2Param>);
  Use<QuantizedOutputParam>([](auto& p) { return std::tie(p.out_type, p.with_relu); });
  static_assert(kExtends<QuantizedConvolutionParam, ConvolutionParam, QuantizedOutputParam>);
  static_assert(kExtends<QuantizedFullyConnectedParam, FullyConnectedParam, QuantizedOutputParam>);
  Use<ReduceParam>([](auto& p) {
    return std::tie(p.kind, p.axis, p.keepdims, p.exclude, p.ord, p.out_dtype, p.allow_scalar);
  });
  Use<ArgReduceParam>([](auto& p) {
    return std::tie(p.axis, p.keepdims, p.out_dtype, p.select_last_index, p.allow_scalar);
  });
  Use<ResizeParam>([](auto& p) {
    return std::tie(p.sizes, p.scales, p.mode, p.coordinates, p.rounding, p.float32_coordinates);
  });
  Use<UpSamplingParam>([](auto& p) {
    return std::tie(p.scale, p.num_filter, p.sample_type, p.num_args, p.multi_input_mode);
  });
  Use<BilinearSampleParam>([](auto& p) {
    return std::tie(p.height, p.width, p.scale_height, p.scale_width, p.mode, p.align_corners);
  });
  Use<RNNParam>([](auto& p) {
    return std::tie(p.state_size, p.num_layers, p.bidirectional, p.mode, p.p, p.state_outputs,
                    p.projection_size, p.lstm_state_clip_min, p.lstm_state_clip_max,
                    p.lstm_state_clip_nan, p.use_sequence_length, p.separate_parameters, p.no_bias,
                    p.reverse, p.batch_first, p.gate_order, p.linear_before_reset, p.use_peepholes,
                    p.output_workspace, p.dropout_seed);
  });
  Use<SoftmaxParam>([](auto& p) {
    return std::tie(p.axis, p.temperature, p.dtype, p.use_length, p.zero_masked_rows);
  });
  Use<SoftmaxOutputParam>([](auto& p) {
    return std::tie(p.grad_scale, p.ignore_label, p.multi_output, p.use_ignore, p.preserve_shape,
                    p.normalization, p.out_grad, p.smooth_alpha);
  });
}

}  // namespace release_1_0
