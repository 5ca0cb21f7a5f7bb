#include "runtime/lock.h"

#include <omp.h>
#include <pthread.h>

#include <atomic>

namespace dnnl_ops {
namespace {

constexpr int kLockCount = static_cast<int>(LockName::kCount);
std::mutex mutexes[kLockCount];
std::atomic<bool> has_forked{false};

void BeforeFork() {
  // GNU OpenMP's child would wait for threads that it does not have. Once they are released, both
  // processes start a new team when they need one. A hard pause would crash LLVM's runtime.
  omp_pause_resource_all(omp_pause_soft);
  for (std::mutex& mutex : mutexes) mutex.lock();
  has_forked = true;
}

void AfterFork() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
}

void InstallForkHandlers() {
  if (has_forked) return;  // They are in place already.
  // Starts the OpenMP runtime, so that its own handlers come first and so run after ours.
  omp_get_max_threads();
  pthread_atfork(BeforeFork, AfterFork, AfterFork);
}

}  // namespace

std::mutex& LibraryMutex(LockName name) {
  // Unlike a static's guard, this starts afresh in the child of a fork that interrupts it.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, InstallForkHandlers);
  return mutexes[static_cast<int>(name)];
}

}  // namespace dnnl_ops
