// Seeded choices and data, the same with every standard library.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "harness/tensor.h"

namespace dnnl_ops::test {

class Random {
 public:
  explicit Random(uint64_t seed, int dtype = kFloat32) : state_(seed), dtype_(dtype) {}

  // The type that the case is run in. Normal() gives only values that it holds exactly.
  int dtype() const { return dtype_; }

  uint64_t Bits();
  // Both ends included.
  dim_t Int(dim_t low, dim_t high);
  bool OneIn(int count) { return Int(1, count) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Int(0, static_cast<dim_t>(choices.size()) - 1)];
  }
  // From 1 to `most`, with small sizes and the neighbours of vector widths the likeliest.
  dim_t Size(dim_t most);
  // `rank` axes, with at most `most_elements` elements.
  TShape Shape(int rank, dim_t most_elements);
  TShape Permutation(int rank);

  // Close to a standard normal, and never so near 0 that a finite difference would step over a
  // kink there. Integer types get a range that fills their bytes.
  Tensor Normal(const TShape& shape, double deviation = 1, double mean = 0);
  // Replaces one to three elements with NaN or an infinity.
  void Poison(Tensor* tensor);

 private:
  uint64_t state_;
  int dtype_;
};

}  // namespace dnnl_ops::test
