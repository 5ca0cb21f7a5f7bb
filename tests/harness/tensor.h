// The tests' own arrays and element conversions, which share no code with the library's.
#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#include "dnnl_ops/registry.h"

namespace dnnl_ops::test {

using Values = std::vector<double>;

// In place of a type flag: whichever type the case is being run in.
constexpr int kCaseType = -1;

// Values in plain order.
struct Tensor {
  Tensor() = default;
  Tensor(const TShape& sizes, double fill);
  Tensor(const TShape& sizes, Values elements);

  dim_t size() const { return static_cast<dim_t>(values.size()); }
  double& operator[](dim_t index) { return values[index]; }
  double operator[](dim_t index) const { return values[index]; }

  TShape shape;
  Values values;
  int dtype = kCaseType;
};

bool IsFloating(int dtype);
// The distance from 1 to the next value of the type, or 0 if it is not floating.
double Epsilon(int dtype);
// The distance from 0 to the next value, likewise.
double SmallestPositive(int dtype);

// Floating types round to nearest, integers wrap, and bool is "not zero".
void Store(int dtype, void* base, dim_t offset, double value);
double Load(int dtype, const void* base, dim_t offset);
double RoundTo(int dtype, double value);
// What an array of `dtype` holds of it, as a backward call sees a saved output.
Tensor RoundTo(int dtype, Tensor tensor);

// For each element in plain order, `start` plus the sum of its indices times `strides`.
std::vector<dim_t> Offsets(const TShape& shape, const TShape& strides, dim_t start = 0);
std::vector<dim_t> Offsets(const Layout& layout);
TShape PlainStrides(const TShape& shape);
// Entry i of the result is entry order[i] of `tuple`.
TShape Permute(const TShape& tuple, const TShape& order);

// A new array that the library owns.
NDArray ToArray(const Tensor& tensor, int dtype = kFloat32);
NDArray ToArray(const Tensor& tensor, const Layout& layout, int dtype = kFloat32);
Values ValuesOf(const NDArray& array);

template <typename... Parts>
std::string Text(const Parts&... parts) {
  std::ostringstream text;
  text.precision(17);
  (text << ... << parts);
  return text.str();
}

}  // namespace dnnl_ops::test
