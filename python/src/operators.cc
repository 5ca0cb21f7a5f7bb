// The registry: operators by name.
#include "operators.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "dnnl_ops/packing.h"
#include "dnnl_ops/registry.h"
#include "exchange.h"

namespace dnnl_ops::python {
namespace {

using namespace nb::literals;

OpReqType ToRequest(nb::handle request) {
  const std::string name = FromText(request);
  if (name == "write") return kWriteTo;
  if (name == "add") return kAddTo;
  if (name == "null") return kNullOp;
  throw std::runtime_error("a req must be 'write', 'add' or 'null', not '" + name + "'");
}

// Both lists may end before the outputs do, and one request may stand for all.
void ReadOutputs(size_t count, nb::handle out, nb::handle req, std::vector<NDArray>* outputs,
                 std::vector<OpReqType>* requests) {
  if (!out.is_none()) {
    for (const nb::handle item : ItemsOf(out, "out"))
      outputs->push_back(item.is_none() ? NDArray() : ShareForWriting(item));
  }
  if (PyUnicode_Check(req.ptr())) {
    requests->assign(out.is_none() ? count : outputs->size(), ToRequest(req));
  } else if (!req.is_none()) {
    for (const nb::handle item : ItemsOf(req, "req")) requests->push_back(ToRequest(item));
  }
  if (outputs->size() > count || requests->size() > count) {
    throw std::runtime_error(
        "out and req may have at most one entry for each output, and the operator has " +
        std::to_string(count));
  }
  outputs->resize(count);
  requests->resize(count, kWriteTo);
}

void MakeMissingOutputs(const NodeAttrs& attrs, const std::vector<NDArray>& inputs,
                        const std::vector<OpReqType>& requests, std::vector<NDArray>* outputs) {
  std::vector<TShape> shapes;
  std::vector<int> types;
  for (size_t i = 0; i < outputs->size(); ++i) {
    if (requests[i] == kNullOp || !(*outputs)[i].is_none()) continue;
    if (requests[i] == kAddTo)
      throw std::runtime_error("output " + std::to_string(i) +
                               " has req 'add', but no array in out");
    if (shapes.empty()) {
      for (const NDArray& input : inputs) {
        shapes.push_back(input.shape());
        types.push_back(input.dtype());
      }
      shapes = InferShape(attrs, &shapes);
      types = InferType(attrs, &types);
    }
    if (i < shapes.size()) (*outputs)[i] = NDArray(shapes[i], types[i]);
  }
}

nb::list Call(const Operator& self, nb::handle input_list, nb::handle out, nb::handle req,
              bool is_train, nb::handle math_mode, std::optional<int> num_threads,
              std::optional<uint64_t> seed) {
  const OpContext context{
      is_train, is_train, ToOptionalMathMode(math_mode), {num_threads.value_or(0)}, seed};
  const std::vector<NDArray> inputs = ReadInputs(input_list, [&](size_t input) {
    const OperatorTraits traits = DescribeTraits(self.attrs);
    const std::vector<size_t>& modified = traits.modified_inputs;
    return (is_train || traits.modifies_in_inference) &&
           std::count(modified.begin(), modified.end(), input) > 0;
  });
  std::vector<NDArray> outputs;
  if (out.is_none() && req.is_none()) {
    outputs = Compute([&] { return Invoke(self.attrs, context, inputs); });
  } else {
    std::vector<OpReqType> requests;
    ReadOutputs(ListOutputs(self.attrs).size(), out, req, &outputs, &requests);
    Compute([&] {
      MakeMissingOutputs(self.attrs, inputs, requests, &outputs);
      Invoke(self.attrs, context, inputs, requests, outputs);
    });
  }
  return ToPython(std::move(outputs));
}

// The inputs, completed, and the outputs.
template <typename T, typename From, typename To>
nb::tuple Infer(std::vector<T> (*rule)(const NodeAttrs&, std::vector<T>*), const Operator& self,
                nb::handle given, From from_python, To to_python) {
  std::vector<T> inputs;
  for (const nb::handle item : ItemsOf(given, "the argument")) inputs.push_back(from_python(item));
  const std::vector<T> outputs = rule(self.attrs, &inputs);
  const auto to_list = [&](const std::vector<T>& values) {
    nb::list list;
    for (const T& value : values) list.append(to_python(value));
    return list;
  };
  return nb::make_tuple(to_list(inputs), to_list(outputs));
}

Array Pack(const Operator& self, nb::handle weight, nb::handle data_shape) {
  const NDArray values = Read(weight).array;
  const TShape shape = ToOptionalShape(data_shape);
  return {Compute([&] { return PackWeights(self.attrs, values, shape); })};
}

nb::tuple Describe(nb::handle name) {
  const OperatorInfo info = DescribeOperator(FromText(name));
  nb::list attributes;
  for (const AttributeInfo& attribute : info.attributes)
    attributes.append(ToTexts({attribute.name, attribute.type, attribute.description}));
  return nb::make_tuple(ToText(info.name), ToTexts(info.aliases), ToText(info.description),
                        attributes, info.is_backward);
}

template <typename T, typename Convert>
nb::tuple TupleOf(const std::vector<T>& values, Convert convert) {
  nb::list list;
  for (const T& value : values) list.append(convert(value));
  return nb::tuple(list);
}

// The fields of Python's Traits, in their order.
nb::tuple Traits(const Operator& op) {
  // Each follows the order of its enumeration.
  static constexpr const char* kLayouts[] = {"plain", "channels_last", "inherit", "strided_inputs",
                                             "strided"};
  static constexpr const char* kViews[] = {"none", "reshape", "permute", "broadcast", "slice"};
  static constexpr const char* kRoles[] = {"data", "weight", "parameter", "running_statistic",
                                           "sum",  "hidden"};
  const auto role = [](PortRole each) { return kRoles[static_cast<int>(each)]; };
  const auto index = [](size_t each) { return each; };
  const OperatorTraits traits = DescribeTraits(op.attrs);
  return nb::make_tuple(
      kLayouts[static_cast<int>(traits.layout)], kViews[static_cast<int>(traits.view)],
      traits.reads_only_shapes, traits.is_random_in_training, traits.is_random_in_inference,
      TupleOf(traits.input_roles, role), TupleOf(traits.output_roles, role),
      TupleOf(traits.modified_inputs, index), TupleOf(traits.overwritable_inputs, index),
      ToText(traits.fused_form), traits.modifies_in_inference);
}

}  // namespace

void BindOperators(nb::module_& module) {
  nb::class_<Operator>(module, "Operator")
      .def(
          "__init__",
          [](Operator* self, nb::handle name, const nb::dict& attributes) {
            std::unordered_map<std::string, std::string> texts;
            for (const auto& [key, value] : attributes) texts[FromText(key)] = FromText(value);
            new (self) Operator{MakeAttrs(FromText(name), texts)};
          },
          "name"_a.none(), "attributes"_a)
      .def("__call__", Call, "inputs"_a.none(), nb::kw_only(), "out"_a = nb::none(),
           "req"_a = nb::none(), "is_train"_a = false, "math_mode"_a = nb::none(),
           "num_threads"_a = nb::none(), "seed"_a = nb::none(),
           "Run the operator and return its outputs, hidden ones last. See invoke().")
      .def_prop_ro(
          "inputs", [](const Operator& self) { return ToTexts(ListInputs(self.attrs)); },
          "The names of the arrays that it takes.")
      .def_prop_ro(
          "outputs", [](const Operator& self) { return ToTexts(ListOutputs(self.attrs)); },
          "The names of the arrays that it gives.")
      .def(
          "infer_shape",
          [](const Operator& self, nb::handle shapes) {
            return Infer(InferShape, self, shapes, ToOptionalShape, ToTuple);
          },
          "shapes"_a,
          "Return the shapes of the inputs and those of the outputs.\n\n"
          "An input's may be None where it follows from the others, as a weight's does.")
      .def(
          "infer_type",
          [](const Operator& self, nb::handle types) {
            return Infer(InferType, self, types, ToOptionalType, TypeName);
          },
          "types"_a,
          "Return the types of the inputs and those of the outputs, as infer_shape does.")
      .def("pack_weights", Pack, "weight"_a, "data_shape"_a = nb::none(),
           "Copy a Convolution's, Deconvolution's or FullyConnected's weight, already packed.\n\n"
           "The best form depends on the data, so data_shape should be the usual one.");
  BindHostOperators(module);
  module.def("describe_operator", Describe, "name"_a);
  module.def("describe_traits", Traits, "operator"_a);
  module.def(
      "list_operators", [] { return ToTexts(ListOperators()); },
      "Return the main names of all operators, backward ones included, sorted.");
}

}  // namespace dnnl_ops::python
