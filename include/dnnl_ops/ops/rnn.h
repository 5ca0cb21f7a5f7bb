// Recurrent layers. docs/rnn.md has the formulas and the layout of the parameters.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace rnn_enum {
enum RNNModeType { kRnnRelu, kRnnTanh, kLstm, kGru };
/// An LSTM's input, forget, cell and output gates; a GRU's reset, update (z) and new (h) gates.
enum RNNGateOrder { kIFCO, kIOFC, kRZH, kZRH };
enum RNNActivation {
  kRelu,
  kTanh,
  kSigmoid,
  kAffine,
  kLeakyRelu,
  kThresholdedRelu,
  kScaledTanh,
  kHardSigmoid,
  kElu,
  kSoftSign,
  kSoftPlus
};
}  // namespace rnn_enum

struct DNNL_OPS_API RNNParam {
  int state_size = 0;
  int num_layers = 0;
  bool bidirectional = false;
  int mode = rnn_enum::kLstm;
  float p = 0;
  bool state_outputs = false;
  std::optional<int> projection_size;
  std::optional<double> lstm_state_clip_min;
  std::optional<double> lstm_state_clip_max;
  bool lstm_state_clip_nan = false;
  bool use_sequence_length = false;

  // MXNet has none of these.
  bool separate_parameters = false;
  bool no_bias = false;
  bool reverse = false;
  bool batch_first = false;
  std::optional<int> gate_order;
  bool linear_before_reset = true;
  bool use_peepholes = false;
  bool output_workspace = false;
  std::optional<dim_t> dropout_seed;

  // ONNX's variations of the cells, which have no gradient.
  std::vector<int> activations = {};
  std::vector<double> activation_alpha = {};
  std::vector<double> activation_beta = {};
  std::optional<double> gate_clip = std::nullopt;
  bool input_forget = false;
};

/// RNN: x, parameters, state, [cell], [lengths] -> y, [final state, [final cell]], [workspace].
DNNL_OPS_API OperatorFunction DNNLRNNForward;
/// x, parameters, state, y, dy, [final state, its gradient], [cell, [final cell, its gradient]],
/// [lengths], [workspace] -> a gradient for each input of the forward function.
DNNL_OPS_API OperatorFunction DNNLRNNBackward;

}  // namespace dnnl_ops
