// Graphs, and the files that hold models and arrays.
#include <nanobind/stl/optional.h>

#include <utility>

#include "dnnl_ops/graph.h"
#include "dnnl_ops/io.h"
#include "exchange.h"
#include "operators.h"

namespace dnnl_ops::python {
namespace {

using namespace nb::literals;

// The base of Python's CompiledGraph.
struct Compiled {
  CompiledGraph graph;
  bool is_train;
};

std::vector<NDArray> Run(const Compiled& self, nb::handle input_list, RunReport* report = nullptr) {
  const Inputs inputs(input_list, self.is_train);
  std::vector<NDArray> outputs = Compute([&] { return self.graph.Run(inputs.arrays(), report); });
  inputs.CheckNoWriteWasLost();
  return outputs;
}

nb::list RunInto(const Compiled& self, nb::handle input_list, nb::handle out) {
  const Inputs inputs(input_list, self.is_train);
  std::vector<NDArray> outputs;
  for (const nb::handle item : ItemsOf(out, "out"))
    outputs.push_back(item.is_none() ? NDArray() : ShareForWriting(item));
  outputs = Compute([&] { return self.graph.RunInto(inputs.arrays(), outputs); });
  inputs.CheckNoWriteWasLost();
  return ToPython(std::move(outputs));
}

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

nb::list DescribeInputs(const Compiled& self) {
  nb::list inputs;
  for (const InputInfo& info : self.graph.inputs()) {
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

nb::list Profile(const Compiled& self, nb::handle inputs) {
  RunReport report;
  Run(self, inputs, &report);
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

Graph ReadModel(const nb::bytes& path, const nb::bytes& params) {
  return Compute(
      [file = ToString(path), other = ToString(params)] { return LoadModel(file, other); });
}

Graph ReadOnnx(const nb::bytes& model) {
  const std::string_view bytes(model.c_str(), model.size());
  return Compute([&] { return ParseOnnx(bytes); });
}

nb::list ReadParams(const nb::bytes& path) {
  nb::list arrays;
  for (auto& [name, array] : Compute([file = ToString(path)] { return LoadParams(file); }))
    arrays.append(nb::make_tuple(ToText(name), ToPython(std::move(array))));
  return arrays;
}

void WriteParams(const nb::bytes& path, const nb::list& items) {
  NamedArrays arrays;
  for (const nb::handle item : items) arrays.emplace_back(FromText(item[0]), Read(item[1]).array);
  Compute([&, file = ToString(path)] { SaveParams(file, arrays); });
}

}  // namespace

void BindGraphs(nb::module_& module) {
  BindBuilder(module);
  module.def("load_model", ReadModel, "path"_a, "params"_a)
      .def("parse_onnx", ReadOnnx, "model"_a)
      .def("load_params", ReadParams, "path"_a)
      .def("save_params", WriteParams, "path"_a, "items"_a);
  nb::class_<Compiled>(module, "CompiledGraph")
      .def(
          "__init__",
          [](Compiled* self, const Graph& graph, bool is_train, nb::handle math_mode, bool optimize,
             std::optional<int> num_threads) {
            const CompileOptions options{
                is_train, ToOptionalMathMode(math_mode), optimize, {num_threads.value_or(0)}};
            new (self) Compiled{CompiledGraph(graph, options), is_train};
          },
          "graph"_a, "is_train"_a, "math_mode"_a.none(), "optimize"_a, "num_threads"_a = nb::none())
      .def(
          "__call__",
          [](const Compiled& self, nb::handle inputs) { return ToPython(Run(self, inputs)); },
          "inputs"_a,
          "Run on the inputs, in order, and return NDArrays in their producers' layouts.")
      .def("_run_into", RunInto, "inputs"_a, "out"_a)
      .def("_describe_inputs", DescribeInputs)
      .def("_profile", Profile, "inputs"_a)
      .def_prop_ro(
          "outputs", [](const Compiled& self) { return ToTexts(self.graph.output_names()); },
          "The names of the outputs, in order.");
}

}  // namespace dnnl_ops::python
