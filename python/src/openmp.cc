// Runs the library's work on the OpenMP runtime of another library in the process.
#include <dlfcn.h>
#include <omp.h>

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

// Returns whether that library has a runtime, and another than ours.
bool UseOpenMpOf(const nb::bytes& path) {
  // Never closed, since the hook points into it.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return false;
  // A library binds to the global scope first, and then to what it brought along.
  const auto find = [&](const char* name) {
    void* global = dlsym(dlopen(nullptr, RTLD_NOW), name);
    return global != nullptr ? global : dlsym(library, name);
  };
  const Runtime host{reinterpret_cast<decltype(&GOMP_parallel)>(find("GOMP_parallel")),
                     reinterpret_cast<int (*)()>(find("omp_get_thread_num")),
                     reinterpret_cast<int (*)()>(find("omp_get_num_threads"))};
  // This module was loaded together with libdnnl_ops, so both are bound to the same runtime.
  if (host.parallel == nullptr || host.parallel == &GOMP_parallel) return false;
  SetParallelFor([host](int count, const std::function<void(int)>& task) {
    Job job{host, count, task};
    // Always the whole team, because GNU's runtime ends the threads that a smaller one leaves idle.
    host.parallel(Work, &job, static_cast<unsigned>(GetNumThreads()), 0);
  });
  omp_pause_resource_all(omp_pause_soft);
  return true;
}

}  // namespace

void BindOpenMp(nb::module_& module) {
  module.def("use_openmp_of", UseOpenMpOf).def("use_own_openmp", [] { SetParallelFor(nullptr); });
}

}  // namespace dnnl_ops::python
