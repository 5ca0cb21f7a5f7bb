// Graphs, and the files that hold models and arrays.
#include <nanobind/stl/optional.h>

#include <chrono>
#include <map>
#include <utility>

#include "dnnl_ops/graph.h"
#include "dnnl_ops/io.h"
#include "dnnl_ops/stream.h"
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

// Runs Python's signal handlers, and leaves what they raise pending. Taking the GIL may mean a long
// wait for another thread, so it is done only now and then.
bool IsInterrupted() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next_check;
  if (Clock::now() < next_check) return false;
  const HeldGil gil;
  const bool raised = gil && PyErr_CheckSignals() != 0;
  next_check = Clock::now() + std::chrono::milliseconds(100);
  return raised;
}

template <typename Work>
std::vector<NDArray> ComputeInterruptibly(const Work& work) try {
  return Compute(work);
} catch (const std::exception&) {
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  throw;
}

std::vector<NDArray> InputsOf(const Compiled& self, nb::handle input_list) {
  const std::vector<InputInfo>& infos = self.graph.inputs();
  return ReadInputs(input_list, [&](size_t input) {
    return self.is_train && input < infos.size() && infos[input].is_modified;
  });
}

std::vector<NDArray> Run(const Compiled& self, nb::handle input_list, RunReport* report = nullptr) {
  const std::vector<NDArray> inputs = InputsOf(self, input_list);
  return ComputeInterruptibly([&] { return self.graph.Run(inputs, report); });
}

nb::list RunInto(const Compiled& self, nb::handle input_list, nb::handle out) {
  const std::vector<NDArray> inputs = InputsOf(self, input_list);
  std::vector<NDArray> outputs;
  for (const nb::handle item : ItemsOf(out, "out"))
    outputs.push_back(item.is_none() ? NDArray() : ShareForWriting(item));
  outputs = ComputeInterruptibly([&] { return self.graph.RunInto(inputs, outputs); });
  return ToPython(std::move(outputs));
}

