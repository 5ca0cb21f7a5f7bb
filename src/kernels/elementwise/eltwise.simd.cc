#include <utility>

#include "kernels/elementwise/formulas.h"
#include "kernels/elementwise/loop.h"

namespace dnnl_ops {
namespace simd {
namespace {

// Unrolled for the activations, and for what networks spell their own activations with.
constexpr Loop LoopFor(EltwiseKind kind) {
  using Kind = EltwiseKind;
  const bool common =
      kind <= Kind::kSquare || kind == Kind::kErf || kind == Kind::kLog || kind == Kind::kSin;
  return common && kind != Kind::kTan ? Loop::kUnrolled : Loop::kShort;
}

template <typename T, EltwiseKind kKind>
void Forward(const MapBlock& block) {
  constexpr Loop kLoop = LoopFor(kKind);
  const Real<T> p = block.p, q = block.q;
  Map<T, T, kLoop, 0>(
      block, [=](auto x) DNNL_OPS_ALWAYS { return Activate<kKind, decltype(x)>(x, p, q); });
}

template <typename T, EltwiseKind kKind>
void Backward(const MapBlock& block) {
  constexpr Loop kLoop = LoopFor(kKind);
  const Real<T> p = block.p, q = block.q;
  Map<T, T, kLoop, 0, 1>(block, [=](auto dy, auto saved) DNNL_OPS_ALWAYS {
    return Gradient<kKind, decltype(dy)>(dy, saved, p, q);
  });
}

template <typename T>
void ScaledDifference(const MapBlock& block) {
  const T scale = block.p;
  Map<T, T, Loop::kUnrolled, 0, 1>(block,
                                   [=](auto a, auto b) DNNL_OPS_ALWAYS { return (a - b) * scale; });
}

template <typename T, EltwiseKind kKind>
constexpr EltwiseKernels::Function MakeFunction() {
  using Kind = EltwiseKind;
  constexpr bool kBounds = kKind == Kind::kRelu || kKind == Kind::kClip || kKind == Kind::kOpenClip;
  if constexpr (kIsHalf<T> && (!kBounds || kIsa == Isa::kPortable)) {
    return {nullptr, nullptr};
  } else if constexpr (IsStep(kKind)) {
    return {&Forward<T, kKind>, nullptr};
  } else {
    return {&Forward<T, kKind>, &Backward<T, kKind>};
  }
}

template <typename T, int... kKinds>
constexpr EltwiseKernels MakeKernels(std::integer_sequence<int, kKinds...>) {
  return {{MakeFunction<T, static_cast<EltwiseKind>(kKinds)>()...},
          {MakeFunction<Bfloat16, static_cast<EltwiseKind>(kKinds)>()...},
          {MakeFunction<Float16, static_cast<EltwiseKind>(kKinds)>()...},
          &ScaledDifference<T>};
}

template <typename T>
constexpr EltwiseKernels kKernels =
    MakeKernels<T>(std::make_integer_sequence<int, kEltwiseKinds>());

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(EltwiseKernels)

}  // namespace dnnl_ops
