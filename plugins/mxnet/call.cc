#include "call.h"

#include <utility>

#include "fingerprint.h"

namespace dnnl_ops::plugin {

struct HostCall::Passes : Cached {
  Passes(const Graph& graph, const std::string& wanted, bool is_train)
      : output_count(graph.output_names().size()) {
    std::vector<std::string> names;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] != '1') continue;
      inputs.push_back(i);
      names.push_back(graph.inputs()[i].name);
    }
    GradientGraphs graphs;
    try {
      graphs = graph.Differentiate(graph.output_names(), names);
    } catch (const std::runtime_error& error) {
      graphs = graph.Differentiate({}, {});
      refusal = error.what();
    }
    forward.emplace(graphs.forward, is_train, this);
    backward.emplace(graphs.backward, is_train, this);
    saved = std::move(graphs.saved);
  }

  const size_t output_count;
  // Those that get gradients.
  std::vector<size_t> inputs;
  std::optional<MeteredGraph> forward;
  std::optional<MeteredGraph> backward;
  std::vector<size_t> saved;
  // Why there is no backward pass. That is an error only once it is asked for.
  std::string refusal;
};

HostCall::HostCall(const Attributes& attributes, const HostShapes& input_shapes)
    : wanted_(AttributeOf(attributes, kWantedAttribute)) {
  ignore_warn = true;
  input_shapes_.reserve(input_shapes.size());
  for (const auto& sizes : input_shapes) input_shapes_.push_back(ShapeFromHost(sizes));
  wanted_.resize(input_shapes.size(), '1');
  if (const std::string number = AttributeOf(attributes, kSwitchAttribute); !number.empty())
    switch_ = std::stoul(number);
}

bool HostCall::AwaitsBackward() const {
  return mode_.expects_backward && wanted_.find('1') != std::string::npos;
}

ext::MXReturnValue HostCall::Forward(Tensors* inputs, Tensors* outputs,
                                     const ext::OpResource& resource) {
  FollowHostThreads();
  if (switch_) mode_ = Mode::OfSwitch(*switch_);
  passes_ = nullptr;
  saved_.clear();
  const Arrays arrays = WrapEach(*inputs, input_shapes_);
  std::optional<uint64_t> seed;
  if (DrawsRandomNumbers()) seed = SeedFromHost(resource);
  if (RunAlone(arrays, *outputs, seed)) return ext::MX_SUCCESS;
  const Arrays targets = WrapOutputs(*outputs);
  const Arrays results = RunSaving(arrays, targets, seed);
  for (size_t i = targets.size(); i < results.size(); ++i) CopyToHost(results[i], outputs->at(i));
  return ext::MX_SUCCESS;
}

Arrays HostCall::RunSaving(const Arrays& inputs, const Arrays& targets,
                           std::optional<uint64_t> seed) {
  std::string wanted = wanted_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!IsFloating(inputs[i].dtype())) wanted[i] = '0';
  }
  const uint64_t variant = Combine(Fingerprint({{wanted.data(), wanted.size()}}), is_train());
  auto passes =
      std::static_pointer_cast<Passes>(FindOrMake({Identify(), Role::kTraining, variant}, [&] {
        return std::make_shared<Passes>(Describe(), wanted, is_train());
      }));
  Arrays results = passes->forward->Run(inputs, targets, seed);
  saved_.assign(results.begin() + static_cast<ptrdiff_t>(passes->output_count), results.end());
  results.resize(passes->output_count);
  saved_output_shapes_.clear();
  for (const NDArray& result : results) saved_output_shapes_.push_back(result.shape());
  passes_ = std::move(passes);
  return results;
}

ext::MXReturnValue HostCall::Backward(Tensors* arguments, Tensors* gradients,
                                      const ext::OpResource& /*resource*/) {
  FollowHostThreads();
  const size_t output_count = (arguments->size() - gradients->size()) / 2;
  Arrays arrays = WrapEach(*arguments, input_shapes_, output_count);
  if (IsCast()) {
    const NDArray gradient = Wrap(arguments->at(0), input_shapes_[0]);
    if (wanted_[0] == '1') CopyToHost(gradient.AsType(arrays[0].dtype()), gradients->at(0));
    return ext::MX_SUCCESS;
  }
  // An executor's forward pass outside of training gives no notice of a backward pass.
  if (passes_ == nullptr) RunSaving(arrays, {}, 0);
  Require(passes_->refusal.empty(), passes_->refusal);
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (wanted_[i] == '1' && !IsFloating(arrays[i].dtype())) FillWithZeros(gradients->at(i));
  }
  for (const Arrays& more :
       {WrapEach(*arguments, saved_output_shapes_, output_count + arrays.size()), saved_})
    arrays.insert(arrays.end(), more.begin(), more.end());

  Arrays inputs = WrapEach(*arguments, saved_output_shapes_);
  for (const size_t position : passes_->saved) inputs.push_back(arrays[position]);
  Arrays targets;
  for (const size_t input : passes_->inputs)
    targets.push_back(Wrap(gradients->at(input), input_shapes_[input]));
  passes_->backward->Run(inputs, targets);
  return ext::MX_SUCCESS;
}

}  // namespace dnnl_ops::plugin
