// Elementwise conversions between real numbers and their quantized forms.
#pragma once

#include <cstdint>

#include "runtime/target.h"

namespace dnnl_ops::int8 {

// How integers stand for real numbers. The arrays have one entry, or one for each element.
struct Mapping {
  const float* scales;
  const int32_t* zeros;
  // The real number at the zero point. Adding this one changes nothing, not even the sign of 0.
  float origin = -0.0f;
};

enum class Rounding {
  kDivideToEven,    // (x - origin) / scale, with ties to even
  kMultiplyToEven,  // (x - origin) * scale, likewise
  kMultiplyAway,    // The same with ties away from 0, and int8 stops at -127.
};

struct ConvertArgs {
  int src_dtype;
  const void* src;
  int dst_dtype;
  void* dst;
  int64_t count;
  Mapping mapping;
  bool per_element;
};

struct Extremes {
  float least;
  float most;
  bool has_nan = false;
};

// Real numbers are float32, float16 or bfloat16.
struct ConvertKernels {
  static constexpr const char* kName = "quantization";
  template <Isa>
  static const ConvertKernels& For();

  // To int8 or uint8, saturating. NaN gives the zero point.
  void (*quantize)(const ConvertArgs& args, Rounding rounding);
  // (q - zero) * scale + origin, from int8, uint8 or int32.
  void (*dequantize)(const ConvertArgs& args);
  // Of real numbers or int32, leaving out NaN. Of none they are +infinity and -infinity.
  Extremes (*extremes)(int dtype, const void* src, int64_t count);
};

}  // namespace dnnl_ops::int8