std::string ToString(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::dict ToDict(const std::map<std::string, std::string>& texts) {
  nb::dict dict;
  for (const auto& [key, value] : texts) dict[ToText(key)] = ToText(value);
  return dict;
}

Graph::Value ToValue(nb::handle value) {
  if (!nb::isinstance<Graph::Value>(value)) {
    throw nb::type_error(
        ("expected a Value of the graph, such as add_constant() gives, not " + ClassName(value))
            .c_str());
  }
  return nb::cast<Graph::Value>(value);
}

std::vector<Graph::Value> ToValues(nb::handle list, const char* what) {
  std::vector<Graph::Value> values;
  for (const nb::handle item : ItemsOf(list, what)) values.push_back(ToValue(item));
  return values;
}

nb::list ToList(const std::vector<Graph::Value>& values) {
  nb::list list;
  for (const Graph::Value& value : values) list.append(nb::cast(value, nb::rv_policy::copy));
  return list;
}

nb::list AddNode(Graph& self, const Operator& op, nb::handle input_list, const nb::dict& sources) {
  const std::vector<Graph::Value> inputs = ToValues(input_list, "the inputs");
  std::map<std::string, Graph::Value> computed;
  for (const auto& [key, value] : sources) computed[FromText(key)] = ToValue(value);
  return ToList(self.AddNode(op.attrs, inputs, computed));
}

nb::list AddGradients(Graph& self, nb::handle outputs, nb::handle inputs, nb::handle gradients) {
  return ToList(self.AddGradients(ToValues(outputs, "the outputs"), ToValues(inputs, "the inputs"),
                                  ToValues(gradients, "the outputs' gradients")));
}

std::vector<std::string> FromTexts(nb::handle names, const char* what) {
  std::vector<std::string> texts;
  for (const nb::handle name : ItemsOf(names, what)) texts.push_back(FromText(name));
  return texts;
}

nb::tuple Differentiate(const Graph& self, nb::handle outputs, nb::handle inputs) {
  GradientGraphs graphs =
      self.Differentiate(FromTexts(outputs, "the outputs"), FromTexts(inputs, "the inputs"));
  nb::list saved;
  for (const size_t position : graphs.saved) saved.append(position);
  return nb::make_tuple(std::move(graphs.forward), std::move(graphs.backward), saved);
}

nb::list DescribePorts(const std::vector<InputInfo>& infos) {
  nb::list ports;
  for (const InputInfo& info : infos) {
    ports.append(nb::make_tuple(
        ToText(info.name), info.shape.ndim() < 0 ? nb::object(nb::none()) : ToTuple(info.shape),
        info.dtype < 0 ? nb::object(nb::none()) : nb::str(TypeName(info.dtype)),
        ToTexts(info.size_names)));
  }
  return ports;
}

nb::tuple DescribeMetadata(const Compiled& self) {
  const ModelMetadata& data = self.graph.metadata();
  return nb::make_tuple(ToText(data.producer_name), ToText(data.producer_version),
                        ToText(data.domain), data.version, ToText(data.description),
                        ToText(data.graph_name), ToText(data.graph_description),
                        ToDict(data.properties));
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

nb::tuple DescribeRun(const RunReport& report) {
  nb::list steps;
  for (const RunReport::Step& step : report.steps) {
    steps.append(nb::make_tuple(ToText(step.name), ToText(step.op), ToDict(step.attributes),
                                step.is_reorder, ToTexts(step.kernels), step.seconds,
                                DescribeOperands(step.inputs), DescribeOperands(step.outputs)));
  }
  return nb::make_tuple(steps, report.compile_seconds, report.sizing_seconds);
}

nb::tuple Profile(const Compiled& self, nb::handle inputs) {
  RunReport report;
  Run(self, inputs, &report);
  return DescribeRun(report);
}

// `names` is None for inputs in order.
std::vector<NDArray> RunStream(Stream& self, nb::handle input_list, nb::handle names,
                               RunReport* report = nullptr) {
  const std::vector<NDArray> inputs = ReadInputs(input_list, [](size_t) { return false; });
  if (names.is_none()) return ComputeInterruptibly([&] { return self.Run(inputs, report); });
  std::map<std::string, NDArray> named;
  size_t index = 0;
  for (std::string& name : FromTexts(names, "the names"))
    named.emplace(std::move(name), inputs.at(index++));
  return ComputeInterruptibly([&] { return self.RunNamed(named, report); });
}

void BindStream(nb::module_& module) {
  nb::class_<Stream>(module, "Stream")
      .def(
          "__init__",
          [](Stream* self, const Compiled& model, const nb::dict& pairs) {
            if (model.is_train) throw nb::value_error("a graph that trains has no streams");
            std::map<std::string, std::string> carried;
            for (const auto& [output, input] : pairs) carried[FromText(output)] = FromText(input);
            new (self) Stream(model.graph, carried);
          },
          "model"_a, "carried"_a)
      .def(
          "_run",
          [](Stream& self, nb::handle inputs, nb::handle names) {
            return ToPython(RunStream(self, inputs, names));
          },
          "inputs"_a, "names"_a.none())
      .def(
          "_profile",
          [](Stream& self, nb::handle inputs, nb::handle names) {
            RunReport report;
            RunStream(self, inputs, names, &report);
            return DescribeRun(report);
          },
          "inputs"_a, "names"_a.none())
      .def("_describe_inputs", [](const Stream& self) { return DescribePorts(self.inputs()); })
      .def("truncate", &Stream::Truncate, "length"_a,
           "Keep the first positions of every cache that grows. Other state stays.")
      .def("reset", &Stream::Reset, "Start again, and free the state.")
      .def_prop_ro("length", &Stream::length, "The positions in the caches that grow.")
      .def_prop_ro(
          "outputs", [](const Stream& self) { return ToTexts(self.output_names()); },
          "The names of the outputs that are not carried, in order.")
      .def_prop_ro(
          "carried", [](const Stream& self) { return ToDict(self.carried()); },
          "The input that each carried output feeds.");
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
      .def("add_node", AddNode, "op"_a, "inputs"_a, "computed"_a)
      .def("add_gradients", AddGradients, "outputs"_a.none(), "inputs"_a.none(),
           "output_gradients"_a.none())
      .def("differentiate", Differentiate, "outputs"_a.none(), "inputs"_a.none())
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
            const CompileOptions options{is_train,
                                         ToOptionalMathMode(math_mode),
                                         optimize,
                                         {num_threads.value_or(0)},
                                         IsInterrupted};
            new (self) Compiled{CompiledGraph(graph, options), is_train};
          },
          "graph"_a, "is_train"_a, "math_mode"_a.none(), "optimize"_a, "num_threads"_a = nb::none())
      .def(
          "__init__",
          [](Compiled* self, const Compiled& whole, nb::handle outputs, nb::handle overridden) {
            new (self) Compiled{whole.graph.Select(FromTexts(outputs, "the outputs"),
                                                   FromTexts(overridden, "the overridden inputs")),
                                whole.is_train};
          },
          "whole"_a, "outputs"_a.none(), "overridden"_a.none())
      .def(
          "__init__",
          [](Compiled* self, const Compiled& unseeded, uint64_t seed) {
            new (self) Compiled{unseeded.graph.WithSeed(seed), unseeded.is_train};
          },
          "unseeded"_a, "seed"_a)
      .def(
          "__call__",
          [](const Compiled& self, nb::handle inputs) { return ToPython(Run(self, inputs)); },
          "inputs"_a,
          "Run on the inputs, in order, and return NDArrays in their producers' layouts.")
      .def("_run_into", RunInto, "inputs"_a, "out"_a)
      .def("_describe_ports",
           [](const Compiled& self) {
             return nb::make_tuple(DescribePorts(self.graph.inputs()),
                                   DescribePorts(self.graph.overridable_inputs()),
                                   DescribePorts(self.graph.outputs()));
           })
      .def("_describe_metadata", DescribeMetadata)
      .def("_profile", Profile, "inputs"_a)
      .def_prop_ro(
          "outputs", [](const Compiled& self) { return ToTexts(self.graph.output_names()); },
          "The names of the outputs, in order.");
  BindStream(module);
}

}  // namespace dnnl_ops::python
