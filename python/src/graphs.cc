// Graphs, and the files that hold models and arrays.
#include <utility>

#include "dnnl_ops/graph.h"
#include "dnnl_ops/io.h"
#include "exchange.h"
#include "operators.h"

namespace dnnl_ops::python {
namespace {

using namespace nb::literals;

std::string ToString(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

Graph::Value ToValue(nb::handle value) {
  if (!nb::isinstance<Graph::Value>(value)) {
    throw nb::type_error(
        ("expected a Value of the graph, such as add_constant() gives, not " + ClassName(value))
            .c_str());
  }
  return nb::cast<Graph::Value>(value);
}

nb::list AddNode(Graph& self, const Operator& op, nb::handle input_list) {
  std::vector<Graph::Value> inputs;
  for (const nb::handle input : ItemsOf(input_list, "the inputs")) inputs.push_back(ToValue(input));
  nb::list outputs;
  for (const Graph::Value& output : self.AddNode(op.attrs, inputs))
    outputs.append(nb::cast(output, nb::rv_policy::copy));
  return outputs;
}

nb::list DescribeInputs(const CompiledGraph& self) {
  nb::list inputs;
  for (const InputInfo& info : self.inputs()) {
    inputs.append(nb::make_tuple(
        ToText(info.name), info.shape.ndim() < 0 ? nb::object(nb::none()) : ToTuple(info.shape),
        info.dtype < 0 ? nb::object(nb::none()) : nb::str(TypeName(info.dtype))));
  }
  return inputs;
}

nb::list DescribeOperands(const std::vector<RunReport::Operand>& operands) {
  nb::list list;
  for (const RunReport::Operand& operand : operands) {
    list.append(nb::make_tuple(ToText(operand.name), ToTuple(operand.layout.shape()),
                               TypeName(operand.dtype), LayoutName(operand.layout),
                               operand.is_constant));
  }
  return list;
}

nb::list Profile(const CompiledGraph& self, nb::handle input_list) {
  const std::vector<NDArray> inputs = ReadAll(input_list);
  RunReport report;
  Compute([&] { self.Run(inputs, &report); });
  nb::list steps;
  for (const RunReport::Step& step : report.steps) {
    nb::dict attributes;
    for (const auto& [key, value] : step.attributes) attributes[ToText(key)] = ToText(value);
    steps.append(nb::make_tuple(ToText(step.name), ToText(step.op), attributes, step.is_reorder,
                                ToTexts(step.kernels), step.seconds, DescribeOperands(step.inputs),
                                DescribeOperands(step.outputs)));
  }
  return steps;
}

// A Graph is changed with the GIL held, which is all that guards it.
void BindBuilder(nb::module_& module) {
  nb::class_<Graph::Value>(module, "Value", nb::is_final(),
                           "An array of the Graph that returned it.")
      .attr("__module__") = "dnnl_ops";
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def(
          "add_input",
          [](Graph& self, nb::handle name, nb::handle shape, nb::handle dtype) {
            return self.AddInput(FromText(name), ToOptionalShape(shape), ToOptionalType(dtype));
          },
          "name"_a, "shape"_a.none(), "dtype"_a.none())
      .def(
          "add_constant",
          [](Graph& self, nb::handle values, nb::handle name, bool copy) {
            return self.AddConstant(Read(values).array, FromText(name), copy);
          },
          "values"_a.none(), "name"_a, "copy"_a)
      .def("add_node", AddNode, "op"_a, "inputs"_a)
      .def(
          "add_output",
          [](Graph& self, nb::handle name, nb::handle value) {
            self.AddOutput(FromText(name), ToValue(value));
          },
          "name"_a, "value"_a.none());
}

void BindFiles(nb::module_& module) {
  module.def("load_model", [](const nb::bytes& path, const nb::bytes& params) {
    return Compute(
        [model = ToString(path), weights = ToString(params)] { return LoadModel(model, weights); });
  });
  module.def("parse_onnx", [](const nb::bytes& model) {
    return Compute(
        [bytes = std::string_view(model.c_str(), model.size())] { return ParseOnnx(bytes); });
  });
  module.def("load_params", [](const nb::bytes& path) {
    nb::list arrays;
    for (auto& [name, array] : Compute([file = ToString(path)] { return LoadParams(file); }))
      arrays.append(nb::make_tuple(ToText(name), ToPython(std::move(array))));
    return arrays;
  });
  module.def("save_params", [](const nb::bytes& path, const nb::list& items) {
    NamedArrays arrays;
    for (const nb::handle item : items) arrays.emplace_back(FromText(item[0]), Read(item[1]).array);
    Compute([&, file = ToString(path)] { SaveParams(file, arrays); });
  });
}

}  // namespace

void BindGraphs(nb::module_& module) {
  BindBuilder(module);
  BindFiles(module);
  nb::class_<CompiledGraph>(module, "CompiledGraph")
      .def(
          "__init__",
          [](CompiledGraph* self, const Graph& graph, bool is_train, nb::handle math_mode,
             bool optimize) {
            new (self) CompiledGraph(graph, {is_train, ToOptionalMathMode(math_mode), optimize});
          },
          "graph"_a, "is_train"_a, "math_mode"_a.none(), "optimize"_a)
      .def(
          "__call__",
          [](const CompiledGraph& self, nb::handle input_list) {
            const std::vector<NDArray> inputs = ReadAll(input_list);
            return ToPython(Compute([&] { return self.Run(inputs); }));
          },
          "inputs"_a,
          "Run on the inputs, in order, and return NDArrays in their producers' layouts.")
      .def("_describe_inputs", DescribeInputs)
      .def("_profile", Profile)
      .def_prop_ro(
          "outputs", [](const CompiledGraph& self) { return ToTexts(self.output_names()); },
          "The names of the outputs, in order.");
}

}  // namespace dnnl_ops::python
