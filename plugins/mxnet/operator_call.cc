// One operator, run straight on MXNet's arrays.
#include <algorithm>
#include <utility>

#include "operator.h"
#include "registration.h"

namespace dnnl_ops::plugin {
namespace {

class OperatorCall : public HostCall {
 public:
  OperatorCall(const Operator& op, const HostShapes& input_shapes, std::vector<int> input_types)
      : HostCall(input_shapes),
        op_(mode_.expects_backward ? op.BeforeBackward() : op),
        output_shapes_(InferShape(op_.attrs(), &input_shapes_)),
        output_types_(InferType(op_.attrs(), &input_types)) {}

 private:
  OpContext context() const { return {mode_.expects_backward, mode_.is_train}; }

  void RunForward(const Tensors& inputs, const Tensors& outputs,
                  const ext::OpResource& resource) override {
    if (op_.MayDrawRandomNumbers()) SeedFromHost(resource);
    for (size_t i = outputs.size() + hidden_.size(); i < output_shapes_.size(); ++i)
      hidden_.emplace_back(output_shapes_[i], output_types_[i]);
    const std::vector<NDArray> results = WithHidden(outputs, 0);
    Invoke(op_.attrs(), context(), WrapEach(inputs, input_shapes_),
           std::vector<OpReqType>(results.size(), kWriteTo), results);
  }

  void RunBackward(const Tensors& arguments, const Tensors& gradients) override {
    const std::optional<Gradient> gradient = op_.FindGradient();
    if (!gradient) op_.RequireZeroGradient();
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradient || std::count(gradient->results.begin(), gradient->results.end(), i) == 0)
        FillWithZeros(gradients[i]);
    }
    if (!gradient) return;
    std::vector<NDArray> results;
    for (const size_t input : gradient->results)
      results.push_back(Wrap(gradients[input], input_shapes_[input]));
    Invoke(gradient->attrs, context(), Gather(*gradient, arguments),
           std::vector<OpReqType>(results.size(), kWriteTo), results);
  }

  std::vector<NDArray> Gather(const Gradient& gradient, const Tensors& arguments) const {
    using Kind = Gradient::Argument::Kind;
    const size_t visible = op_.CountVisibleOutputs();
    const std::vector<NDArray> outputs = WithHidden(arguments, visible + input_shapes_.size());
    std::vector<NDArray> arrays;
    for (const auto [kind, index] : gradient.arguments) {
      if (kind == Kind::kInput) {
        arrays.push_back(Wrap(arguments[visible + index], input_shapes_[index]));
      } else if (kind == Kind::kOutput) {
        arrays.push_back(outputs.at(index));
      } else {
        arrays.push_back(index < visible ? Wrap(arguments[index], output_shapes_[index])
                                         : NDArray(output_shapes_[index], output_types_[index]));
      }
    }
    return arrays;
  }

  // All outputs, of which the visible ones are the tensors from `first` to the end.
  std::vector<NDArray> WithHidden(const Tensors& tensors, size_t first) const {
    std::vector<NDArray> arrays;
    for (size_t i = first; i < tensors.size(); ++i)
      arrays.push_back(Wrap(tensors[i], output_shapes_[i - first]));
    arrays.insert(arrays.end(), hidden_.begin(), hidden_.end());
    return arrays;
  }

  const Operator op_;
  const std::vector<TShape> output_shapes_;
  const std::vector<int> output_types_;
  std::vector<NDArray> hidden_;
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
            *state =
                new OperatorCall(Operator(kHostOperator, attributes), shapes, std::move(types));
            return ext::MX_SUCCESS;
          },
          "cpu");
}

}  // namespace dnnl_ops::plugin
