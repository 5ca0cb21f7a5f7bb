// The types, scales, zero points and ranges that the quantized operators take.
#pragma once

#include <algorithm>

#include "kernels/quantization/epilogue.h"
#include "operator/attributes.h"
#include "operator/call.h"

namespace dnnl_ops::quantization {

using TypeList = std::initializer_list<int>;
constexpr TypeList kByteTypes = {kInt8, kUint8};
constexpr TypeList kIntegerTypes = {kInt8, kUint8, kInt32};
constexpr TypeList kRealTypes = {kFloat32, kFloat16, kBfloat16};

std::vector<Choice> ChoicesOf(TypeList types);
// For an attribute, since a caller may have filled the struct itself.
void CheckOutType(int dtype, TypeList types);
// The input's type, which must be listed. Inference fills in `usual`, if that is given.
int TypeAmong(Node& node, int input, TypeList types, int usual = kUnknownType);

// The input has one element, or is a vector of `channels`. Inference fills in (1).
void HasOneOrEach(Node& node, int input, dim_t channels = 1);
// The inputs from `first` on, and all outputs but the first, are the float32 bounds of ranges.
void RangeTypes(Node& node, int first);
void RangeShapes(Node& node, int first);

// A copy in scratch with an entry for each channel, and kColumnSlack zeros after them.
float* ReadScales(Call& call, int input, int64_t channels);
int32_t* ReadIntegers(Call& call, int input, int64_t channels);
template <typename T>
T* Zeros(Call& call, int64_t channels) {
  T* zeros = call.scratch().Take<T>(channels + int8::kColumnSlack);
  std::fill_n(zeros, channels + int8::kColumnSlack, T{0});
  return zeros;
}
float ReadScale(Call& call, int input);
int32_t ReadInteger(Call& call, int input);

// These read a scale and, from the next input, a zero point. The first gives the terms of a sum of
// bytes in steps of the output's scale, and refuses one that could overflow.
int8::ByteTerm ReadTerm(Call& call, int scale, float output_scale);
// The scale's sign is applied last, so that the relu sees that of the real result.
int8::ByteForm ReadByteForm(Call& call, int scale, bool relu);

struct Bounds {
  float min;
  float max;

  float Magnitude() const;
  // What one unit of an integer type is worth, if its largest value stands for Magnitude().
  float Step(int dtype) const { return Magnitude() / LargestOf(dtype); }
  static float LargestOf(int dtype);
};
// From two adjacent inputs.
Bounds ReadBounds(Call& call, int input);
// To outputs 1 and 2.
void WriteBounds(Call& call, Bounds bounds);

}  // namespace dnnl_ops::quantization
