#pragma once

#include <algorithm>
#include <vector>

#include "harness/operand.h"

namespace dnnl_ops::test {

// A plain array that ends at an unmapped page.
template <typename T>
class Guarded {
 public:
  explicit Guarded(const std::vector<T>& values)
      : size_(static_cast<dim_t>(values.size())),
        array_(WrapGuarded(Layout::Plain({size_}), TypeFlagOf<T>(), true)),
        data_(array_.Write().template data<T>()) {
    std::copy(values.begin(), values.end(), data_);
  }
  Guarded(dim_t size, T fill) : Guarded(std::vector<T>(size, fill)) {}

  T* data() const { return data_; }
  T& operator[](dim_t index) const { return data_[index]; }
  std::vector<T> values() const { return {data_, data_ + size_}; }

 private:
  dim_t size_;
  NDArray array_;
  T* data_;
};

}  // namespace dnnl_ops::test
