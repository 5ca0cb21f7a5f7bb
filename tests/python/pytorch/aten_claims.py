"""The entries of PyTorch's OpInfo database that run on our kernels."""

FUNCTIONS = """
    __getitem__ _batch_norm_with_update _native_batch_norm_legit _softmax_backward_data abs add
    addcdiv addcmul addmm addmm.decomposed addmv alias_copy all amax amin any argmax argmin baddbmm
    bfloat16 bitwise_and bitwise_not bitwise_or bitwise_xor bmm bool byte cat ceil clamp clamp_max
    clamp_min clone constant_pad_nd contiguous cos cumsum div.no_rounding_mode dot double eq
    erf exp expand expand_copy expm1 fill flatten flip float floor fmod full_like gather ge gt half
    index_put index_select int isinf isnan le lerp linalg.vector_norm log log10 log1p log2
    log_softmax log_softmax.with_dtype logical_and logical_not logical_or logical_xor logsumexp long
    lt masked_fill matmul max.binary max.reduction_no_dim max.reduction_with_dim
    max_pool2d_with_indices_backward maximum mean min.binary min.reduction_no_dim
    min.reduction_with_dim minimum mm mul mv narrow native_batch_norm native_dropout_backward
    native_layer_norm ne neg new_full new_ones new_zeros ones_like permute permute_copy pow prod
    reciprocal remainder repeat reshape roll round rsqrt rsub scatter scatter_add select sigmoid
    sign sin slice softmax softmax.with_dtype split split_with_sizes_copy sqrt square squeeze
    squeeze_copy stack std sub sum t t_copy tanh topk torch.ops.aten._safe_softmax.default transpose
    transpose_copy trunc unbind unbind_copy unsqueeze unsqueeze_copy var view view_copy where zero_
    zeros_like
"""
LAYERS = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d avg_pool1d avg_pool2d avg_pool3d batch_norm celu
    channel_shuffle conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    cross_entropy elu embedding gelu group_norm hardsigmoid hardswish hardtanh instance_norm
    interpolate.area interpolate.bilinear interpolate.linear interpolate.nearest
    interpolate.nearest-exact interpolate.trilinear layer_norm leaky_relu linear local_response_norm
    logsigmoid max_pool1d max_pool2d max_pool3d mish mse_loss nll_loss normalize one_hot
    pad.circular pad.constant pad.reflect pad.replicate pad.replicate_negative prelu relu relu6
    rms_norm scaled_dot_product_attention selu silu softmin softplus softsign threshold
    upsample_bilinear upsample_nearest
"""
CLAIMED = [*FUNCTIONS.split(), *(f"nn.functional.{name}" for name in LAYERS.split())]
