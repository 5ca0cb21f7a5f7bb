#pragma once

#include <atomic>

namespace dnnl_ops {

// The one object that the lambda `make` returns, in a unique_ptr, at first use. It is never
// destroyed, so that calls during exit still work. Threads that race each make one, and all but one
// are dropped. A function's static would make them wait instead, and the child of a fork would
// then wait for good for a thread that it does not have.
template <typename Make>
auto& Lasting(const Make& make) {
  using Object = typename decltype(make())::element_type;
  static std::atomic<Object*> kept{nullptr};
  Object* object = kept.load(std::memory_order_acquire);
  if (__builtin_expect(object == nullptr, 0)) {
    auto made = make();
    if (kept.compare_exchange_strong(object, made.get())) object = made.release();
  }
  return *object;
}

}  // namespace dnnl_ops
