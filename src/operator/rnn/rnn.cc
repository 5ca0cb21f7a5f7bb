#include <cmath>

#include "operator/prelude.h"
#include "operator/rnn/rules.h"
#include "operator/seed.h"

namespace dnnl_ops {
namespace rnn {
namespace {

// A call's arrays by their roles. Those that it lacks, or that are empty or not wanted, are null.
class Arrays {
 public:
  Arrays(Call& call, Side::Kind inputs, Side::Kind outputs)
      : call_(call),
        param_(call.param<RNNParam>()),
        inputs_(param_, inputs),
        outputs_(param_, outputs) {}

  const void* Read(int role) const {
    const int input = inputs_[role];
    return Has(input) ? call_.Read(input, FormOf(role, call_.Shape(input))) : nullptr;
  }
  void* Write(int role) const {
    const int output = outputs_[role];
    return Wants(output) ? call_.Write(output, FormOf(role, *call_.FindOutputShape(output)))
                         : nullptr;
  }
  // Gives an output the values of an input, or zeros if there is no such input.
  void Copy(int from_role, int to_role) const {
    const int output = outputs_[to_role];
    if (!Wants(output)) return;
    const void* values = Read(from_role);
    if (values == nullptr) return Zero(to_role);
    call_.WriteFrom(output, values, Layout::Plain(*call_.FindOutputShape(output)));
  }
  void Zero(int role) const {
    const int output = outputs_[role];
    if (Wants(output)) call_.Broadcast(output, nullptr, 0);
  }

  // Without its arrays if there are no steps or no sequences.
  Problem ReadProblem() const {
    Problem problem = Outline(param_, call_.Shape(inputs_[kData]));
    problem.desc.dtype = static_cast<int16_t>(call_.dtype());
    problem.desc.stored_dtype = static_cast<int16_t>(call_.Type(inputs_[kData]));
    problem.dropout.active = call_.ctx().is_train && problem.dropout.rate > 0;
    problem.dropout.seed = static_cast<uint64_t>(param_.dropout_seed.value_or(0));
    problem.lengths = ReadLengths(problem);
    if (problem.steps * problem.batch == 0) return problem;
    problem.data = Read(kData);
    const Weights flat = ReadWeights(kParameters);
    for (int part = 0; part < kPartCount; ++part) {
      problem.parameters[part] = problem.desc.flat ? flat : ReadWeights(part);
    }
    problem.state = Read(kState);
    problem.cell = Read(kStateCell);
    return problem;
  }

 private:
  bool Has(int input) const { return input != Side::kAbsent && call_.Size(input) > 0; }
  bool Wants(int output) const { return output != Side::kAbsent && call_.Wants(output); }

  // Sequences are stored step after step, whichever axis that is.
  Form FormOf(int role, const TShape& shape) const {
    const bool sequence = role == kData || role == kOutput || role == kOutGrad;
    if (!sequence || !param_.batch_first) return Form::Plain();
    return Form::Like(*call_.Keep(Layout::Permuted(shape, {1, 0, 2})));
  }

  Weights ReadWeights(int role) const {
    if (role != kParameters && role >= kPeepholeWeight) return {Read(role)};
    return Has(inputs_[role]) ? call_.ReadWeights(inputs_[role], Form::Plain()) : Weights();
  }

  const int64_t* ReadLengths(const Problem& problem) const {
    const int input = inputs_[kSequenceLength];
    if (!Has(input)) return nullptr;
    const auto* given = static_cast<const double*>(call_.ReadAs(input, Form::Plain(), kFloat64));
    auto* lengths = call_.scratch().Take<int64_t>(problem.batch);
    for (int64_t i = 0; i < problem.batch; ++i) {
      const double length = given[i];
      if (!(length >= 0 && length <= static_cast<double>(problem.steps)) ||
          length != std::floor(length)) {
        call_.Refuse(StrCat("sequence_length[", i, "] is ", length,
                            ", but must be a whole number from 0 to ", problem.steps));
      }
      lengths[i] = static_cast<int64_t>(length);
    }
    return lengths;
  }

