// oneDNN's stages for each family of operators. They copy `blank` to start one.
#pragma once

#include "onednn/workspace.h"

namespace dnnl_ops::bench::onednn {

Contender Convolution(const Problem& problem, const StageBuilder& blank);
Contender InvertedResidual(const Problem& problem, const StageBuilder& blank);
Contender FullyConnected(const Problem& problem, const StageBuilder& blank);
Contender QuantizedConvolution(const Problem& problem, const StageBuilder& blank);
Contender QuantizedFullyConnected(const Problem& problem, const StageBuilder& blank);
Contender BatchDot(const Problem& problem, const StageBuilder& blank);
Contender MatMul(const Problem& problem, const StageBuilder& blank);
Contender Attention(const Problem& problem, const StageBuilder& blank);
Contender GatedMLP(const Problem& problem, const StageBuilder& blank);
Contender Pointwise(const Problem& problem, const StageBuilder& blank);
Contender Binary(const Problem& problem, const StageBuilder& blank);
Contender Where(const Problem& problem, const StageBuilder& blank);
Contender Softmax(const Problem& problem, const StageBuilder& blank);
Contender LayerNorm(const Problem& problem, const StageBuilder& blank);
Contender Pooling(const Problem& problem, const StageBuilder& blank);
Contender Resize(const Problem& problem, const StageBuilder& blank);
Contender Lrn(const Problem& problem, const StageBuilder& blank);
Contender BatchNorm(const Problem& problem, const StageBuilder& blank);
Contender GroupNorm(const Problem& problem, const StageBuilder& blank);
Contender Reduction(const Problem& problem, const StageBuilder& blank);
Contender Rnn(const Problem& problem, const StageBuilder& blank);
Contender Transpose(const Problem& problem, const StageBuilder& blank);
Contender Concat(const Problem& problem, const StageBuilder& blank);
Contender Slice(const Problem& problem, const StageBuilder& blank);
Contender Split(const Problem& problem, const StageBuilder& blank);
Contender Pad(const Problem& problem, const StageBuilder& blank);
Contender ChannelShuffle(const Problem& problem, const StageBuilder& blank);
Contender Sum(const Problem& problem, const StageBuilder& blank);

}  // namespace dnnl_ops::bench::onednn
