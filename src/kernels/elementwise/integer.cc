// Whole numbers mostly hold shapes and indices, so they have one set of plain loops, on int64.
#include <cmath>
#include <type_traits>

#include "base/element_type.h"
#include "base/integer.h"
#include "kernels/elementwise/kernels.h"
#include "kernels/load_element.h"

namespace dnnl_ops {
namespace {

// `b` is `a` again in a function of one argument.
template <int kInputs, typename Formula>
void Loop(const MapBlock& block) {
  // A bound that is NaN is no bound.
  const int64_t p = std::isnan(block.p) ? INT64_MIN : Saturate<int64_t>(block.p);
  const int64_t q = std::isnan(block.q) ? INT64_MAX : Saturate<int64_t>(block.q);
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto input = [&](int index) {
      return static_cast<const int64_t*>(block.inputs[index]) +
             row * block.input_strides[index] / 8;
    };
    const int64_t* a = input(0);
    const int64_t* b = input(kInputs - 1);
    int64_t* output = static_cast<int64_t*>(block.output) + row * block.output_stride / 8;
    for (int64_t at = 0; at < columns; ++at) output[at] = Formula::Of(a[at], b[at], p, q);
  }
}

// Unsigned arithmetic wraps.
int64_t Product(uint64_t a, uint64_t b) { return static_cast<int64_t>(a * b); }
int64_t Sum(uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); }

// The processor traps on a divisor of 0, and on the lowest value over -1.
int64_t Quotient(int64_t a, int64_t b) { return b == 0 || b == -1 ? Product(a, b) : a / b; }
int64_t Rest(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

int64_t FlooredRest(int64_t a, int64_t b) {
  const int64_t rest = Rest(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t Power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t power = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits /= 2) {
    if (bits % 2 == 1) power = Product(power, base);
    base = Product(base, base);
  }
  return power;
}

// A negative count is taken as a large one, which shifts every bit out.
int64_t ShiftLeft(uint64_t a, uint64_t count) {
  return count < 64 ? static_cast<int64_t>(a << count) : 0;
}
int64_t ShiftRight(int64_t a, uint64_t count) { return a >> (count < 64 ? count : 63); }

template <typename Body>
void WithIntegerType(int dtype, const Body& body) {
  WithElementType(dtype, [&](auto type) {
    if constexpr (std::is_integral_v<decltype(type)>) body(type);
  });
}

}  // namespace

// Returns the kernel of an expression in a, b, p and q.
#define DNNL_OPS_RETURN_LOOP(inputs, expression)                                  \
  {                                                                               \
    struct Formula {                                                              \
      static int64_t Of([[maybe_unused]] int64_t a, [[maybe_unused]] int64_t b,   \
                        [[maybe_unused]] int64_t p, [[maybe_unused]] int64_t q) { \
        return (expression);                                                      \
      }                                                                           \
    };                                                                            \
    return &Loop<inputs, Formula>;                                                \
  }

// clang-format off
MapKernel IntegerKernel(EltwiseKind kind) {
  using Kind = EltwiseKind;
  switch (kind) {
    case Kind::kRelu: DNNL_OPS_RETURN_LOOP(1, Max(a, 0))
    case Kind::kClip:
    case Kind::kOpenClip: DNNL_OPS_RETURN_LOOP(1, Min(Max(a, p), q))
    case Kind::kThreshold: DNNL_OPS_RETURN_LOOP(1, a <= p ? q : a)
    case Kind::kAbs: DNNL_OPS_RETURN_LOOP(1, a < 0 ? Product(a, -1) : a)
    case Kind::kNegative: DNNL_OPS_RETURN_LOOP(1, Product(a, -1))
    case Kind::kSquare: DNNL_OPS_RETURN_LOOP(1, Product(a, a))
    case Kind::kSign: DNNL_OPS_RETURN_LOOP(1, Clamp(a, -1, 1))
    case Kind::kInvert: DNNL_OPS_RETURN_LOOP(1, ~a)
    case Kind::kFloor:
    case Kind::kCeil:
    case Kind::kTrunc:
    case Kind::kRoundTiesAway:
    case Kind::kRoundTiesDown:
    case Kind::kRoundTiesEven: DNNL_OPS_RETURN_LOOP(1, a)
    default: return nullptr;
  }
}

MapKernel IntegerKernel(BinaryKind kind) {
  using Kind = BinaryKind;
  switch (kind) {
    case Kind::kAdd: DNNL_OPS_RETURN_LOOP(2, Sum(a, Product(b, p)))
    case Kind::kMul: DNNL_OPS_RETURN_LOOP(2, Product(a, b))
    case Kind::kDiv: DNNL_OPS_RETURN_LOOP(2, Quotient(a, b))
    case Kind::kMaximum: DNNL_OPS_RETURN_LOOP(2, Max(a, b))
    case Kind::kMinimum: DNNL_OPS_RETURN_LOOP(2, Min(a, b))
    case Kind::kPrelu: DNNL_OPS_RETURN_LOOP(2, a > 0 ? a : Product(a, b))
    case Kind::kPower: DNNL_OPS_RETURN_LOOP(2, Power(a, b))
    case Kind::kFlooredMod: DNNL_OPS_RETURN_LOOP(2, FlooredRest(a, b))
    case Kind::kTruncatedMod: DNNL_OPS_RETURN_LOOP(2, Rest(a, b))
    case Kind::kEqual: DNNL_OPS_RETURN_LOOP(2, a == b)
    case Kind::kNotEqual: DNNL_OPS_RETURN_LOOP(2, a != b)
    case Kind::kLess: DNNL_OPS_RETURN_LOOP(2, a < b)
    case Kind::kLessEqual: DNNL_OPS_RETURN_LOOP(2, a <= b)
    case Kind::kAnd: DNNL_OPS_RETURN_LOOP(2, a != 0 && b != 0)
    case Kind::kOr: DNNL_OPS_RETURN_LOOP(2, a != 0 || b != 0)
    case Kind::kXor: DNNL_OPS_RETURN_LOOP(2, (a != 0) != (b != 0))
    case Kind::kBitAnd: DNNL_OPS_RETURN_LOOP(2, a & b)
    case Kind::kBitOr: DNNL_OPS_RETURN_LOOP(2, a | b)
    case Kind::kBitXor: DNNL_OPS_RETURN_LOOP(2, a ^ b)
    case Kind::kShiftLeft: DNNL_OPS_RETURN_LOOP(2, ShiftLeft(a, b))
    case Kind::kShiftRight: DNNL_OPS_RETURN_LOOP(2, ShiftRight(a, b))
    default: return nullptr;
  }
}
// clang-format on

#undef DNNL_OPS_RETURN_LOOP

void ConvertIntegers(int src_dtype, const void* src, int dst_dtype, void* dst, int64_t count) {
  WithIntegerType(src_dtype, [=](auto from_type) {
    WithIntegerType(dst_dtype, [=](auto to_type) {
      const auto* from = static_cast<const decltype(from_type)*>(src);
      auto* to = static_cast<decltype(to_type)*>(dst);
#pragma omp simd
      for (int64_t at = 0; at < count; ++at) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse)
        to[at] = static_cast<decltype(to_type)>(LoadElement(from + at));
      }
    });
  });
}

}  // namespace dnnl_ops