  Call& call_;
  const RNNParam& param_;
  Side inputs_;
  Side outputs_;
};

void Forward(Call& call) {
  const Arrays arrays(call, Side::kInputs, Side::kOutputs);
  Problem problem = arrays.ReadProblem();
  if (problem.steps * problem.batch == 0) {
    arrays.Copy(kState, kStateOutput);
    arrays.Copy(kStateCell, kCellOutput);
    return;
  }
  if (problem.dropout.active && !call.param<RNNParam>().dropout_seed) {
    problem.dropout.seed = DrawSeed(call.ctx());
  }
  Variation variations[2];
  if (const auto& param = call.param<RNNParam>(); IsVaried(param)) {
    for (int64_t d = 0; d < problem.desc.directions; ++d) variations[d] = VariationOf(param, d);
    problem.variations = variations;
  }
  RunForward(problem, {arrays.Write(kOutput), arrays.Write(kStateOutput), arrays.Write(kCellOutput),
                       arrays.Write(kWorkspace)});
}

void Backward(Call& call) {
  const auto& param = call.param<RNNParam>();
  const Arrays arrays(call, Side::kBackwardInputs, Side::kBackwardOutputs);
  const Problem problem = arrays.ReadProblem();
  if (problem.dropout.active && !param.output_workspace && !param.dropout_seed) {
    call.Refuse(StrCat("with p=", param.p, " in training, it must know what the forward call ",
                       "dropped; give both calls output_workspace=True or the same dropout_seed"));
  }
  arrays.Zero(kSequenceLength);
  if (problem.steps * problem.batch == 0) {
    arrays.Zero(kParameters);
    for (int part = 0; part < kPartCount; ++part) arrays.Zero(part);
    arrays.Copy(kStateOutputGrad, kState);
    arrays.Copy(kCellOutputGrad, kStateCell);
    return;
  }
  Gradients gradients{arrays.Read(kOutGrad),
                      arrays.Read(kStateOutputGrad),
                      arrays.Read(kCellOutputGrad),
                      arrays.Write(kData),
                      {},
                      arrays.Write(kState),
                      arrays.Write(kStateCell)};
  void* flat = arrays.Write(kParameters);
  for (int part = 0; part < kPartCount; ++part) {
    gradients.parameters[part] = problem.desc.flat ? flat : arrays.Write(part);
  }
  RunBackward(problem, arrays.Read(kWorkspace), gradients);
}

bool DrawsMasks(const NodeAttrs& attrs, bool is_train) {
  return is_train && ParamOf<RNNParam>(attrs).p > 0;
}

template <Side::Kind kInputs, Side::Kind kOutputs, void (*kRun)(Call&)>
constexpr Op MakeOp(const char* name, const char* aliases, const char* description) {
  return {
      name,
      aliases,
      description,
      kInputs == Side::kInputs ? traits::kPlain.Drawing(DrawsMasks) : traits::kPlain.Backward(),
      Parse,
      [](const NodeAttrs& attrs) {
        const auto& param = ParamOf<RNNParam>(attrs);
        CheckParam(param);
        Require(
            !IsVaried(param) || (kInputs == Side::kInputs && !param.output_workspace),
            "with activations, gate_clip or input_forget there is no gradient, and no workspace");
        return Signature{Side(param, kInputs).ports(), Side(param, kOutputs).ports()};
      },
      [](Node& node) { ShapeRule(node, kInputs, kOutputs); },
      [](Node& node) { TypeRule(node, kInputs, kOutputs); },
      Widened<kRun>,
      Widened<kRun>};
}

constexpr Op kForwardOp = MakeOp<Side::kInputs, Side::kOutputs, Forward>(
    "RNN", "_npx_rnn",
    "Stacked LSTM, GRU or plain recurrent layers over data of shape (steps, batch, features). "
    "States are (layers * directions, batch, units), and the output has the forward direction's "
    "units first. The parameters are one vector: all weights, then all biases, each by layer and "
    "then direction; docs/rnn.md has the layout and the formulas. All arrays have the data's "
    "floating type, but sequence_length may have any. With 16-bit types, the states pass from step "
    "to step and layer to layer in float32, which is also the workspace's type.");

constexpr Op kBackwardOp = MakeOp<Side::kBackwardInputs, Side::kBackwardOutputs, Backward>(
    "_backward_RNN", "",
    "The gradients of RNN, with zeros for sequence_length. It does not read the forward outputs: "
    "it takes the workspace, or else runs the forward pass again, for which dropout needs "
    "dropout_seed.");

}  // namespace
}  // namespace rnn

OpList RnnOperators() { return {&rnn::kForwardOp, &rnn::kBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLRNNForward, rnn::kForwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLRNNBackward, rnn::kBackwardOp)

}  // namespace dnnl_ops
