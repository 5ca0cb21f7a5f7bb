#include "runtime/thread_choice.h"

#include <utility>

#include "base/error.h"
#include "base/lasting.h"
#include "runtime/replaceable.h"

namespace dnnl_ops {
namespace {

thread_local const Threads* chosen_here = nullptr;

Replaceable<ParallelForHook>& HostHook() {
  return Lasting([] { return std::make_unique<Replaceable<ParallelForHook>>(); });
}

}  // namespace

void CheckThreads(const Threads& threads) {
  Require(threads.count >= 0 && threads.count <= kMostThreads,
          "the count of threads must be from 1 to ", kMostThreads, ", or 0 for the process's, not ",
          threads.count);
}

const Threads* ChosenThreads() { return chosen_here; }

void SetParallelFor(ParallelForHook hook) { HostHook().Set(std::move(hook)); }

std::shared_ptr<const ParallelForHook> ProcessPool() { return HostHook().Get(); }

bool HasPool(const Threads* chosen) {
  return (chosen != nullptr && chosen->pool) || HostHook().present();
}

bool StealsWork() { return chosen_here == nullptr || chosen_here->steal_work; }

void ThreadsScope::Enter(const Threads* threads) {
  if (threads != nullptr) CheckThreads(*threads);
  outer_ = std::exchange(chosen_here, threads);
  entered_ = true;
}

void ThreadsScope::Leave() const { chosen_here = outer_; }

}  // namespace dnnl_ops
