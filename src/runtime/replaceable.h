#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/lock.h"

namespace dnnl_ops {

// A host's callback, which may be replaced while other threads are calling the old one.
template <typename Function>
class Replaceable {
 public:
  void Set(Function function) {
    auto next = function ? std::make_shared<const Function>(std::move(function)) : nullptr;
    const std::lock_guard lock(LibraryMutex(LockName::kSettings));
    present_ = next != nullptr;
    function_.swap(next);  // The old one is destroyed after the lock is released.
  }

  bool present() const { return present_; }

  std::shared_ptr<const Function> Get() const {
    if (!present_) return nullptr;
    const std::lock_guard lock(LibraryMutex(LockName::kSettings));
    return function_;
  }

 private:
  std::atomic<bool> present_{false};
  std::shared_ptr<const Function> function_;
};

}  // namespace dnnl_ops
