// dnnl_ops, through Invoke, which is the same call as an operator's DNNL* function.
#include <algorithm>
#include <map>
#include <memory>
#include <stdexcept>

#include "contender.h"

namespace dnnl_ops::bench {
namespace {

using Arrays = std::vector<NDArray>;
using LayoutOf = Layout (*)(const TShape&);

// A sequence of calls with their arguments ready.
class Calls {
 public:
  explicit Calls(const Problem& problem) {
    context_.is_train = context_.need_grad = problem.pass != Pass::kForward || problem.layer.trains;
    context_.math_mode = problem.layer.math;
  }

  // An output that is NDArray() is not asked for.
  void Add(const NodeAttrs& attrs, const Arrays& inputs, const Arrays& outputs) {
    std::vector<OpReqType> req;
    for (const NDArray& output : outputs) {
      req.push_back(output.is_none() ? kNullOp : kWriteTo);
      if (!output.is_none()) results_.push_back(output);
    }
    steps_.emplace_back([=, context = context_] { Invoke(attrs, context, inputs, req, outputs); });
  }
  // The output is the last input's memory, as a graph and oneDNN have it. Each call adds to it
  // again, so the result is that of a call from the first values.
  void AddOverLastInput(const NodeAttrs& attrs, Arrays inputs) {
    const NDArray result = Zeros(inputs.back().layout(), inputs.back().dtype());
    Invoke(attrs, context_, inputs, {kWriteTo}, {result});
    results_.push_back(result);
    const NDArray sum = Zeros(result.layout(), result.dtype());
    Invoke(MakeAttrs("_copy", {}), {}, {inputs.back()}, {kWriteTo}, {sum});
    inputs.back() = sum;
    const Arrays outputs{sum};
    const std::vector<OpReqType> req{kWriteInplace};
    steps_.emplace_back([=, context = context_] { Invoke(attrs, context, inputs, req, outputs); });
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
  OpContext context_;
  std::vector<std::function<void()>> steps_;
  Arrays results_;
};

NDArray In(const NDArray& array, LayoutOf layout) { return array.Reorder(layout(array.shape())); }
NDArray Output(const Problem& problem, size_t index, LayoutOf layout) {
  return Zeros(layout(problem.output_shapes[index]), problem.output_types[index]);
}
Arrays GradientsOf(const Arrays& inputs) {
  Arrays gradients;
  for (const NDArray& input : inputs) gradients.push_back(Zeros(input.layout(), input.dtype()));
  return gradients;
}
NodeAttrs BackwardAttrs(const Case& layer) {
  return MakeAttrs("_backward_" + layer.op, layer.attrs.dict);
}

bool HasSum(const Problem& problem) { return ListInputs(problem.layer.attrs).back() == "sum"; }

// A fused layer's sum comes from a layer like it.
void ArrangeSum(const Problem& problem, LayoutOf layout, Arrays& inputs) {
  if (HasSum(problem)) inputs.back() = In(inputs.back(), layout);
}

void AddConvolution(const Problem& problem, LayoutOf x_layout, Calls& calls) {
  const Pass pass = problem.pass;
  Arrays inputs = problem.inputs;
  inputs[0] = In(inputs[0], x_layout);
  ArrangeSum(problem, Layout::ChannelsLast, inputs);
  if (pass == Pass::kForward && HasSum(problem))
    return calls.AddOverLastInput(problem.layer.attrs, inputs);
  if (pass == Pass::kForward || Includes(pass, Pass::kTrainForward)) {
    calls.Add(problem.layer.attrs, inputs, {Output(problem, 0, Layout::ChannelsLast)});
    if (pass != Pass::kBackward) return;
  }
  Arrays gradients = GradientsOf(inputs);
  if (!Includes(pass, Pass::kDataGradient)) gradients[0] = NDArray();
  if (!Includes(pass, Pass::kWeightGradient)) {
    std::fill(gradients.begin() + 1, gradients.end(), NDArray());
  }
  inputs.insert(inputs.begin(), In(problem.output_gradient, Layout::ChannelsLast));
  calls.Add(BackwardAttrs(problem.layer), inputs, gradients);
}

void AddForward(const Problem& problem, const Arrays& inputs, LayoutOf layout, Calls& calls) {
  Arrays outputs;
  for (size_t i = 0; i < problem.output_shapes.size(); ++i)
    outputs.push_back(Output(problem, i, layout));
  if (problem.layer.op == "transpose") {
    // Wrapped memory keeps its layout, so the elements really have to move.
    const auto access = std::make_shared<WriteAccess>(outputs[0].Write());
    outputs[0] = NDArray::Wrap(access->raw(), access->layout(), outputs[0].dtype(), access);
  }
  calls.Add(problem.layer.attrs, inputs, outputs);
  calls.CompareOnlyFirstResult();
}

// The backward operator's inputs are found by their names. Only the first output has a gradient
// other than zero.
void AddBackward(const Problem& problem, const Arrays& inputs, LayoutOf layout, Calls& calls) {
  const Case& layer = problem.layer;
  std::map<std::string, NDArray> named{{"out_grad", In(problem.output_gradient, layout)}};
  size_t index = 0;
  for (const std::string& name : ListInputs(layer.attrs)) named[name] = inputs[index++];
  index = 0;
  for (const std::string& name : ListOutputs(layer.attrs)) {
    named[name] = In(problem.outputs[index], layout);
    named.emplace(name + "_grad", Output(problem, index++, layout));
  }
  const NodeAttrs attrs = BackwardAttrs(layer);
  Arrays arguments;
  for (const std::string& name : ListInputs(attrs)) {
    if (named.count(name) == 0) throw std::logic_error("the forward pass has no array " + name);
    arguments.push_back(named[name]);
  }
  Arrays gradients = GradientsOf(inputs);
  gradients.resize(std::min<size_t>(gradients.size(), TraitsOf(layer).gradients));
  gradients.resize(ListOutputs(attrs).size());
  calls.Add(attrs, arguments, gradients);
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
  ArrangeSum(problem, layout, inputs);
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
