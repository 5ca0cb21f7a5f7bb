// dnnl_ops, through its public DNNL* calls.
#include <algorithm>
#include <memory>
#include <stdexcept>

#include "contender.h"

namespace dnnl_ops::bench {
namespace {

using Arrays = std::vector<NDArray>;
using LayoutOf = Layout (*)(const TShape&);
using ListFunction = decltype(&DNNLFCForward);
using SingleFunction = decltype(&DNNLSoftmaxForward);

// A sequence of calls with their arguments ready.
class Calls {
 public:
  explicit Calls(const Problem& problem) : attrs_(problem.layer.attrs) {
    context_.is_train = context_.need_grad = problem.pass != Pass::kForward;
  }

  // An output that is NDArray() is not asked for.
  void Add(ListFunction function, const NodeAttrs& attrs, const Arrays& inputs,
           const Arrays& outputs) {
    std::vector<OpReqType> req;
    for (const NDArray& output : outputs) {
      req.push_back(output.is_none() ? kNullOp : kWriteTo);
      if (!output.is_none()) results_.push_back(output);
    }
    steps_.emplace_back(
        [=, context = context_] { function(attrs, context, inputs, req, outputs); });
  }
  void Add(ListFunction function, const Arrays& inputs, const Arrays& outputs) {
    Add(function, attrs_, inputs, outputs);
  }
  void Add(SingleFunction function, const NDArray& input, const NDArray& output) {
    results_.push_back(output);
    steps_.emplace_back([=, attrs = attrs_, context = context_] {
      function(attrs, context, input, kWriteTo, output);
    });
  }
  void CompareOnlyFirstResult() { results_.resize(1); }

  Candidate Finish(const std::string& note) const {
    Candidate candidate;
    candidate.run = steps_.size() == 1 ? steps_[0] : [steps = steps_] {
      for (const auto& step : steps) step();
    };
    candidate.results = [results = results_] { return results; };
    candidate.kernels = [steps = steps_, note] {
      std::string names;
      for (const auto& step : steps) {
        step();
        if (!names.empty()) names += " |";
        for (const std::string& name : LastKernels()) names += (names.empty() ? "" : " ") + name;
      }
      return names + note;
    };
    return candidate;
  }

