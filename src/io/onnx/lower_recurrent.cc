// Recurrent layers.
#include <algorithm>
#include <map>

#include "dnnl_ops/registry.h"
#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

struct GateFunction {
  std::string_view name;
  int kind;
  // The defaults, which are empty for a number that it does not take.
  std::optional<double> alpha = std::nullopt;
  std::optional<double> beta = std::nullopt;
};
constexpr GateFunction kGateFunctions[] = {{"Affine", rnn_enum::kAffine, 1, 0},
                                           {"Elu", rnn_enum::kElu, 1},
                                           {"HardSigmoid", rnn_enum::kHardSigmoid, 0.2, 0.5},
                                           {"LeakyRelu", rnn_enum::kLeakyRelu, 0.01},
                                           {"Relu", rnn_enum::kRelu},
                                           {"ScaledTanh", rnn_enum::kScaledTanh, 1, 1},
                                           {"Sigmoid", rnn_enum::kSigmoid},
                                           {"Softplus", rnn_enum::kSoftPlus},
                                           {"Softsign", rnn_enum::kSoftSign},
                                           {"Tanh", rnn_enum::kTanh},
                                           {"ThresholdedRelu", rnn_enum::kThresholdedRelu, 1}};

// Each function that takes an alpha or a beta uses up the next of the node's.
void ListActivations(const Lowering& l, const std::vector<std::string>& names, RNNParam* param) {
  size_t alphas = 0;
  size_t betas = 0;
  const auto next = [&](const char* list, std::optional<double> usual, size_t* used) -> double {
    if (!usual || !l.Has(list) || *used == l.Get(list).floats.size()) return usual.value_or(0);
    return l.Get(list).floats[(*used)++];
  };
  for (const std::string& name : names) {
    const GateFunction* function =
        std::find_if(std::begin(kGateFunctions), std::end(kGateFunctions),
                     [&](const GateFunction& each) { return each.name == name; });
    Require(function != std::end(kGateFunctions), "the activation '", name,
            "' is not one of ONNX's");
    param->activations.push_back(function->kind);
    param->activation_alpha.push_back(next("activation_alpha", function->alpha, &alphas));
    param->activation_beta.push_back(next("activation_beta", function->beta, &betas));
  }
}

// The usual activations are not listed, since they have faster cells.
void SetCell(const Lowering& l, RNNParam* param) {
  using Names = std::vector<std::string>;
  Names given = l.Has("activations") ? l.Get("activations").texts : Names();
  // The default of RNN has two, whatever the direction.
  if (l.node.op == "RNN" && given.size() == 2 && !param->bidirectional) given.pop_back();
  const auto repeats = [&](const Names& cycle) {
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] != cycle[i % cycle.size()]) return false;
    }
    return true;
  };
  bool is_usual = false;
  if (l.node.op == "LSTM") {
    param->mode = rnn_enum::kLstm;
    is_usual = repeats({"Sigmoid", "Tanh", "Tanh"});
  } else if (l.node.op == "GRU") {
    param->mode = rnn_enum::kGru;
    is_usual = repeats({"Sigmoid", "Tanh"});
  } else {
    param->mode = repeats({"Tanh"}) ? rnn_enum::kRnnTanh : rnn_enum::kRnnRelu;
    is_usual = repeats({"Tanh"}) || repeats({"Relu"});
  }
  if (!is_usual) ListActivations(l, given, param);
  if (l.Has("clip")) param->gate_clip = l.Float("clip", 0);
  param->input_forget = l.Flag("input_forget");
}

