#include "harness/layers.h"

namespace dnnl_ops::test {

Layer::Layer(const std::string& op_name, const Attributes& attributes, std::vector<TShape> shapes)
    : op(op_name),
      attrs(MakeAttrs(op, attributes)),
      name(Text(Describe({op, attributes, nullptr, {}, {}}), " ", shapes[0])) {
  shapes.resize(ListInputs(attrs).size(), TShape::Unknown());
  InferShape(attrs, &shapes);
  Random random(1);
  for (const TShape& shape : shapes) {
    inputs.push_back(ToArray(random.Normal(shape),
                             inputs.empty() ? Layout::ChannelsLast(shape) : Layout::Plain(shape)));
  }
}

Values Layer::Infer() const { return ValuesOf(Invoke(attrs, {}, inputs)[0]); }

Arrays Layer::BackwardInputs() const {
  Arrays arrays = {Invoke(attrs, {}, inputs)[0], inputs[0], inputs[1]};
  if (inputs.size() == 3 && op != "FullyConnected") arrays.push_back(inputs[2]);
  return arrays;
}

Attributes SquareKernel(int side, int filters, Attributes more) {
  more.insert({{"kernel", Text(TShape{side, side})},
               {"pad", Text(TShape{side / 2, side / 2})},
               {"num_filter", Text(filters)}});
  return more;
}

std::vector<Layer> WeightedLayers(dim_t batch) {
  const TShape image = {batch, 32, 16, 16};
  return {{"FullyConnected", {{"num_hidden", "70"}}, {{24 * batch, 100}}},
          {"Convolution", SquareKernel(1, 40), {image}},
          {"Convolution", SquareKernel(3, 32), {image}},
          {"Convolution", SquareKernel(3, 8, {{"stride", "(2,2)"}}), {{batch, 12, 40, 40}}},
          {"Convolution", SquareKernel(3, 32, {{"num_group", "32"}}), {image}},
          {"Convolution", SquareKernel(3, 32, {{"num_group", "8"}}), {image}},
          {"Convolution", SquareKernel(5, 16), {{batch, 3, 16, 16}}},
          {"Deconvolution", SquareKernel(4, 20, {{"stride", "(2,2)"}}), {{batch, 16, 40, 40}}},
          {"Deconvolution", SquareKernel(4, 3, {{"stride", "(2,2)"}}), {image}}};
}

std::vector<Layer> LightLayers() {
  const TShape image = {4, 24, 20, 20};
  return {{"Activation", {{"act_type", "tanh"}}, {image}},
          {"LeakyReLU", {{"act_type", "gelu"}}, {image}},
          {"softmax", {{"axis", "1"}}, {image}},
          {"log_softmax", {}, {image}},
          {"LayerNorm", {}, {{100, 300}}},
          {"RNN", {{"mode", "lstm"}, {"state_size", "48"}, {"num_layers", "2"}}, {{5, 6, 20}}},
          {"batch_dot", {}, {{3, 40, 50}, {3, 50, 30}}},
          {"elemwise_add", {}, {image, image}},
          {"broadcast_mul", {}, {image, {24, 1, 1}}},
          {"Concat", {{"num_args", "2"}}, {image, image}},
          {"transpose", {}, {image}},
          {"Flatten", {}, {image}}};
}

bool LastCallRan(const std::string& part) {
  const std::vector<std::string> kernels = LastKernels();
  return Coverage{{kernels.begin(), kernels.end()}}.Ran(part);
}

}  // namespace dnnl_ops::test
