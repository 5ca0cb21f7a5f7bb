// Data and arithmetic that the tests of the quantized operators share.
#pragma once

#include <algorithm>
#include <cmath>

#include "harness/harness.h"

namespace dnnl_ops::test {

inline Tensor Typed(int dtype, Tensor tensor) {
  tensor.dtype = dtype;
  return tensor;
}
inline Tensor Scalar(int dtype, double value) { return Typed(dtype, Tensor({1}, value)); }

// The definitions say where float32 rounds, and that decides ties.
inline double Single(double value) { return static_cast<float>(value); }

inline dim_t Lowest(int dtype) { return dtype == kInt8 ? -128 : dtype == kUint8 ? 0 : -(1 << 20); }
inline dim_t Highest(int dtype) { return dtype == kInt8 ? 127 : dtype == kUint8 ? 255 : 1 << 20; }
inline double Saturated(int dtype, double value) {
  return std::clamp<double>(value, Lowest(dtype), Highest(dtype));
}

// Now and then only the type's extremes, which overflow whatever is too narrow.
inline Tensor Integers(Random& random, int dtype, const TShape& shape) {
  Tensor tensor = Typed(dtype, Tensor(shape, 0.0));
  const bool extreme = random.OneIn(5);
  for (double& value : tensor.values) {
    value = extreme ? random.Pick({Lowest(dtype), Highest(dtype)})
                    : random.Int(Lowest(dtype), Highest(dtype));
  }
  return tensor;
}

// Within a factor of two of `usual`. Powers of two make ties common.
inline Tensor Scales(Random& random, int dtype, const TShape& shape, double usual) {
  Tensor tensor = Typed(dtype, Tensor(shape, std::exp2(std::round(std::log2(usual)))));
  if (random.OneIn(3)) return tensor;
  for (double& value : tensor.values) value = RoundTo(dtype, usual * random.Int(500, 2000) / 1000);
  return tensor;
}

// The shape of a scale or zero point: one element, or one for each channel.
inline TShape OneOrEach(Random& random, dim_t channels) {
  return random.OneIn(3) ? random.Pick({TShape{}, TShape{1}}) : TShape{channels};
}
inline double At(const Tensor& tensor, dim_t channel) {
  return tensor[tensor.size() == 1 ? 0 : channel];
}

// An operand of a sum of bytes, or the form of its result.
struct ByteForm {
  ByteForm(Random& random, int dtype, double usual_scale)
      : scale(Scales(random, kFloat32, OneOrEach(random, 1), usual_scale)),
        zero(Integers(random, dtype, OneOrEach(random, 1))) {
    if (random.OneIn(6)) scale[0] = -scale[0];
  }
  ByteForm(Tensor given_scale, Tensor given_zero)
      : scale(std::move(given_scale)), zero(std::move(given_zero)) {}

  // A byte of this form, in steps of another's scale.
  double StepsOf(double byte, const ByteForm& output) const {
    return Single((byte - zero[0]) * Single(scale[0] / output.scale[0]));
  }
  double Rounded(double steps, bool relu) const {
    if (relu) steps = scale[0] > 0 ? std::max(0.0, steps) : std::min(0.0, steps);
    return Saturated(zero.dtype, std::nearbyint(Single(steps)) + zero[0]);
  }

  Tensor scale;
  Tensor zero;
};

}  // namespace dnnl_ops::test