Values Recurrent(const Lowering& l) {
  Require(l.Input(0)->rank() == 3 && l.Input(2)->rank() == 3, "its X ", l.Input(0)->shape,
          " and R ", l.Input(2)->shape, " must have three axes");
  const std::string direction = l.Text("direction", "forward");
  const bool batch_first = l.Int("layout", 0) != 0;
  const TShape recurrent = l.Input(2)->shape.Pin();
  const SizeList states{recurrent[0], l.Input(0)->shape[batch_first ? 0 : 1], recurrent[2]};
  RNNParam param;
  param.state_size = l.SmallInt("hidden_size", recurrent[2]);
  param.num_layers = 1;
  param.separate_parameters = param.state_outputs = true;
  param.bidirectional = direction == "bidirectional";
  param.reverse = direction == "reverse";
  SetCell(l, &param);
  param.batch_first = batch_first;
  param.no_bias = l.Optional(3) == nullptr;
  param.use_sequence_length = l.Optional(4) != nullptr;
  if (param.mode == rnn_enum::kLstm) {
    param.gate_order = rnn_enum::kIOFC;
    param.use_peepholes = l.Optional(7) != nullptr;
  }
  if (param.mode == rnn_enum::kGru) {
    param.gate_order = rnn_enum::kZRH;
    param.linear_before_reset = l.Flag("linear_before_reset");
  }

  const auto swap_batch = [&](Value* state) {
    return batch_first ? l.program.Transpose(state, {1, 0, 2}) : state;
  };
  const auto state = [&](size_t input) {
    return l.Optional(input) != nullptr
               ? swap_batch(l.Input(input))
               : l.program.BroadcastTo(l.Scalar(0, l.Input(0)->dtype), states);
  };
  std::map<std::string, Value*> named = {{"data", l.Input(0)},
                                         {"input_weight", l.Input(1)},
                                         {"state_weight", l.Input(2)},
                                         {"sequence_length", l.Optional(4)},
                                         {"state", state(5)},
                                         {"state_cell", state(6)},
                                         {"peephole_weight", l.Optional(7)}};
  if (l.Optional(3) != nullptr) {
    const Values halves = l.AddAll("SliceChannel", {l.Input(3)}, SliceChannelParam{2, 1});
    named.insert({{"input_bias", halves[0]}, {"state_bias", halves[1]}});
  }
  const NodeAttrs attrs = graph::TypedAttrs(&FindOperator("RNN"), param);
  Values arguments;
  for (const std::string& name : ListInputs(attrs)) arguments.push_back(named[name]);
  Values outputs = l.program.Add(attrs, arguments);
  outputs[0] = l.program.Reshape(
      outputs[0], {outputs[0]->shape[0], outputs[0]->shape[1], states[0], states[2]});
  if (!batch_first) outputs[0] = l.program.Transpose(outputs[0], {0, 2, 1, 3});
  for (size_t i = 1; i < outputs.size(); ++i) {
    // A sequence of no steps ends in zeros, as in ONNX Runtime. Ours would keep its initial state.
    if (l.Optional(4) != nullptr && l.Optional(4 + i) != nullptr) {
      outputs[i] = l.Add("_npi_where", {l.program.Reshape(l.Input(4), {states[1], 1}), outputs[i],
                                        l.Scalar(0, outputs[i]->dtype)});
    }
    outputs[i] = swap_batch(outputs[i]);
  }
  return outputs;
}

}  // namespace

#define DNNL_OPS_RECURRENT_ATTRIBUTES                                                              \
  "activation_alpha activation_beta activations=Affine|Elu|HardSigmoid|LeakyRelu|Relu|ScaledTanh|" \
  "Sigmoid|Softplus|Softsign|Tanh|ThresholdedRelu clip direction=forward|reverse|bidirectional "   \
  "hidden_size layout output_sequence"

LoweringRules RecurrentRules() {
  return {{"GRU", 6, DNNL_OPS_RECURRENT_ATTRIBUTES " linear_before_reset", Recurrent},
          {"LSTM", 8, DNNL_OPS_RECURRENT_ATTRIBUTES " input_forget", Recurrent},
          {"RNN", 6, DNNL_OPS_RECURRENT_ATTRIBUTES, Recurrent}};
}

}  // namespace dnnl_ops::io::onnx
