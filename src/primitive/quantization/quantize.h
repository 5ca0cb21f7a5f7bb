// Conversions between real numbers and their quantized forms.
#pragma once

#include <optional>

#include "kernels/axis_shape.h"
#include "kernels/quantization/convert.h"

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

}  // namespace dnnl_ops
