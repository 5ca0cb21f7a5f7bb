// Operators that are written in Python. The class _Hosted in _host_operator.py has their functions.
#include <nanobind/stl/optional.h>

#include <stdexcept>

#include "dnnl_ops/host_operator.h"
#include "operators.h"

namespace dnnl_ops::python {
namespace {

using namespace nb::literals;

template <typename Work>
auto WithGil(const Work& work) {
  const HeldGil gil;
  if (!gil) throw std::runtime_error("Python is ending, so its operators can no longer run");
  return work();
}

// An error of `parse` or of a rule is a refusal, which graphs expect as they try other sizes. An
// interrupt is none.
template <typename Work>
auto Ask(const Work& work) {
  return WithGil([&] {
    try {
      return work();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
      throw std::runtime_error(ClassName(error.value()) + ": " + FromText(nb::str(error.value())));
    }
  });
}

nb::dict TextsOf(const NodeAttrs& attrs) {
  nb::dict texts;
  for (const auto& [key, text] : attrs.dict) texts[ToText(key)] = ToText(text);
  return texts;
}

// Null if the Python operator has no such rule.
template <typename T, typename From, typename To>
std::function<std::vector<T>(const NodeAttrs&, const std::vector<T>&)> RuleOf(nb::handle hosted,
                                                                              const char* name,
                                                                              From from_python,
                                                                              To to_python) {
  if (!nb::bool_(CallMethod(hosted, "has", name))) return nullptr;
  return [=](const NodeAttrs& attrs, const std::vector<T>& inputs) {
    return Ask([&] {
      nb::list given;
      for (const T& input : inputs) given.append(to_python(input));
      std::vector<T> outputs;
      for (const nb::handle item : CallMethod(hosted, "infer", name, given, TextsOf(attrs)))
        outputs.push_back(from_python(item));
      return outputs;
    });
  };
}

HostOperator::Function FunctionOf(nb::handle hosted, const char* name) {
  if (!nb::bool_(CallMethod(hosted, "has", name))) return nullptr;
  return [=](const NodeAttrs& attrs, const OpContext& ctx, const std::vector<NDArray>& inputs,
             const std::vector<NDArray>& outputs) {
    WithGil([&] {
      CallMethod(hosted, "run", name, ToPython(inputs), ToPython(outputs), TextsOf(attrs),
                 ctx.is_train, ctx.seed);
    });
  };
}

void Register(nb::handle hosted) {
  const auto texts = [&](const char* field) {
    std::vector<std::string> names;
    for (const nb::handle name : ItemsOf(hosted.attr(field), field))
      names.push_back(FromText(name));
    return names;
  };
  HostOperator op;
  op.name = FromText(hosted.attr("name"));
  op.description = FromText(hosted.attr("description"));
  op.inputs = texts("inputs");
  op.outputs = texts("outputs");
  op.is_random = static_cast<bool>(nb::bool_(hosted.attr("is_random")));
  op.parse = [hosted](const NodeAttrs& attrs) {
    Ask([&] { CallMethod(hosted, "check", TextsOf(attrs)); });
    return std::any();
  };
  op.infer_shape = RuleOf<TShape>(hosted, "infer_shape", ToShape, ToTuple);
  op.infer_type = RuleOf<int>(hosted, "infer_type", ToType, TypeName);
  op.forward = FunctionOf(hosted, "forward");
  op.backward = FunctionOf(hosted, "backward");
  RegisterOperator(std::move(op));
  // The registry keeps it for the rest of the process.
  hosted.inc_ref();
}

}  // namespace

void BindHostOperators(nb::module_& module) {
  module.def("register_operator", Register, "hosted"_a);
}

}  // namespace dnnl_ops::python
