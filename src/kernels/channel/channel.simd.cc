#include "kernels/channel/kernels.h"
#include "kernels/elementwise/formulas.h"
#include "kernels/rows/groups.h"

namespace dnnl_ops {
namespace simd {
namespace {

template <typename T>
void Sum(const RowBlock& block, void* sums) {
  ForEachGroup<T>(block, [=](const auto& group) DNNL_OPS_ALWAYS {
    group.ForEach([&](auto at) DNNL_OPS_ALWAYS {
      at.PrefetchInput(0);
      at.AddTo(static_cast<T*>(sums), at.Read(0));
    });
  });
}

template <typename T>
void PreluBackward(const RowBlock& block, const void* slopes, void* dslopes) {
  ForEachGroup<T>(block, [=](const auto& group) DNNL_OPS_ALWAYS {
    group.ForEach([&](auto at) DNNL_OPS_ALWAYS {
      at.PrefetchInput(0);
      at.PrefetchInput(1);
      const auto dy = at.Read(0);
      const auto x = at.Read(1);
      at.AddTo(static_cast<T*>(dslopes), IfAbove(x, T{0}, T{0}, dy * x));
      if (group.output == nullptr) return;
      at.Write(Gradient<EltwiseKind::kLeaky>(dy, x, at.Parameter(static_cast<const T*>(slopes))));
    });
  });
}

template <typename T>
constexpr ChannelKernels kKernels = {&Sum<T>, &PreluBackward<T>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(ChannelKernels)

}  // namespace dnnl_ops
