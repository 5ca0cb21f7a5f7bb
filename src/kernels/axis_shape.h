#pragma once

#include <cstdint>

namespace dnnl_ops {

// A dense array seen as (outer, axis, inner). It has outer * inner rows of `axis` elements, and a
// row's elements lie `inner` apart. Any size may be 0.
struct AxisShape {
  int64_t outer;
  int64_t axis;
  int64_t inner;

  [[gnu::always_inline]] constexpr int64_t rows() const { return outer * inner; }
  [[gnu::always_inline]] constexpr int64_t size() const { return outer * axis * inner; }
};

}  // namespace dnnl_ops
