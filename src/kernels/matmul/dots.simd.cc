#include "kernels/matmul/dots.h"

#include <utility>

#include "kernels/simd/convert.h"

namespace dnnl_ops::brgemm {
namespace {

using namespace simd;

template <int kFirst, int... kLane>
DNNL_OPS_INLINE Vec EveryOther(const float* from, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(Load(from), Load(from + kLanes), (2 * kLane + kFirst)...);
}

// A block of kFew x kMany dot products. Rows from `end` on repeat the last one and are dropped.
template <typename T, int kFew, int kMany>
void DotBlock(const DotsArgs& args, int64_t first_few, int64_t first_many, int64_t end) {
  const float* few = args.few + first_few * args.few_stride;
  const T* many[kMany];
  DNNL_OPS_UNROLL
  for (int j = 0; j < kMany; ++j) {
    many[j] = static_cast<const T*>(args.many) + Min(first_many + j, end - 1) * args.many_stride;
  }
  Vec sums[kFew][kMany] = {};
  const auto add = [&](int64_t k, int64_t count) DNNL_OPS_ALWAYS {
    Vec few_values[kFew];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kFew; ++i) few_values[i] = LoadUpTo(few + i * args.few_stride + k, count);
    DNNL_OPS_UNROLL
    for (int j = 0; j < kMany; ++j) {
      const Vec value = LoadAsFloats(many[j] + k, count);
      DNNL_OPS_UNROLL
      for (int i = 0; i < kFew; ++i) sums[i][j] = Fma(few_values[i], value, sums[i][j]);
    }
  };
  const int64_t whole = args.depth / kLanes * kLanes;
  int64_t k = 0;
  if constexpr (kFew == 1 && std::is_same_v<T, Bfloat16>) {
    // Even and odd elements widen in one instruction each, where adjacent ones take two.
    for (; k + 2 * kLanes <= whole; k += 2 * kLanes) {
      const Vec even = EveryOther<0>(few + k, std::make_integer_sequence<int, kLanes>());
      const Vec odd = EveryOther<1>(few + k, std::make_integer_sequence<int, kLanes>());
      DNNL_OPS_UNROLL
      for (int j = 0; j < kMany; ++j) {
        const BitsVec pairs = LoadLanes<uint32_t>(many[j] + k, kLanes);
        sums[0][j] =
            Fma(odd, FromBits(pairs & 0xffff0000), Fma(even, FromBits(pairs << 16), sums[0][j]));
      }
    }
  }
  for (; k < whole; k += kLanes) add(k, kLanes);
  if (whole < args.depth) add(whole, args.depth - whole);

  DNNL_OPS_UNROLL
  for (int i = 0; i < kFew; ++i) {
    DNNL_OPS_UNROLL
    for (int j = 0; j < kMany; ++j) {
      if (first_many + j >= end) continue;
      float* c =
          args.c + (first_few + i) * args.c_few_stride + (first_many + j) * args.c_many_stride;
      float value = SumLanes(sums[i][j]);
      if (args.bias != nullptr) {
        value += args.bias[args.bias_along_few ? first_few + i : first_many + j];
      }
      *c = args.accumulate ? value + *c : value;
    }
  }
}

template <typename T>
void RunAs(const DotsArgs& args, int64_t begin, int64_t end) {
  if (args.few_rows == 1) {
    for (int64_t j = begin; j < end; j += 8) DotBlock<T, 1, 8>(args, 0, j, end);
    return;
  }
  for (int64_t j = begin; j < end; j += 4) {
    for (int64_t i = 0; i < args.few_rows;) {
      const int64_t left = args.few_rows - i;
      const bool pair = left == 2 || left == 4;
      pair ? DotBlock<T, 2, 4>(args, i, j, end) : DotBlock<T, 3, 4>(args, i, j, end);
      i += pair ? 2 : 3;
    }
  }
}

template <typename T, int kRows>
void AddRows(const RowSumArgs& args, int64_t first) {
  const T* rows = static_cast<const T*>(args.rows) + first * args.stride;
  const int64_t stride = args.stride;
  const int64_t columns = args.columns;
  float* const sums = args.sums;
  Vec factor[kRows];
  DNNL_OPS_UNROLL
  for (int row = 0; row < kRows; ++row) factor[row] = Splat(args.factors[first + row]);
  const auto add = [&](int64_t at, int64_t count) DNNL_OPS_ALWAYS {
    Vec sum = Load(sums + at);
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row)
      sum = Fma(factor[row], LoadAsFloats(rows + row * stride + at, count), sum);
    Store(sums + at, sum);
  };
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) add(column, kLanes);
  if (column < columns) add(column, columns - column);
}

template <typename T>
void AddAllRows(const RowSumArgs& args) {
  constexpr int kRowsAtOnce = 8;
  int64_t row = 0;
  for (; row + kRowsAtOnce <= args.depth; row += kRowsAtOnce) AddRows<T, kRowsAtOnce>(args, row);
  for (; row < args.depth; ++row) AddRows<T, 1>(args, row);
}

void RunRowSum(const RowSumArgs& args) {
  const int dtype = args.rows_dtype;
  (dtype == kFloat32   ? AddAllRows<float>
   : dtype == kFloat16 ? AddAllRows<Float16>
                       : AddAllRows<Bfloat16>)(args);
}

void Run(const DotsArgs& args, int64_t begin, int64_t end) {
  const int dtype = args.many_dtype;
  (dtype == kFloat32   ? RunAs<float>
   : dtype == kFloat16 ? RunAs<Float16>
                       : RunAs<Bfloat16>)(args, begin, end);
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(DotsKernels, &Run, &RunRowSum)

}  // namespace dnnl_ops::brgemm
