// Keeps the process to one team of OpenMP threads. PyTorch's wheels bring a runtime of their own,
// and the spinning threads of two runtimes would take the cores from each other.
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include "common.h"

// What GCC turns `omp parallel` into. LLVM's and Intel's runtimes have it too.
extern "C" void GOMP_parallel(  // NOLINT(readability-identifier-naming)
    void (*body)(void* data), void* data, unsigned threads, unsigned flags);

namespace dnnl_ops::python {
namespace {

struct Runtime {
  decltype(&GOMP_parallel) parallel;
  int (*thread_number)();
  int (*thread_count)();
};

struct Job {
  const Runtime& runtime;
  int count;
  const std::function<void(int)>& task;
};

void Work(void* data) {
  const Job& job = *static_cast<const Job*>(data);
  const int threads = job.runtime.thread_count();
  for (int index = job.runtime.thread_number(); index < job.count; index += threads)
    job.task(index);
}

void UseOpenMpOf(const char* path) {
  // Never closed, since the hook points into it.
  void* library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return;
  // A library binds to the global scope first, and then to what it brought along.
  const auto find = [&](const char* name) {
    void* global = dlsym(dlopen(nullptr, RTLD_NOW), name);
    return global != nullptr ? global : dlsym(library, name);
  };
  const Runtime host{reinterpret_cast<decltype(&GOMP_parallel)>(find("GOMP_parallel")),
                     reinterpret_cast<int (*)()>(find("omp_get_thread_num")),
                     reinterpret_cast<int (*)()>(find("omp_get_num_threads"))};
  // This module was loaded together with libdnnl_ops, so both are bound to the same runtime.
  if (host.parallel == nullptr || host.parallel == &GOMP_parallel) return;
  SetParallelFor([host](int count, const std::function<void(int)>& task) {
    Job job{host, count, task};
    // Always the whole team, because GNU's runtime ends the threads that a smaller one leaves idle.
    host.parallel(Work, &job, static_cast<unsigned>(GetNumThreads()), 0);
  });
  omp_pause_resource_all(omp_pause_soft);
  // GNU's runtime hangs in the child of a fork, and the library prepares only its own for one.
  pthread_atfork(nullptr, nullptr, [] { SetParallelFor(nullptr); });
}

// sys.modules, until PyTorch has appeared in it.
PyObject* watched_modules = nullptr;

}  // namespace

void PrepareThreads() {
  // Any use of the library installs its fork handlers. They are needed even before our first
  // parallel call, since a framework may start the team that we share.
  GetCacheStats();
  watched_modules = Py_NewRef(PyImport_GetModuleDict());
  // In a child it would be too late, since the team that it joined would be the parent's.
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("before") =
                                                          nb::cpp_function(JoinTorchThreads));
}

void JoinTorchThreads() {
  if (watched_modules == nullptr) return;
  static PyObject* const name = PyUnicode_InternFromString("torch._C");
  PyObject* torch = PyDict_GetItem(watched_modules, name);
  if (torch == nullptr) return;
  const nb::object file = nb::getattr(torch, "__file__", nb::none());
  if (file.is_none()) return;
  Py_CLEAR(watched_modules);
  UseOpenMpOf(FromText(file).c_str());
}

}  // namespace dnnl_ops::python
