// Streaming stores go past the caches, and so spare reading the lines that they overwrite.
#pragma once

#include "kernels/simd/vec.h"

namespace dnnl_ops::simd {

// For a line that the hardware's prefetcher might reach by itself. Asking gains a few percent on
// Zen 3, and loses a fifth on Zen 4, which the AVX-512 kernels are tuned on.
DNNL_OPS_INLINE void PrefetchInOrder(const void* line) {
  if constexpr (kIsa != Isa::kAvx512) __builtin_prefetch(line);
}

DNNL_OPS_INLINE bool CanStream(const void* to) { return reinterpret_cast<uintptr_t>(to) % 64 == 0; }

DNNL_OPS_INLINE void Stream(float* to, Vec value) {
#if defined(DNNL_OPS_BUILD_AVX512)
  _mm512_stream_ps(to, value);
#elif defined(DNNL_OPS_BUILD_AVX2)
  _mm256_stream_ps(to, value);
#elif defined(__x86_64__)
  _mm_stream_ps(to, value);
#else
  Store(to, value);
#endif
}

// Other threads may miss streamed values until this is called.
DNNL_OPS_INLINE void EndStreaming() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

// Writes four adjacent vectors.
DNNL_OPS_INLINE void StoreFour(float* to, const Vec* values, bool stream) {
  if (stream) {
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) Stream(to + i * kLanes, values[i]);
  } else {
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) Store(to + i * kLanes, values[i]);
  }
}

}  // namespace dnnl_ops::simd
