#pragma once

#include <cstddef>
#include <iosfwd>

#include "dnnl_ops/export.h"
#include "dnnl_ops/shape.h"

namespace dnnl_ops {

/// Where each element of a logical shape lies in memory: a stride per axis, counted in elements,
/// and an optional innermost block of axis 1. Element (n, c, h, w) is at
///   n * strides[0] + (c / block) * strides[1] + h * strides[2] + w * strides[3] + c % block.
class DNNL_OPS_API Layout {
 public:
  /// A scalar.
  Layout() = default;

  /// Dense and row-major.
  static Layout Plain(const TShape& shape);
  /// Dense with axis 1 innermost (NWC, NHWC, NDHWC). Plain below rank 3.
  static Layout ChannelsLast(const TShape& shape);
  /// Dense, with the axes stored in `order`, outermost first.
  static Layout Permuted(const TShape& shape, const TShape& order);
  /// nChw8c, nChw16c and their kin in any rank from 2. `block` is 8 or 16. The last block is
  /// padded.
  static Layout Blocked(const TShape& shape, int block);
  /// Any strides that are not negative. An array whose elements coincide can only be read.
  static Layout Strided(const TShape& shape, const TShape& strides, int block = 1);

  const TShape& shape() const { return shape_; }
  const TShape& strides() const { return strides_; }
  /// 1 unless the layout is blocked.
  int block() const { return block_; }

  /// A layout can be both, as when there is one channel or one pixel.
  bool IsPlain() const { return plain_; }
  bool IsChannelsLast() const { return channels_last_; }
  /// Whether the elements fill their span exactly: no gap, no padding and no overlap.
  bool IsDense() const { return dense_; }
  /// The number of elements, as shape().Size() gives it.
  size_t Size() const { return size_; }
  /// How many elements a buffer in this layout must hold, padding included.
  size_t Span() const { return span_; }
  /// The position of the element at a logical index.
  dim_t Offset(const TShape& index) const;

  /// Equal layouts have one shape and put every element in the same place.
  bool operator==(const Layout& other) const;
  bool operator!=(const Layout& other) const { return !(*this == other); }

 private:
  Layout(const TShape& shape, const TShape& strides, int block);

  TShape shape_;
  TShape strides_;
  size_t size_ = 1;
  size_t span_ = 1;
  int block_ = 1;
  bool plain_ = true;
  bool channels_last_ = true;
  bool dense_ = true;
};

/// Prints the shape and "plain", "channels-last", "blocked8", "blocked16" or the strides.
DNNL_OPS_API std::ostream& operator<<(std::ostream& stream, const Layout& layout);

}  // namespace dnnl_ops
