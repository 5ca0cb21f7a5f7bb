// Conversions between real numbers and their quantized forms, and sums that stay in 8 bits.
#pragma once

#include <optional>

#include "kernels/axis_shape.h"
#include "kernels/quantization/convert.h"
#include "kernels/quantization/epilogue.h"
#include "primitive/window/windows.h"

namespace dnnl_ops {

// Each side that is quantized has a mapping, with an entry for each position on the shape's axis.
struct Conversion {
  AxisShape shape;
  int src_dtype;
  std::optional<int8::Mapping> src;
  int dst_dtype;
  std::optional<int8::Mapping> dst;
  int8::Rounding rounding = int8::Rounding::kMultiplyToEven;
};

// Between two quantized forms the values pass through float32, and `dst` may be `src`.
void RunConversion(const Conversion& conversion, const void* src, void* dst);

// Leaves out NaN. With no other value both are 0.
int8::Extremes FindExtremes(int dtype, const void* src, int64_t count);

// `dst` may be either operand.
void RunByteAddition(const int8::ByteAddition& addition, const uint8_t* lhs, const uint8_t* rhs,
                     uint8_t* dst, int64_t count);

// Average pooling of channels-last bytes, to float32 if `form` is null. No window has more than
// int8::kMostWindowTaps taps.
void RunByteAverages(const WindowProblem& problem, const uint8_t* src, int8::ByteTerm term,
                     const int8::ByteForm* form, void* dst);

}  // namespace dnnl_ops
