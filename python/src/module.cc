// dnnl_ops._core. The package around it is what users see.
#include <omp.h>

#include <cstring>
#include <new>
#include <stdexcept>
#include <typeinfo>

#include "common.h"

namespace dnnl_ops::python {
namespace {

// Names from a file need not be UTF-8.
void SetError(PyObject* type, const char* text) {
  const nb::object message = nb::steal(
      PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "backslashreplace"));
  if (message.is_valid()) PyErr_SetObject(type, message.ptr());
}

// The library's dmlc::Error is a runtime_error. Its kind of bad_alloc has a message.
void TranslateError(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc& error) {
    SetError(PyExc_MemoryError, typeid(error) == typeid(std::bad_alloc)
                                    ? "dnnl_ops cannot get the memory that this call needs"
                                    : error.what());
  } catch (const std::runtime_error& error) {
    SetError(static_cast<PyObject*>(error_type), error.what());
  }
}

void BindError(nb::module_& module) {
  // Never freed, since the translator keeps it.
  PyObject* type = PyErr_NewExceptionWithDoc(
      "dnnl_ops.Error", "The library refused its arguments or a file. The message says why.",
      nb::make_tuple(nb::handle(PyExc_ValueError), nb::handle(PyExc_RuntimeError)).ptr(), nullptr);
  if (type == nullptr) throw nb::python_error();
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(TranslateError, type);
}

}  // namespace

NB_MODULE(_core, module) {
  // Frameworks keep arrays in their caches until the process ends.
  nb::set_leak_warnings(false);
  module.attr("__version__") = GetVersion();
  BindError(module);
  BindArrays(module);
  BindOperators(module);
  BindGraphs(module);
  BindGemm(module);
  BindBernoulli(module);
  BindSettings(module);
  // For the calling thread, in the runtime that the library is bound to.
  module.def(
      "set_openmp_limit", [](int count) { omp_set_num_threads(count); }, nb::arg("count"));
  PrepareThreads();
}

}  // namespace dnnl_ops::python
