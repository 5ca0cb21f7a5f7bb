// Shows AddressSanitizer the bounds of arrays that share one allocation. Other builds do nothing.
#pragma once

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define DNNL_OPS_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define DNNL_OPS_ADDRESS_SANITIZER
#endif
#endif

#if defined(DNNL_OPS_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#endif

namespace dnnl_ops {

#if defined(DNNL_OPS_ADDRESS_SANITIZER)
constexpr bool kPoisons = true;
inline void SetPoisoned(const void* data, size_t bytes, bool poisoned) {
  poisoned ? __asan_poison_memory_region(data, bytes) : __asan_unpoison_memory_region(data, bytes);
}
#else
constexpr bool kPoisons = false;
inline void SetPoisoned(const void* /*data*/, size_t /*bytes*/, bool /*poisoned*/) {}
#endif

}  // namespace dnnl_ops
