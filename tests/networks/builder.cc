#include "networks/builder.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace dnnl_ops::test {

Symbol Builder::Input(const NDArray& array) {
  inputs.push_back(array);
  return {graph.AddInput(Text("input", inputs.size() - 1)), array.shape(), array.dtype()};
}

Symbol Builder::Input(const Layout& layout) {
  return Input(ToArray(random.Normal(layout.shape()), layout));
}

Symbol Builder::Constant(const Tensor& tensor) {
  const NDArray array = ToArray(tensor);
  return {graph.AddConstant(array), array.shape(), array.dtype()};
}

Symbol Builder::Weight(const TShape& shape) {
  const double inner = shape.ndim() > 1 ? static_cast<double>(shape.ProdShape(1, shape.ndim())) : 1;
  return Constant(random.Normal(shape, 1 / std::sqrt(inner)));
}

std::vector<Symbol> Builder::AddAll(const std::string& op, std::vector<Symbol> arguments,
                                    const Attributes& attributes) {
  const NodeAttrs attrs = MakeAttrs(op, attributes);
  const std::vector<std::string> names = ListInputs(attrs);
  std::vector<TShape> shapes(names.size(), TShape::Unknown());
  for (size_t i = 0; i < arguments.size(); ++i) shapes[i] = arguments[i].shape;
  const std::vector<TShape> output_shapes = InferShape(attrs, &shapes);
  std::vector<Graph::Value> values;
  std::vector<int> types;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i == arguments.size())
      arguments.push_back(names[i] == "moving_var" ? Constant(random.Normal(shapes[i], 0.1, 1))
                                                   : Weight(shapes[i]));
    values.push_back(arguments[i].value);
    types.push_back(arguments[i].dtype);
  }
  const std::vector<int> output_types = InferType(attrs, &types);
  std::vector<Symbol> outputs;
  for (const Graph::Value value : graph.AddNode(attrs, values))
    outputs.push_back({value, output_shapes[outputs.size()], output_types[outputs.size()]});
  return outputs;
}

void Builder::Output(const Symbol& symbol) {
  graph.AddOutput(Text("output", graph.output_names().size()), symbol.value);
}

RunReport Builder::Check(const CompileOptions& options, double tolerance) const {
  CompileOptions literal = options;
  literal.optimize = false;
  const Arrays expected = CompiledGraph(graph, literal).Run(inputs);
  const CompiledGraph compiled(graph, options);
  RunReport report;
  const Arrays first = compiled.Run(inputs);
  const Arrays second = compiled.Run(inputs, &report);
  for (size_t output = 0; output < expected.size(); ++output) {
    EXPECT_EQ(first[output].shape(), expected[output].shape());
    EXPECT_EQ(first[output].dtype(), expected[output].dtype());
    const Values wanted = ValuesOf(expected[output]);
    const Values actual = ValuesOf(first[output]);
    double largest = 1;
    for (const double value : wanted)
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    const auto agree = [&](double a, double b) {
      return a == b || std::abs(a - b) <= tolerance * largest || (std::isnan(a) && std::isnan(b));
    };
    const auto [mine, theirs] =
        std::mismatch(actual.begin(), actual.end(), wanted.begin(), wanted.end(), agree);
    if (mine != actual.end() && theirs != wanted.end()) {
      ADD_FAILURE() << "element " << mine - actual.begin() << " of output " << output << " is "
                    << *mine << " instead of " << *theirs << ", from "
                    << testing::PrintToString(OperatorsOf(report));
    }
    EXPECT_EQ(BitMismatch(ValuesOf(second[output]), actual), "") << "in the second run";
  }
  return report;
}

std::vector<std::string> OperatorsOf(const RunReport& report) {
  std::vector<std::string> names;
  names.reserve(report.steps.size());
  for (const RunReport::Step& step : report.steps)
    names.push_back(step.is_reorder ? "reorder" : step.op);
  return names;
}

}  // namespace dnnl_ops::test