 private:
  NodeAttrs attrs_;
  OpContext context_;
  std::vector<std::function<void()>> steps_;
  Arrays results_;
};

NDArray In(const NDArray& array, LayoutOf layout) { return array.Reorder(layout(array.shape())); }
NDArray Output(const TShape& shape, LayoutOf layout = Layout::Plain) {
  return Filled(layout(shape), 0);
}
Arrays GradientsOf(const Arrays& inputs) {
  Arrays gradients;
  for (const NDArray& input : inputs) gradients.push_back(Filled(input.layout(), 0));
  return gradients;
}

void AddConvolution(const Problem& problem, LayoutOf x_layout, Calls& calls) {
  const bool transposed = problem.layer.kind == Kind::kDeconvolution;
  const Pass pass = problem.pass;
  Arrays inputs = problem.inputs;
  inputs[0] = In(inputs[0], x_layout);
  if (pass == Pass::kForward || Includes(pass, Pass::kTrainForward)) {
    calls.Add(transposed ? DNNLDeconvolutionForward : DNNLConvolutionForward, inputs,
              {Output(problem.output_shapes[0], Layout::ChannelsLast)});
    if (pass != Pass::kBackward) return;
  }
  Arrays gradients = GradientsOf(inputs);
  if (!Includes(pass, Pass::kDataGradient)) gradients[0] = NDArray();
  if (!Includes(pass, Pass::kWeightGradient)) {
    std::fill(gradients.begin() + 1, gradients.end(), NDArray());
  }
  inputs.insert(inputs.begin(), In(problem.output_gradient, Layout::ChannelsLast));
  calls.Add(transposed ? DNNLDeconvolutionBackward : DNNLConvolutionBackward, inputs, gradients);
}

void AddBatchDotGradients(const Problem& problem, const Arrays& inputs, const NDArray& dy,
                          Calls& calls) {
  const auto product = [&](const NDArray& left, bool transpose_left, const NDArray& right,
                           bool transpose_right, const NDArray& result) {
    calls.Add(DNNLBatchDotForward,
              MakeAttrs("batch_dot", {{"transpose_a", transpose_left ? "1" : "0"},
                                      {"transpose_b", transpose_right ? "1" : "0"}}),
              {left, right}, {result});
  };
  const auto [transpose_a, transpose_b] = problem.layer.Get<DotParam>();
  const Arrays gradients = GradientsOf(inputs);
  if (transpose_a) {
    product(inputs[1], transpose_b, dy, true, gradients[0]);
  } else {
    product(dy, false, inputs[1], !transpose_b, gradients[0]);
  }
  if (transpose_b) {
    product(dy, true, inputs[0], transpose_a, gradients[1]);
  } else {
    product(inputs[0], !transpose_a, dy, false, gradients[1]);
  }
}

void AddForward(const Problem& problem, const Arrays& inputs, LayoutOf layout, Calls& calls) {
  Arrays outputs;
  for (const TShape& shape : problem.output_shapes) outputs.push_back(Output(shape, layout));
  switch (problem.layer.kind) {
    case Kind::kFullyConnected:
      return calls.Add(DNNLFCForward, inputs, outputs);
    case Kind::kBatchDot:
      return calls.Add(DNNLBatchDotForward, inputs, outputs);
    case Kind::kActivation:
      return calls.Add(DNNLActivationForward, inputs[0], outputs[0]);
    case Kind::kLeakyRelu:
      return calls.Add(DNNLLeakyReluForward, inputs[0], outputs[0]);
    case Kind::kSoftmax:
      return calls.Add(DNNLSoftmaxForward, inputs[0], outputs[0]);
    case Kind::kLogSoftmax:
      return calls.Add(DNNLLogSoftmaxForward, inputs[0], outputs[0]);
    case Kind::kLayerNorm:
      calls.Add(DNNLLayerNormForward, inputs, outputs);
      return calls.CompareOnlyFirstResult();
    case Kind::kTranspose:
      // Wrapped memory keeps its layout, so the elements really have to move.
      return calls.Add(DNNLTransposeForward, inputs[0], [&] {
        const auto access = std::make_shared<WriteAccess>(outputs[0].Write());
        return NDArray::Wrap(access->raw(), access->layout(), kFloat32, access);
      }());
    case Kind::kConcat:
      return calls.Add(DNNLConcatForward, inputs, outputs);
    case Kind::kSum:
      return calls.Add(DNNLSumForward, inputs, outputs);
    default:
      throw std::logic_error("convolutions are set up elsewhere");
  }
}

void AddBackward(const Problem& problem, const Arrays& inputs, LayoutOf layout, Calls& calls) {
  const NDArray dy = In(problem.output_gradient, layout);
  const NDArray& x = inputs[0];
  Arrays outputs;
  for (const NDArray& output : problem.outputs) outputs.push_back(In(output, layout));
  const auto add = [&](ListFunction function, const Arrays& arguments) {
    calls.Add(function, arguments, GradientsOf(inputs));
  };
  switch (problem.layer.kind) {
    case Kind::kFullyConnected:
      return add(DNNLFCBackward, {dy, x, inputs[1]});
    case Kind::kBatchDot:
      return AddBatchDotGradients(problem, inputs, dy, calls);
    case Kind::kActivation:
      if (problem.layer.Get<ActivationParam>().act_type == activation::kReLU) {
        return add(DNNLActivationBackward, {dy, outputs[0]});
      }
      return add(DNNLActivationBackward, {dy, outputs[0], x});
    case Kind::kLeakyRelu:
      return add(DNNLLeakyReluBackward, {dy, x});
    case Kind::kSoftmax:
      return add(DNNLSoftmaxBackward, {dy, outputs[0]});
    case Kind::kLogSoftmax:
      return add(DNNLLogSoftmaxBackward, {dy, outputs[0]});
    case Kind::kLayerNorm:
      return add(DNNLLayerNormBackward, {dy, x, inputs[1], outputs[1], outputs[2]});
    case Kind::kConcat:
      return add(DNNLConcatBackward, {dy});
    default:
      throw std::logic_error("this operator has no backward pass");
  }
}

Candidate MakeCandidate(const Problem& problem, LayoutOf layout, const std::string& note) {
  Calls calls(problem);
  if (problem.layer.IsConvolution()) {
    AddConvolution(problem, layout, calls);
    return calls.Finish(note);
  }
  Arrays inputs = problem.inputs;
  for (size_t index = 0; index < problem.layer.shapes.size(); ++index) {
    inputs[index] = In(inputs[index], layout);
  }
  (problem.pass == Pass::kForward ? AddForward : AddBackward)(problem, inputs, layout, calls);
  return calls.Finish(note);
}

}  // namespace

Contender Ours(const Problem& problem) {
  const TShape& shape = problem.inputs[0].shape();
  Stage stage;
  if (problem.layer.IsConvolution()) {
    stage.push_back(MakeCandidate(problem, Layout::ChannelsLast, ""));
    // A network's first layer is given images as they come.
    if (shape[1] <= 4) stage.push_back(MakeCandidate(problem, Layout::Plain, " (plain input)"));
  } else {
    stage.push_back(MakeCandidate(problem, Layout::Plain, ""));
    if (MayChooseLayout(problem.layer)) {
      stage.push_back(MakeCandidate(problem, Layout::ChannelsLast, " (channels-last)"));
    }
  }
  return {stage};
}

}  // namespace dnnl_ops::bench
