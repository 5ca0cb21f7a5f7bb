#include "runtime/thread_choice.h"

#include <utility>

#include "base/error.h"

namespace dnnl_ops {
namespace {

thread_local const Threads* chosen = nullptr;

}  // namespace

void CheckThreads(const Threads& threads) {
  Require(threads.count >= 0 && threads.count <= kMostThreads,
          "the count of threads must be from 1 to ", kMostThreads, ", or 0 for the process's, not ",
          threads.count);
}

const Threads* ChosenThreads() { return chosen; }

void ThreadsScope::Enter(const Threads* threads) {
  if (threads != nullptr) CheckThreads(*threads);
  outer_ = std::exchange(chosen, threads);
  entered_ = true;
}

void ThreadsScope::Leave() const { chosen = outer_; }

}  // namespace dnnl_ops
