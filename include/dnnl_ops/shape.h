#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <type_traits>

#include "dnnl_ops/export.h"

namespace dnnl_ops {

using dim_t = int64_t;

/// The sizes of an array's axes, or any other short tuple of integers. It never allocates.
/// Rank 0 is a scalar, and a size of 0 makes an empty array.
class DNNL_OPS_API TShape {
 public:
  /// Asking for more axes throws.
  static constexpr int kMaxRank = 16;

  TShape() = default;
  TShape(std::initializer_list<dim_t> sizes) : TShape(sizes.begin(), sizes.end()) {}
  /// `rank` axes of size `fill`. Rank -1 stands for a shape that is not known yet.
  TShape(int rank, dim_t fill);
  template <typename Iterator, typename = std::enable_if_t<!std::is_arithmetic_v<Iterator>>>
  TShape(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(static_cast<dim_t>(*first));
  }

  /// What InferShape fills in.
  static TShape Unknown() { return TShape(-1, 0); }

  int ndim() const { return rank_; }
  dim_t operator[](int axis) const { return sizes_[axis]; }
  dim_t& operator[](int axis) { return sizes_[axis]; }
  const dim_t* begin() const { return sizes_; }
  const dim_t* end() const { return sizes_ + (rank_ < 0 ? 0 : rank_); }
  dim_t* begin() { return sizes_; }
  dim_t* end() { return sizes_ + (rank_ < 0 ? 0 : rank_); }
  void push_back(dim_t size);

  /// The number of elements. Throws if the shape is unknown, a size is negative or it overflows.
  size_t Size() const;
  /// The product of the sizes of axes [from, to), checked likewise.
  size_t ProdShape(int from, int to) const;

  bool operator==(const TShape& other) const {
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (sizes_[axis] != other.sizes_[axis]) return false;
    }
    return true;
  }
  bool operator!=(const TShape& other) const { return !(*this == other); }

 private:
  int rank_ = 0;
  dim_t sizes_[kMaxRank] = {};
};

/// Prints "(2,3)".
DNNL_OPS_API std::ostream& operator<<(std::ostream& stream, const TShape& shape);

}  // namespace dnnl_ops
