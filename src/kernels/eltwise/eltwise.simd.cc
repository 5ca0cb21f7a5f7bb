#include <utility>

#include "kernels/eltwise/formulas.h"
#include "kernels/eltwise/loop.h"

namespace dnnl_ops {
namespace simd {
namespace {

// The activations, and what networks spell their own activations with.
constexpr bool IsUnrolled(EltwiseKind kind) {
  return kind <= EltwiseKind::kSquare || kind == EltwiseKind::kErf || kind == EltwiseKind::kLog;
}

template <typename T, EltwiseKind kKind>
void Forward(const MapBlock& block) {
  constexpr bool kUnrolled = IsUnrolled(kKind);
  const T p = block.p, q = block.q;
  Map<T, kUnrolled, 0>(
      block, [=](auto x) DNNL_OPS_ALWAYS { return Activate<kKind, decltype(x)>(x, p, q); });
}

template <typename T, EltwiseKind kKind>
void Backward(const MapBlock& block) {
  constexpr bool kUnrolled = IsUnrolled(kKind);
  const T p = block.p, q = block.q;
  Map<T, kUnrolled, 0, 1>(block, [=](auto dy, auto saved) DNNL_OPS_ALWAYS {
    return Gradient<kKind, decltype(dy)>(dy, saved, p, q);
  });
}

template <typename T>
void ScaledDifference(const MapBlock& block) {
  const T scale = block.p;
  Map<T, true, 0, 1>(block, [=](auto a, auto b) DNNL_OPS_ALWAYS { return (a - b) * scale; });
}

template <typename T, int... kKinds, int... kGradients>
constexpr EltwiseKernels MakeKernels(std::integer_sequence<int, kKinds...>,
                                     std::integer_sequence<int, kGradients...>) {
  return {{&Forward<T, static_cast<EltwiseKind>(kKinds)>...},
          {&Backward<T, static_cast<EltwiseKind>(kGradients)>...},
          &ScaledDifference<T>};
}

template <typename T>
constexpr EltwiseKernels kKernels =
    MakeKernels<T>(std::make_integer_sequence<int, kEltwiseKinds>(),
                   std::make_integer_sequence<int, kEltwiseGradients>());

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(EltwiseKernels)

}  // namespace dnnl_ops
