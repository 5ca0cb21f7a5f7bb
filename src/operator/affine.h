// What FullyConnected, Convolution and Deconvolution share: their arguments and their bias.
#pragma once

#include "operator/call.h"

namespace dnnl_ops::affine {

enum ForwardInput { kData, kWeight, kBias };
// In place of the index of a fused operator's sum.
constexpr int kNoSum = -1;
enum BackwardInput { kOutGrad, kSavedData, kSavedWeight, kSavedBias };
enum BackwardOutput { kDataGrad, kWeightGrad, kBiasGrad };

Signature ForwardSignature(bool no_bias);
Signature BackwardSignature(bool no_bias, bool takes_bias);

// All arrays have one floating type, but a bias and its gradient may be float32 beside 16 bits.
void ForwardTypes(Node& node);
void BackwardTypes(Node& node);
// ForwardTypes where further inputs may follow. Returns the type.
int SettleForwardTypes(Node& node, bool has_bias);

// In the type that sums are taken in, or null if there is none.
inline const void* ReadBias(Call& call) {
  return call.input_count() > kBias ? call.ReadAs(kBias, Form::Plain(), ComputeType(call.dtype()))
                                    : nullptr;
}

// Sums out_grad, read in `form`, over all but the channel axis, if the gradient is wanted.
void WriteBiasGradient(Call& call, Form form, int channel_axis);

// With an empty input there are no products, and only the bias is left.
void ForwardOnEmpty(Call& call, int channel_axis);
void BackwardOnEmpty(Call& call, int channel_axis);

}  // namespace dnnl_ops::affine
