#include "harness/random.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace dnnl_ops::test {

// SplitMix64.
uint64_t Random::Bits() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

dim_t Random::Int(dim_t low, dim_t high) {
  return low + static_cast<dim_t>(Bits() % static_cast<uint64_t>(high - low + 1));
}

dim_t Random::Size(dim_t most) {
  if (most >= 9 && OneIn(3)) {
    const dim_t multiple = 8 * Int(1, Int(1, (most - 1) / 8));
    return multiple + Int(-1, 1);
  }
  return Int(1, OneIn(2) ? most : Int(1, most));
}

TShape Random::Shape(int rank, dim_t most_elements) {
  TShape shape;
  for (int left = rank; left > 0; --left) {
    const auto even_share = static_cast<dim_t>(std::pow(most_elements, 1.0 / left));
    shape.push_back(Size(std::min(most_elements, 3 * even_share)));
    most_elements /= shape[rank - left];
  }
  return Permute(shape, Permutation(rank));
}

TShape Random::Permutation(int rank) {
  TShape order;
  for (int axis = 0; axis < rank; ++axis) {
    order.push_back(axis);
    std::swap(order[axis], order[static_cast<int>(Int(0, axis))]);
  }
  return order;
}

Tensor Random::Normal(const TShape& shape, double deviation, double mean) {
  // int64 stops short of its top bytes, so that sums stay exact in a double.
  if (!IsFloating(dtype_)) deviation *= dtype_ == kInt64 ? 0x1p44 : dtype_ == kInt32 ? 0x1p29 : 50;
  Tensor tensor(shape, 0.0);
  for (double& value : tensor.values) {
    const uint64_t bits = Bits();
    // Four uniform numbers add up to a variance of 1/3.
    const uint64_t sum =
        (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    const double normal = (static_cast<double>(sum) / 0xffff - 2) * std::sqrt(3.0);
    value = mean + deviation * (normal + std::copysign(1e-3, normal));
    value = dtype_ == kBool ? value > 0 : RoundTo(dtype_, value);
  }
  return tensor;
}

void Random::Poison(Tensor* tensor) {
  for (dim_t left = std::min(Int(1, 3), tensor->size()); left > 0; --left) {
    const dim_t index = Int(0, tensor->size() - 1);
    (*tensor)[index] = RoundTo(dtype_, Pick<double>({NAN, INFINITY, -INFINITY}));
  }
}

}  // namespace dnnl_ops::test
