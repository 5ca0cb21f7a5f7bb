// The functions of two arguments and their partial derivatives.
#include <utility>

#include "kernels/elementwise/formulas.h"
#include "kernels/elementwise/loop.h"

namespace dnnl_ops {
namespace simd {
namespace {

template <typename V>
DNNL_OPS_INLINE V Truth(const V& x) {
  return IfEqual(x, V(0), V(0), V(1));
}

template <BinaryKind kKind, typename V>
DNNL_OPS_INLINE V Combine(const V& a, const V& b, [[maybe_unused]] const V& p) {
  using Kind = BinaryKind;
  if constexpr (kKind == Kind::kAdd) return Fma(b, p, a);
  if constexpr (kKind == Kind::kMul) return a * b;
  if constexpr (kKind == Kind::kDiv) return a / b;
  if constexpr (kKind == Kind::kMaximum) return IfEqual(b, b, Maximum(b, a), b);
  if constexpr (kKind == Kind::kMinimum) return IfEqual(b, b, Minimum(b, a), b);
  if constexpr (kKind == Kind::kPrelu) return Activate<EltwiseKind::kLeaky>(a, b);
  if constexpr (kKind == Kind::kScaledMul) return a * (b * p);
  if constexpr (kKind == Kind::kPower) return Power(a, b);
  if constexpr (kKind == Kind::kFlooredMod) {
    const V rest = Remainder(a, b);
    return IfEqual(b, V(0), p, IfAbove(V(0), IfSignSet(b, -rest, rest), rest + b, rest));
  }
  if constexpr (kKind == Kind::kTruncatedMod) return IfEqual(b, V(0), p, Remainder(a, b));
  if constexpr (kKind == Kind::kEqual) return IfEqual(a, b, V(1), V(0));
  if constexpr (kKind == Kind::kNotEqual) return IfEqual(a, b, V(0), V(1));
  if constexpr (kKind == Kind::kLess) return IfAbove(b, a, V(1), V(0));
  if constexpr (kKind == Kind::kLessEqual) return IfAtLeast(b, a, V(1), V(0));
  if constexpr (kKind == Kind::kAnd) return IfEqual(a, V(0), V(0), Truth(b));
  if constexpr (kKind == Kind::kOr) return IfEqual(a, V(0), Truth(b), V(1));
  if constexpr (kKind == Kind::kXor) return Abs(Truth(a) - Truth(b));
}

template <PartialKind kKind, typename V>
DNNL_OPS_INLINE V Differentiate(const V& dy, const V& a, const V& b, [[maybe_unused]] const V& p,
                                [[maybe_unused]] const V& q) {
  using Kind = PartialKind;
  if constexpr (kKind == Kind::kDivisor) return -dy * (a / b / b);
  if constexpr (kKind == Kind::kGreater) {
    const V share = IfAbove(a, b, V(1), IfAbove(b, a, V(0), IfEqual(a, b, p, q)));
    return IfAbove(share, V(0), dy * share, V(0));
  }
  if constexpr (kKind == Kind::kPreluData) return Gradient<EltwiseKind::kLeaky>(dy, a, b);
  if constexpr (kKind == Kind::kPreluSlope) return IfAbove(a, V(0), V(0), dy * a);
  if constexpr (kKind == Kind::kBase) return IfEqual(b, V(0), V(0), dy * (b * Power(a, b - V(1))));
  if constexpr (kKind == Kind::kExponent) {
    const V general = dy * (Power(a, b) * AnyLog(a));
    return IfEqual(a, V(0), IfAtLeast(b, V(0), V(0), general), general);
  }
  if constexpr (kKind == Kind::kFlooredModulus) return -dy * Floor(a / b);
  if constexpr (kKind == Kind::kTruncatedModulus) return -dy * Trunc(a / b);
}

// The block is a copy, which stores cannot change.
template <typename T, typename Formula>
DNNL_OPS_INLINE void MapWithRowScalars(const MapBlock block, const Formula& formula) {
  for (int64_t row = 0; row < block.rows; ++row) {
    Real<T> b = *InputRow<Real<T>>(block, 1, row);
    if (std::is_same_v<T, Bfloat16> && b != b) b = kQuietNan;  // As StorePack needs it.
    MapRow<Loop::kOverlapped>(
        block.columns, block.stream,
        [&](auto a) DNNL_OPS_ALWAYS { return formula(a, decltype(a)(b)); },
        OutputRow<T>(block, row), InputRow<T>(block, 0, row));
  }
}

template <typename T, BinaryKind kKind>
void Forward(const MapBlock& block) {
  constexpr bool kCheap = IsCheap(kKind);
  constexpr bool kSlow = kKind >= BinaryKind::kPower && !IsPredicate(kKind);
  constexpr Loop kLoop = kCheap ? Loop::kOverlapped : kSlow ? Loop::kShort : Loop::kUnrolled;
  const Real<T> p = block.p;
  const auto formula = [=](auto a, auto b)
                           DNNL_OPS_ALWAYS { return Combine<kKind, decltype(a)>(a, b, p); };
  if constexpr (kCheap) {
    if (block.row_scalars) return MapWithRowScalars<T>(block, formula);
  }
  Map<T, T, kLoop, 0, 1>(block, formula);
}

template <typename T, BinaryKind kKind>
void Compare(const MapBlock& block) {
  Map<T, bool, Loop::kUnrolled, 0, 1>(
      block, [](auto a, auto b) DNNL_OPS_ALWAYS { return Combine<kKind, decltype(a)>(a, b, 0); });
}

template <typename T, PartialKind kKind>
void Partial(const MapBlock& block) {
  const T p = block.p, q = block.q;
  Map<T, T, (kKind < PartialKind::kBase ? Loop::kUnrolled : Loop::kShort), 0, 1, 2>(
      block, [=](auto dy, auto a, auto b)
                 DNNL_OPS_ALWAYS { return Differentiate<kKind, decltype(a)>(dy, a, b, p, q); });
}

template <typename T>
void Snake(const MapBlock& block) {
  Map<T, T, Loop::kUnrolled, 0, 1, 2>(block, [](auto x, auto frequency, auto gain) DNNL_OPS_ALWAYS {
    const auto sine = Sinusoid<false>(frequency * x);
    return x + gain * (sine * sine);
  });
}

template <typename Half, BinaryKind kKind>
constexpr MapKernel HalfKernel() {
  if constexpr (kIsa == Isa::kPortable) {
    return nullptr;
  } else {
    return &Forward<Half, kKind>;
  }
}

template <typename T, int... kKinds, int... kPartials, int... kCheap>
constexpr BinaryKernels MakeKernels(std::integer_sequence<int, kKinds...>,
                                    std::integer_sequence<int, kPartials...>,
                                    std::integer_sequence<int, kCheap...>) {
  return {{&Forward<T, static_cast<BinaryKind>(kKinds)>...},
          {&Compare<T, BinaryKind::kEqual>, &Compare<T, BinaryKind::kNotEqual>,
           &Compare<T, BinaryKind::kLess>, &Compare<T, BinaryKind::kLessEqual>},
          {&Partial<T, static_cast<PartialKind>(kPartials)>...},
          {HalfKernel<Bfloat16, static_cast<BinaryKind>(kCheap)>()...},
          {HalfKernel<Float16, static_cast<BinaryKind>(kCheap)>()...},
          &Snake<T>};
}

template <typename T>
constexpr BinaryKernels kKernels =
    MakeKernels<T>(std::make_integer_sequence<int, kBinaryKinds>(),
                   std::make_integer_sequence<int, kPartialKinds>(),
                   std::make_integer_sequence<int, kCheapBinaryKinds>());

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(BinaryKernels)

}  // namespace dnnl_ops
