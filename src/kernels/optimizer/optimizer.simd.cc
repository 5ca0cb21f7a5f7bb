// SGD, Adam and AdamW in one pass, which reads each array once and writes each state once.
#include <limits>

#include "kernels/channel/span.h"
#include "kernels/optimizer/kernels.h"

namespace dnnl_ops {
namespace simd {
namespace {

// The step is a copy, which stores cannot change.
template <typename T, UpdateRule kRule>
void UpdateBy(const UpdateStep step, int64_t begin, int64_t end) {
  ForEachSpan<T>(kFloat32, end - begin, [&](auto span, int64_t at) DNNL_OPS_ALWAYS {
    using Value = typename decltype(span)::Value;
    const auto spread = [](double number) DNNL_OPS_ALWAYS { return Value(static_cast<T>(number)); };
    const auto read = [&](const void* array) DNNL_OPS_ALWAYS {
      return span.Read(static_cast<const T*>(array) + begin + at);
    };
    // Where the gradient stays 0, a state would decay to a subnormal number and stay there by
    // rounding. Many CPUs take a hundred times as long over those.
    const auto write_state = [&](void* array, const Value& value) DNNL_OPS_ALWAYS {
      const Value least = spread(std::numeric_limits<T>::min());
      span.Write(static_cast<T*>(array) + begin + at, IfAbove(least, Abs(value), spread(0), value));
    };
    const Value lr = spread(step.lr), wd = spread(step.wd), clip = spread(step.clip);
    const Value weight = read(step.weight);
    Value grad = spread(step.rescale) * read(step.grad);
    // Adam clips the weight decay with the gradient, and SGD does not.
    if constexpr (kRule == UpdateRule::kAdam) grad = Fma(wd, weight, grad);
    grad = Minimum(clip, Maximum(-clip, grad));

    Value change;
    if constexpr (kRule == UpdateRule::kSgd || kRule == UpdateRule::kMomentum) {
      change = -lr * Fma(wd, weight, grad);
      if constexpr (kRule == UpdateRule::kMomentum) {
        change = Fma(spread(step.beta1), read(step.states[0]), change);
        write_state(step.states[0], change);
      }
    } else {
      const Value mean =
          Fma(spread(step.beta1), read(step.states[0]), spread(1 - step.beta1) * grad);
      const Value var =
          Fma(spread(step.beta2), read(step.states[1]), spread(1 - step.beta2) * grad * grad);
      write_state(step.states[0], mean);
      write_state(step.states[1], var);
      change = -lr * mean / (Sqrt(var) + spread(step.epsilon));
      if constexpr (kRule == UpdateRule::kAdamW)
        change = spread(step.eta) * Fma(-wd, weight, change);
    }
    span.Write(static_cast<T*>(step.output) + begin + at, weight + change);
  });
}

template <typename T>
void Update(const UpdateStep& step, int64_t begin, int64_t end) {
  switch (step.rule) {
    case UpdateRule::kSgd:
      return UpdateBy<T, UpdateRule::kSgd>(step, begin, end);
    case UpdateRule::kMomentum:
      return UpdateBy<T, UpdateRule::kMomentum>(step, begin, end);
    case UpdateRule::kAdam:
      return UpdateBy<T, UpdateRule::kAdam>(step, begin, end);
    case UpdateRule::kAdamW:
      return UpdateBy<T, UpdateRule::kAdamW>(step, begin, end);
  }
}

template <typename T>
constexpr OptimizerKernels kKernels = {&Update<T>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(OptimizerKernels)

}  // namespace dnnl_ops
