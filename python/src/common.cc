#include "common.h"

#include <unistd.h>

#include <stdexcept>
#include <utility>

#include "dnnl_ops/dlpack.h"

namespace dnnl_ops::python {
namespace {

// Python ends a daemon thread that takes the GIL during exit by unwinding its stack, which would
// abort the process in a destructor, and free Python objects without the GIL further up. `work`
// calls only Python's C functions, so nothing else can be thrown.
template <typename Work>
auto StayIfEnded(const Work& work) try {
  return work();
} catch (...) {
  while (true) pause();
}

}  // namespace

WithoutGil::~WithoutGil() {
  StayIfEnded([&] { PyEval_RestoreThread(state_); });
}

HeldGil::HeldGil() {
  if (Py_IsInitialized() != 0) state_ = StayIfEnded([] { return PyGILState_Ensure(); });
}

nb::object CallBack(nb::handle function, const nb::tuple& arguments, nb::handle keywords) {
  PyObject* result =
      StayIfEnded([&] { return PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::str ToText(std::string_view bytes) {
  PyObject* text =
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "surrogateescape");
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

std::string FromText(nb::handle text) {
  if (!PyUnicode_Check(text.ptr()))
    throw nb::type_error(("expected a str, not " + ClassName(text)).c_str());
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

nb::list ToTexts(const std::vector<std::string>& names) {
  nb::list texts;
  for (const std::string& name : names) texts.append(ToText(name));
  return texts;
}

std::string ClassName(nb::handle object) { return nb::inst_name(object).c_str(); }

nb::tuple ToTuple(const TShape& shape) {
  auto sizes = nb::steal<nb::tuple>(PyTuple_New(shape.ndim()));
  if (!sizes.is_valid()) throw nb::python_error();
  for (int axis = 0; axis < shape.ndim(); ++axis)
    PyTuple_SetItem(sizes.ptr(), axis, nb::int_(shape[axis]).release().ptr());
  return sizes;
}

TShape ToShape(nb::handle sizes) {
  TShape shape;
  const auto append = [&](nb::handle size) {
    shape.push_back(PyNumber_AsSsize_t(size.ptr(), PyExc_OverflowError));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  };
  if (PySequence_Check(sizes.ptr()) != 0) {
    for (const nb::handle size : sizes) append(size);
  } else {
    append(sizes);
  }
  return shape;
}

TShape ToOptionalShape(nb::handle sizes) {
  return sizes.is_none() ? TShape::Unknown() : ToShape(sizes);
}

int ToType(nb::handle dtype) {
  const std::string name =
      FromText(PyUnicode_Check(dtype.ptr()) ? nb::borrow(dtype) : InPython("type_name", dtype));
  for (const auto& known : detail::kDLPackTypes) {
    if (name == TypeName(known.dtype)) return known.dtype;
  }
  std::string message = "unknown element type '" + name + "'; the types are";
  for (const auto& known : detail::kDLPackTypes)
    message.append(&known == detail::kDLPackTypes ? " " : ", ").append(TypeName(known.dtype));
  throw nb::type_error(message.c_str());
}

int ToOptionalType(nb::handle dtype) { return dtype.is_none() ? -1 : ToType(dtype); }

MathMode ToMathMode(nb::handle mode) {
  const std::string name = FromText(mode);
  if (name == "fast") return MathMode::kFast;
  if (name == "strict") return MathMode::kStrict;
  throw std::runtime_error("the math mode must be 'fast' or 'strict', not '" + name + "'");
}

std::optional<MathMode> ToOptionalMathMode(nb::handle mode) {
  return mode.is_none() ? std::nullopt : std::optional(ToMathMode(mode));
}

const char* LayoutName(const Layout& layout) {
  if (layout.block() != 1) return layout.block() == 8 ? "blocked8" : "blocked16";
  return layout.IsPlain() ? "plain" : layout.IsChannelsLast() ? "channels-last" : "strided";
}

std::optional<Layout> FindLayout(const NDArray& array) {
  try {
    return array.layout();
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

std::optional<Layout> FindStrided(const NDArray& array) {
  const std::optional<Layout> layout = FindLayout(array);
  return layout && layout->block() == 1 ? layout : std::nullopt;
}

NDArray PlainCopy(const NDArray& array) { return array.Reorder(Layout::Plain(array.shape())); }

nb::tuple ItemsOf(nb::handle sequence, const char* what) {
  if (!PyList_Check(sequence.ptr()) && !PyTuple_Check(sequence.ptr())) {
    throw nb::type_error(
        (std::string(what) + " must be a list or a tuple, not " + ClassName(sequence)).c_str());
  }
  return nb::tuple(sequence);
}

nb::object ToPython(NDArray array) {
  return array.is_none() ? nb::none() : nb::cast(Array{std::move(array)});
}

nb::list ToPython(std::vector<NDArray> arrays) {
  nb::list list;
  for (NDArray& array : arrays) list.append(ToPython(std::move(array)));
  return list;
}

}  // namespace dnnl_ops::python
