// One operator, run straight on MXNet's arrays.
#include <algorithm>
#include <map>
#include <utility>

#include "call.h"
#include "fingerprint.h"
#include "operator.h"
#include "registration.h"

namespace dnnl_ops::plugin {
namespace {

class OperatorCall : public HostCall {
 public:
  OperatorCall(const Attributes& attributes, const HostShapes& input_shapes,
               std::vector<int> input_types)
      : HostCall(attributes, input_shapes),
        op_(kHostOperator, attributes),
        output_shapes_(InferShape(op_.attrs(), &input_shapes_)),
        output_types_(InferType(op_.attrs(), &input_types)) {}

 private:
  Graph Describe() const override {
    Graph graph;
    std::vector<Graph::Value> inputs;
    for (const std::string& port : op_.inputs()) inputs.push_back(graph.AddInput(port));
    const std::vector<Graph::Value> outputs = op_.AddTo(graph, "dnnl_" + op_.name(), inputs);
    for (size_t i = 0; i < op_.CountVisibleOutputs(); ++i)
      graph.AddOutput("output" + std::to_string(i), outputs[i]);
    return graph;
  }

  uint64_t Identify() const override {
    std::string text = op_.name();
    for (const auto& [key, value] : std::map(op_.attrs().dict.begin(), op_.attrs().dict.end()))
      text.append(1, '\0').append(key).append(1, '\0').append(value);
    return Combine(Fingerprint({{text.data(), text.size()}}), op_.inputs().size());
  }

  bool DrawsRandomNumbers() const override { return op_.MayDrawRandomNumbers(); }

  bool IsCast() const override { return op_.name() == "Cast"; }

  bool RunAlone(const Arrays& inputs, const Tensors& outputs,
                std::optional<uint64_t> seed) override {
    if (AwaitsBackward() && op_.HasBackwardOperator() && !IsCast()) return false;
    for (size_t i = outputs.size() + hidden_.size(); i < output_shapes_.size(); ++i)
      hidden_.emplace_back(output_shapes_[i], output_types_[i]);
    Arrays results = WrapOutputs(outputs);
    results.insert(results.end(), hidden_.begin(), hidden_.end());
    OpContext context;
    context.is_train = is_train();
    context.seed = seed;
    Invoke(op_.attrs(), context, inputs, std::vector<OpReqType>(results.size(), kWriteTo), results);
    return true;
  }

  Arrays WrapOutputs(const Tensors& outputs) const override {
    Arrays arrays;
    for (size_t i = 0; i < outputs.size(); ++i)
      arrays.push_back(Wrap(outputs[i], output_shapes_[i]));
    return arrays;
  }

  const Operator op_;
  const std::vector<TShape> output_shapes_;
  const std::vector<int> output_types_;
  Arrays hidden_;
};

ext::MXReturnValue CountPorts(const Attributes& attributes, int* inputs, int* outputs) {
  const Operator op(kHostOperator, attributes);
  *inputs = static_cast<int>(op.inputs().size());
  *outputs = static_cast<int>(op.CountVisibleOutputs());
  return ext::MX_SUCCESS;
}

ext::MXReturnValue ListModified(const Attributes& attributes, std::vector<int>* positions) {
  *positions = Operator(kHostOperator, attributes).ModifiedInputs();
  return ext::MX_SUCCESS;
}

ext::MXReturnValue InferTypes(const Attributes& attributes, std::vector<int>* inputs,
                              std::vector<int>* outputs) {
  // MXNet asks again when it knows more.
  if (!inputs->empty() && inputs->front() < 0) return ext::MX_SUCCESS;
  const Operator op(kHostOperator, attributes);
  std::copy_n(InferType(op.attrs(), inputs).begin(), outputs->size(), outputs->begin());
  for (const std::vector<int>* types : {inputs, outputs}) {
    for (const int dtype : *types)
      Require(dtype <= kInt64, "dnnl_", op.name(), " would take or give ", TypeName(dtype),
              ", which MXNet cannot pass to an extension");
  }
  return ext::MX_SUCCESS;
}

ext::MXReturnValue InferShapes(const Attributes& attributes, HostShapes* inputs,
                               HostShapes* outputs) {
  std::vector<TShape> known;
  for (const auto& sizes : *inputs) known.push_back(ShapeFromHost(sizes));
  const std::vector<TShape> results =
      InferShape(Operator(kHostOperator, attributes).attrs(), &known);
  for (size_t i = 0; i < inputs->size(); ++i) (*inputs)[i].assign(known[i].begin(), known[i].end());
  for (size_t i = 0; i < outputs->size(); ++i) {
    for (const dim_t size : results[i])
      Require(size <= INT32_MAX, "the shape ", results[i], " has a size past MXNet's limit");
    (*outputs)[i].assign(results[i].begin(), results[i].end());
  }
  return ext::MX_SUCCESS;
}

}  // namespace

void RegisterOperator() {
  ext::Registry<ext::CustomOp>::get()
      ->add(kHostOperator)
      .setParseAttrs(CountPorts)
      .setMutateInputs(ListModified)
      .setInferType(InferTypes)
      .setInferSType(InferStorage)
      .setInferShape(InferShapes)
      .setCreateOpState(
          [](const Attributes& attributes, const ext::MXContext&, const HostShapes& shapes,
             std::vector<int> types, ext::CustomStatefulOp** state) {
            *state = new OperatorCall(attributes, shapes, std::move(types));
            return ext::MX_SUCCESS;
          },
          "cpu");
}

}  // namespace dnnl_ops::plugin
