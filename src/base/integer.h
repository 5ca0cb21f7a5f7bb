// Index arithmetic. Always inlined, so that files built for a wider ISA may use it.
#pragma once

#include <cstdint>

namespace dnnl_ops {

// For a >= 0 and b > 0.
[[gnu::always_inline]] constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
[[gnu::always_inline]] constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

[[gnu::always_inline]] constexpr int64_t Min(int64_t a, int64_t b) { return a < b ? a : b; }
[[gnu::always_inline]] constexpr int64_t Max(int64_t a, int64_t b) { return a > b ? a : b; }
[[gnu::always_inline]] constexpr int64_t Clamp(int64_t value, int64_t low, int64_t high) {
  return Max(low, Min(value, high));
}

// The size of the fewest even chunks of `total` that are at most `most`.
[[gnu::always_inline]] constexpr int64_t EvenChunk(int64_t total, int64_t most) {
  return CeilDiv(total, CeilDiv(total, most));
}

struct Range {
  int64_t begin;
  int64_t end;
  [[gnu::always_inline]] constexpr int64_t size() const { return end - begin; }
};

// Part `index` of [0, total) cut into `parts` whose sizes differ by at most one.
[[gnu::always_inline]] constexpr Range EvenPart(int64_t total, int64_t parts, int64_t index) {
  const int64_t size = total / parts;
  const int64_t longer = total % parts;
  const int64_t begin = index * size + Min(index, longer);
  return {begin, begin + size + (index < longer ? 1 : 0)};
}

}  // namespace dnnl_ops
