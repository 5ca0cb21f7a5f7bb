#include "operator/rnn/rules.h"

#include <cmath>

#include "base/error.h"
#include "kernels/rnn/cells.h"

namespace dnnl_ops::rnn {
namespace {

// Within these, no count of parameters overflows.
constexpr int kMostUnits = 1 << 24;
constexpr int kMostLayers = 1 << 10;
constexpr int64_t kMostFeatures = int64_t{1} << 31;
// Bounds steps * batch * layers * units, of which the workspace is a small multiple.
constexpr double kMostStates = 0x1p54;

void RequireCount(const char* name, int value, int most) {
  Require(value >= 1 && value <= most, name, " must be from 1 to ", most, ", not ", value);
}

void CheckLstmParam(const RNNParam& param) {
  const auto only_lstm = [&](bool used, const char* name) {
    Require(!used || param.mode == rnn_enum::kLstm, name, " needs mode=lstm");
  };
  only_lstm(param.projection_size.has_value(), "projection_size");
  only_lstm(param.use_peepholes, "use_peepholes");
  only_lstm(param.input_forget, "input_forget");
  only_lstm(param.lstm_state_clip_min.has_value(), "lstm_state_clip_min");
  if (param.projection_size) RequireCount("projection_size", *param.projection_size, kMostUnits);
  Require(param.lstm_state_clip_min.has_value() == param.lstm_state_clip_max.has_value(),
          "lstm_state_clip_min and lstm_state_clip_max must be given together");
  if (!param.lstm_state_clip_min) return;
  Require(*param.lstm_state_clip_min <= *param.lstm_state_clip_max, "lstm_state_clip_min ",
          *param.lstm_state_clip_min, " must be at most lstm_state_clip_max ",
          *param.lstm_state_clip_max);
}

size_t PlacesOf(const RNNParam& param) {
  return param.mode == rnn_enum::kLstm ? 3 : param.mode == rnn_enum::kGru ? 2 : 1;
}

void CheckVariation(const RNNParam& param) {
  static_assert(static_cast<int>(Squash::kSoftPlus) == rnn_enum::kSoftPlus);
  const size_t count = param.activations.size();
  const size_t needed = PlacesOf(param) * (param.bidirectional ? 2 : 1);
  Require(count == 0 || count == needed, "these layers take ", needed, " activations, not ", count);
  for (const int kind : param.activations) {
    Require(kind >= 0 && kind <= rnn_enum::kSoftPlus, "activation ", kind, " is unknown");
  }
  for (const auto* list : {&param.activation_alpha, &param.activation_beta}) {
    Require(list->empty() || list->size() == count,
            "activation_alpha and activation_beta must be empty or as long as activations");
  }
  const double clip = param.gate_clip.value_or(0);
  Require(clip >= 0, "gate_clip must be at least 0, not ", clip);
}

Cell CellOf(const RNNParam& param) {
  switch (param.mode) {
    case rnn_enum::kRnnRelu:
      return Cell::kRelu;
    case rnn_enum::kRnnTanh:
      return Cell::kTanh;
    case rnn_enum::kLstm:
      return Cell::kLstm;
    default:
      return param.linear_before_reset ? Cell::kGru : Cell::kResetFirstGru;
  }
}

// The input whose shape an array has, or else the array's own role.
int ModelOf(int role) {
  if (role == kStateOutput || role == kStateOutputGrad) return kState;
  return role == kCellOutput || role == kCellOutputGrad ? kStateCell : role;
}

TShape FullShape(const RNNParam& param, const Problem& problem, const TShape& data, int role) {
  const Desc& desc = problem.desc;
  const dim_t rows = desc.gates() * desc.hidden;
  switch (role) {
    case kInputWeight:
      return {desc.directions, rows, desc.input};
    case kStateWeight:
      return {desc.directions, rows, desc.state()};
    case kProjectionWeight:
      return {desc.directions, desc.projection, desc.hidden};
    case kPeepholeWeight:
      return {desc.directions, kPeepholeGates * desc.hidden};
    case kInputBias:
    case kStateBias:
      return {desc.directions, rows};
    case kData:
      return data;
    case kParameters:
      return {desc.FlatSize()};
    case kState:
      return {param.num_layers * desc.directions, problem.batch, desc.state()};
    case kStateCell:
      return {param.num_layers * desc.directions, problem.batch, desc.hidden};
    case kSequenceLength:
      return {problem.batch};
    case kWorkspace:
      return {WorkspaceSize(problem)};
    default:
      return {data[0], data[1], desc.output()};
  }
}

}  // namespace

std::any Parse(Fields& fields) {
  using namespace rnn_enum;
  RNNParam param;
  fields.Required("state_size", param.state_size, "The number of hidden units.");
  fields.Required("num_layers", param.num_layers, "The number of stacked layers.");
  fields.Required("mode", param.mode, "The cell.",
                  {{"rnn_relu", kRnnRelu}, {"rnn_tanh", kRnnTanh}, {"lstm", kLstm}, {"gru", kGru}});
  fields.Optional("bidirectional", param.bidirectional,
                  "Gives each layer a second direction, from the last step to the first.");
  fields.Optional("p", param.p,
                  "In training, the rate of dropout on the output of each layer but the last.");
  fields.Optional("state_outputs", param.state_outputs, "Also gives the final states.");
  fields.Optional(
      "projection_size", param.projection_size,
      "Multiplies an LSTM's output, and so its state, by a matrix with this many rows.");
  fields.Optional("lstm_state_clip_min", param.lstm_state_clip_min,
                  "The least value of an LSTM's cell state. It needs lstm_state_clip_max.");
  fields.Optional("lstm_state_clip_max", param.lstm_state_clip_max,
                  "The greatest value of an LSTM's cell state.");
  fields.Optional("lstm_state_clip_nan", param.lstm_state_clip_nan,
                  "Clipping turns NaN into the least value.");
  fields.Optional(
      "use_sequence_length", param.use_sequence_length,
      "Takes the length of each sequence. Past it the output is 0 and the states stay.");
  fields.Optional("separate_parameters", param.separate_parameters,
                  "Takes one layer's weights and biases as arrays of their own.");
  fields.Optional("no_bias", param.no_bias, "Leaves out both biases.");
  fields.Optional("reverse", param.reverse,
                  "Runs the only direction from the last step to the first.");
  fields.Optional("batch_first", param.batch_first,
                  "The data and the output are (batch, steps, features). States are not affected.");
  fields.Optional("gate_order", param.gate_order,
                  "Of the gates in the parameters. None is ifco for an LSTM and rzh for a GRU.",
                  {{"ifco", kIFCO}, {"iofc", kIOFC}, {"rzh", kRZH}, {"zrh", kZRH}});
  fields.Optional("linear_before_reset", param.linear_before_reset,
                  "A GRU's reset gate multiplies Wh h + bh. Otherwise it multiplies h.");
  fields.Optional("use_peepholes", param.use_peepholes,
                  "Lets an LSTM's input, forget and output gates see the cell state.");
  fields.Optional("output_workspace", param.output_workspace,
                  "Adds a last output, which spares the backward operator a second forward pass.");
  fields.Optional("dropout_seed", param.dropout_seed,
                  "Fixes which elements are dropped. None draws a seed for each call.");
  fields.Optional(
      "activations", param.activations,
      "For each direction, the functions of the gates, the candidate and the cell state: three for "
      "an LSTM, two for a GRU and one otherwise. Empty means the usual ones.",
      {{"relu", kRelu},
       {"tanh", kTanh},
       {"sigmoid", kSigmoid},
       {"affine", kAffine},
       {"leaky_relu", kLeakyRelu},
       {"thresholded_relu", kThresholdedRelu},
       {"scaled_tanh", kScaledTanh},
       {"hard_sigmoid", kHardSigmoid},
       {"elu", kElu},
       {"softsign", kSoftSign},
       {"softplus", kSoftPlus}});
  fields.Optional("activation_alpha", param.activation_alpha,
                  "One for each of activations, whether it has an alpha or not. Empty means 1.");
  fields.Optional("activation_beta", param.activation_beta, "Likewise. Empty means 0.");
  fields.Optional(
      "gate_clip", param.gate_clip,
      "Bounds the magnitude of the sums that the gates and the candidate are functions of.");
  fields.Optional("input_forget", param.input_forget,
                  "An LSTM's forget gate is 1 less its input gate.");
  fields.Fill(param);
  return param;
}

void CheckParam(const RNNParam& param) {
  using namespace rnn_enum;
  RequireCount("state_size", param.state_size, kMostUnits);
  RequireCount("num_layers", param.num_layers, kMostLayers);
  Require(param.mode >= kRnnRelu && param.mode <= kGru, "mode ", param.mode, " names no cell");
  Require(param.p >= 0 && param.p <= 1, "p must be from 0 to 1, not ", param.p);
  Require(!param.reverse || !param.bidirectional, "reverse and bidirectional exclude each other");
  Require(!param.separate_parameters || param.num_layers == 1,
          "separate_parameters needs num_layers=1, not ", param.num_layers);
  Require(param.linear_before_reset || param.mode == kGru,
          "linear_before_reset=False needs mode=gru");
  const std::optional<int> order = param.gate_order;
  Require(!order || (param.mode == kLstm && (order == kIFCO || order == kIOFC)) ||
              (param.mode == kGru && (order == kRZH || order == kZRH)),
          "gate_order must be ifco or iofc for lstm, rzh or zrh for gru, and None otherwise");
  CheckLstmParam(param);
  CheckVariation(param);
}

bool IsVaried(const RNNParam& param) {
  return !param.activations.empty() || param.gate_clip || param.input_forget;
}

Variation VariationOf(const RNNParam& param, int64_t direction) {
  const Squash on_gates = param.mode == rnn_enum::kRnnRelu   ? Squash::kRelu
                          : param.mode == rnn_enum::kRnnTanh ? Squash::kTanh
                                                             : Squash::kSigmoid;
  Variation variation{{{on_gates, 0, 0}, {Squash::kTanh, 0, 0}, {Squash::kTanh, 0, 0}},
                      param.gate_clip.value_or(HUGE_VAL),
                      param.input_forget};
  for (size_t place = 0; place < PlacesOf(param) && !param.activations.empty(); ++place) {
    const size_t at = direction * PlacesOf(param) + place;
    variation.functions[place] = {static_cast<Squash>(param.activations[at]),
                                  param.activation_alpha.empty() ? 1 : param.activation_alpha[at],
                                  param.activation_beta.empty() ? 0 : param.activation_beta[at]};
  }
  return variation;
}

Problem Outline(const RNNParam& param, const TShape& data) {
  Require(data.ndim() == 3, "data must be ",
          param.batch_first ? "(batch, steps, features)" : "(steps, batch, features)",
          ", but has shape ", data);
  Require(data[2] <= kMostFeatures, "data ", data, " has more than ", kMostFeatures, " features");
  Problem problem{};
  problem.desc = {param.num_layers,
                  param.bidirectional ? 2 : 1,
                  data[2],
                  param.state_size,
                  param.projection_size.value_or(0),
                  kFloat32,
                  kFloat32,
                  CellOf(param),
                  !param.no_bias,
                  param.use_peepholes,
                  !param.separate_parameters};
  problem.steps = data[param.batch_first ? 1 : 0];
  problem.batch = data[param.batch_first ? 0 : 1];
  const double states = (static_cast<double>(problem.steps) + 1) *
                        static_cast<double>(problem.batch) * param.num_layers *
                        static_cast<double>(problem.desc.hidden + problem.desc.projection);
  Require(states <= kMostStates, "data ", data, " is too large for layers of this size");
  problem.reverse = param.reverse;
  int* position = problem.gate_position;
  for (int gate = 0; gate < 4; ++gate) position[gate] = gate;
  if (param.gate_order == rnn_enum::kZRH) std::swap(position[kResetGate], position[kUpdateGate]);
  if (param.gate_order == rnn_enum::kIOFC) {
    position[kOutputGate] = 1;
    position[kForgetGate] = 2;
    position[kCellGate] = 3;
  }
  if (param.lstm_state_clip_min) {
    problem.clip = {*param.lstm_state_clip_min, *param.lstm_state_clip_max,
                    param.lstm_state_clip_nan};
  }
  problem.dropout.rate = param.num_layers > 1 ? param.p : 0;
  return problem;
}

void ShapeRule(Node& node, Side::Kind input_kind, Side::Kind output_kind) {
  const auto& param = node.param<RNNParam>();
  const Side inputs(param, input_kind);
  const Side outputs(param, output_kind);
  const TShape& data = node.Shape(inputs[kData]);
  const Problem problem = Outline(param, data);
  const auto shape_of = [&](int role) {
    const int model = ModelOf(role);
    const TShape full = FullShape(param, problem, data, model);
    // With separate parameters, an axis of one direction may be left out.
    const bool optional_axis = param.separate_parameters && !param.bidirectional &&
                               (model < kPartCount || model == kState || model == kStateCell);
    const TShape* given = optional_axis ? node.FindShape(inputs[model]) : nullptr;
    return given && given->ndim() < full.ndim() ? TShape(full.begin() + 1, full.end()) : full;
  };
  for (int i = 0; i < inputs.count(); ++i) node.InputShapeIs(i, shape_of(inputs.RoleAt(i)));
  for (int i = 0; i < outputs.count(); ++i) node.OutputShapeIs(i, shape_of(outputs.RoleAt(i)));
}

void TypeRule(Node& node, Side::Kind input_kind, Side::Kind output_kind) {
  const auto& param = node.param<RNNParam>();
  const Side inputs(param, input_kind);
  const Side outputs(param, output_kind);
  const int dtype = node.FloatType(inputs[kData]);
  const auto type_of = [&](int role) {
    const int given = role == kSequenceLength ? node.FindType(inputs[role]) : kUnknownType;
    return given != kUnknownType ? given : role == kWorkspace ? ComputeType(dtype) : dtype;
  };
  for (int i = 0; i < inputs.count(); ++i) node.InputTypeIs(i, type_of(inputs.RoleAt(i)));
  for (int i = 0; i < outputs.count(); ++i) node.OutputTypeIs(i, type_of(outputs.RoleAt(i)));
}

}  // namespace dnnl_ops::rnn
