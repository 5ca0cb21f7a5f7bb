#include "runtime/lock.h"

#include <omp.h>
#include <pthread.h>

namespace dnnl_ops {
namespace {

constexpr int kLockCount = static_cast<int>(LockName::kCount);
std::mutex mutexes[kLockCount];

void BeforeFork() {
  // GNU OpenMP's child would wait for threads that it does not have. Once they are released, both
  // processes start a new team when they need one. A hard pause would crash LLVM's runtime.
  omp_pause_resource_all(omp_pause_soft);
  for (std::mutex& mutex : mutexes) mutex.lock();
}

void AfterFork() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
}

}  // namespace

void PrepareForFork() {
  [[maybe_unused]] static const int installed = [] {
    // Starts the OpenMP runtime, so that its own handlers come first and so run after ours.
    omp_get_max_threads();
    return pthread_atfork(BeforeFork, AfterFork, AfterFork);
  }();
}

std::mutex& LibraryMutex(LockName name) {
  PrepareForFork();
  return mutexes[static_cast<int>(name)];
}

}  // namespace dnnl_ops
