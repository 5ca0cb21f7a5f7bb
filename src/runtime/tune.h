#pragma once
#include <cstdint>
#include <cstdlib>
namespace dnnl_ops {
__attribute__((visibility("default"))) inline int tune_generation = 1;
}
#define TUNE(name, value)                                 \
  ([&] {                                                  \
    static int seen = 0;                                  \
    static int64_t parsed;                                \
    if (__builtin_expect(seen != tune_generation, 0)) {   \
      const char* text = std::getenv(name);               \
      parsed = text ? std::atoll(text) : INT64_MIN;       \
      seen = tune_generation;                             \
    }                                                     \
    return parsed != INT64_MIN ? parsed : int64_t(value); \
  }())
