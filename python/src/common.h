// What the parts of the extension module share.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dnnl_ops/ndarray.h"
#include "dnnl_ops/settings.h"

namespace dnnl_ops::python {

namespace nb = nanobind;

// Python's NDArray.
struct Array {
  NDArray array;
  // Its owner forbids writes, or it is a copy that stands in for the caller's array.
  bool read_only = false;
};

// Once, at import.
void PrepareThreads();
// Moves our work to PyTorch's OpenMP runtime, if PyTorch has been imported and has another.
void JoinTorchThreads();

// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

// For the library's calls back into Python. It is false once Python is ending.
class HeldGil {
 public:
  HeldGil();
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() {
    if (state_) PyGILState_Release(*state_);
  }

  explicit operator bool() const { return state_.has_value(); }

 private:
  std::optional<PyGILState_STATE> state_;
};

// For any call of Python code, which must not unwind if Python ends the thread meanwhile.
nb::object CallBack(nb::handle function, const nb::tuple& arguments, nb::handle keywords = {});
template <typename... Arguments>
nb::object CallMethod(nb::handle object, const char* name, const Arguments&... arguments) {
  return CallBack(nb::getattr(object, name), nb::make_tuple(arguments...));
}

// What is easier in Python is in _numpy.py.
template <typename... Arguments>
nb::object InPython(const char* function, const Arguments&... arguments) {
  return CallMethod(nb::module_::import_("dnnl_ops._numpy"), function, arguments...);
}

template <typename Work>
auto Compute(const Work& work) {
  JoinTorchThreads();
  const WithoutGil released;
  return work();
}

// Names come from files, so bytes that are not UTF-8 pass both ways as surrogates.
nb::str ToText(std::string_view bytes);
std::string FromText(nb::handle text);
nb::list ToTexts(const std::vector<std::string>& names);
// "int" for 3.
std::string ClassName(nb::handle object);

nb::tuple ToTuple(const TShape& shape);
TShape ToShape(nb::handle sizes);
// These take None for what is unknown.
TShape ToOptionalShape(nb::handle sizes);
int ToOptionalType(nb::handle dtype);
std::optional<MathMode> ToOptionalMathMode(nb::handle mode);

int ToType(nb::handle dtype);
MathMode ToMathMode(nb::handle mode);
const char* LayoutName(const Layout& layout);
// Nothing for a view that no strides describe.
std::optional<Layout> FindLayout(const NDArray& array);
// Nothing for a blocked array either.
std::optional<Layout> FindStrided(const NDArray& array);
NDArray PlainCopy(const NDArray& array);

// The items of a list or tuple, which stay as they are whatever other threads do. An array in its
// place is refused, since iterating over one would pass its rows.
nb::tuple ItemsOf(nb::handle sequence, const char* what);
nb::object ToPython(NDArray array);
nb::list ToPython(std::vector<NDArray> arrays);

void BindArrays(nb::module_& module);
void BindOperators(nb::module_& module);
void BindGraphs(nb::module_& module);
void BindGemm(nb::module_& module);
void BindBernoulli(nb::module_& module);
void BindSettings(nb::module_& module);

}  // namespace dnnl_ops::python
