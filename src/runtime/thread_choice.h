// The threads that one call or one graph has chosen in place of the process's. The choice is kept
// with the calling thread, so that kernels need not pass it along.
#pragma once

#include <memory>

#include "dnnl_ops/settings.h"

namespace dnnl_ops {

constexpr int kMostThreads = 1024;

// Throws for a count that is out of range.
void CheckThreads(const Threads& threads);

// That of the innermost ThreadsScope on this thread, or null for the process's settings.
const Threads* ChosenThreads();

// What SetParallelFor was given, or null.
std::shared_ptr<const ParallelForHook> ProcessPool();
// Whether regions go to a pool, the call's or the process's, and not to OpenMP.
bool HasPool(const Threads* chosen);
bool StealsWork();

class ThreadsScope {
 public:
  // `threads` must outlive the scope. Defaults leave the enclosing choice in force, so the steps of
  // a graph and the calls that an operator makes follow their caller.
  explicit ThreadsScope(const Threads& threads) {
    if (threads.count != 0 || threads.pool || !threads.steal_work) Enter(&threads);
  }
  // Goes back to the process's settings while a host's callback runs. Whatever that calls is no
  // part of this call: a pool that waits for its tasks may take up another request meanwhile.
  static ThreadsScope ForHostCode() { return {}; }

  ThreadsScope(const ThreadsScope&) = delete;
  ThreadsScope& operator=(const ThreadsScope&) = delete;
  ~ThreadsScope() {
    if (entered_) Leave();
  }

 private:
  ThreadsScope() { Enter(nullptr); }
  void Enter(const Threads* threads);
  void Leave() const;

  const Threads* outer_ = nullptr;
  bool entered_ = false;
};

}  // namespace dnnl_ops
