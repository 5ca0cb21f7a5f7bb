// Kernels that treat every element alike. An output may be exactly one of the inputs.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"
#include "kernels/elementwise/kind.h"

namespace dnnl_ops {

constexpr int kMostMapInputs = 3;

// Rows of adjacent elements. Strides go from row to row, count bytes, and may be zero.
struct MapBlock {
  const void* inputs[kMostMapInputs];
  int64_t input_strides[kMostMapInputs];
  void* output;
  int64_t output_stride;
  int64_t rows;
  int64_t columns;
  // For the cheap binary kernels: the second input has one float, or double, to a row.
  bool row_scalars;
  // Whether the output had better go past the caches. The caller must then call EndStreaming.
  bool stream;
  double p;
  double q;
};

using MapKernel = void (*)(const MapBlock& block);

struct EltwiseKernels {
  static constexpr const char* kName = "eltwise";
  template <Isa>
  static const EltwiseKernels& For();
  static const EltwiseKernels& Float64();

  struct Function {
    // From x to y, and from dy and the saved array to dx.
    MapKernel forward;
    MapKernel backward;
  };

  // By kind.
  Function functions[kEltwiseKinds];
  // These widen in registers. Only relu and clip have them, and not on the portable path.
  Function bfloat16[kEltwiseKinds];
  Function float16[kEltwiseKinds];

  // (a - b) p
  MapKernel scaled_difference;
};

struct BinaryKernels {
  static constexpr const char* kName = "binary";
  template <Isa>
  static const BinaryKernels& For();
  static const BinaryKernels& Float64();

  MapKernel forward[kBinaryKinds];
  // The comparisons from kEqual on, with an output of bool.
  MapKernel compare[kComparisons];
  MapKernel partial[kPartialKinds];
  // These widen in registers. They are null on the portable path.
  MapKernel bfloat16[kCheapBinaryKinds];
  MapKernel float16[kCheapBinaryKinds];
  // x + gain sin(frequency x)^2, from x, frequency and gain.
  MapKernel snake;
};

// Kernels that only move elements, by the base 2 logarithm of their size.
struct PickKernels {
  static constexpr const char* kName = "pick";
  template <Isa>
  static const PickKernels& For();

  // How far `spread` may write past the end.
  static constexpr int64_t kSlackBytes = 64;

  MapKernel copy[4];
  // a ? b : c, for a bool a.
  MapKernel select[4];
  // Repeats each of `count` values.
  void (*spread[4])(const void* src, int64_t count, int64_t repeats, void* dst);
};

// The draws are a function of `key` and the index. `count` is below 2^32.
struct RandomKernels {
  static constexpr const char* kName = "random";
  template <Isa>
  static const RandomKernels& For();

  // Multiples of 2^-24 below 1.
  void (*uniform)(uint64_t key, float* dst, int64_t count);
  // Standard normal numbers. It fills whole groups, for which `dst` must have room.
  void (*normal)(uint64_t key, float* dst, int64_t count);
  static constexpr int64_t kNormalGroup = 32;
};

// On int64, which wraps. Null for a kind whose results are not whole numbers.
MapKernel IntegerKernel(EltwiseKind kind);
MapKernel IntegerKernel(BinaryKind kind);
// Between integer types and bool. Integers wrap.
void ConvertIntegers(int src_dtype, const void* src, int dst_dtype, void* dst, int64_t count);

}  // namespace dnnl_ops
