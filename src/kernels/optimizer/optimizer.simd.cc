// SGD, Adam and AdamW in one pass, which reads each array once and writes each state once.
#include <limits>
#include <type_traits>

#include "kernels/math/float64.h"
#include "kernels/optimizer/kernels.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops {
namespace simd {
namespace {

// The elements of each array that go through the formula together: up to a vector, or one double.
template <typename T>
struct Elements {
  using Value = std::conditional_t<std::is_same_v<T, float>, Pack<1>, double>;
  static constexpr int64_t kMost = std::is_same_v<T, float> ? kLanes : 1;

  DNNL_OPS_ALWAYS Value Read(const void* array) const {
    const T* from = static_cast<const T*>(array) + first;
    if constexpr (std::is_same_v<T, float>) {
      return LoadUpTo(from, count);
    } else {
      return *from;
    }
  }
  DNNL_OPS_ALWAYS void Write(void* array, const Value& value) const {
    T* to = static_cast<T*>(array) + first;
    if constexpr (std::is_same_v<T, float>) {
      StoreUpTo(to, value[0], count);
    } else {
      *to = value;
    }
  }
  // Where the gradient stays 0, a state would decay to a subnormal number and stay there by
  // rounding. Many CPUs take a hundred times as long over those.
  DNNL_OPS_ALWAYS void WriteState(void* array, const Value& value) const {
    constexpr T kLeastNormal = std::numeric_limits<T>::min();
    Write(array, IfAbove(Value(kLeastNormal), Abs(value), Value(T{0}), value));
  }

  int64_t first;
  int64_t count;
};

// The step is a copy, which stores cannot change.
template <typename T, UpdateRule kRule>
void UpdateBy(const UpdateStep step, int64_t begin, int64_t end) {
  using Value = typename Elements<T>::Value;
  const auto spread = [](double number) { return Value(static_cast<T>(number)); };
  const Value lr = spread(step.lr), wd = spread(step.wd), eta = spread(step.eta);
  const Value rescale = spread(step.rescale), clip = spread(step.clip);
  const Value beta1 = spread(step.beta1), gain1 = spread(1 - step.beta1);
  const Value beta2 = spread(step.beta2), gain2 = spread(1 - step.beta2);
  const Value epsilon = spread(step.epsilon);

  const auto update = [&](Elements<T> at) DNNL_OPS_ALWAYS {
    const Value weight = at.Read(step.weight);
    Value grad = rescale * at.Read(step.grad);
    // Adam clips the weight decay with the gradient, and SGD does not.
    if constexpr (kRule == UpdateRule::kAdam) grad = Fma(wd, weight, grad);
    grad = Minimum(clip, Maximum(-clip, grad));

    Value change;
    if constexpr (kRule == UpdateRule::kSgd || kRule == UpdateRule::kMomentum) {
      change = -lr * Fma(wd, weight, grad);
      if constexpr (kRule == UpdateRule::kMomentum) {
        change = Fma(beta1, at.Read(step.states[0]), change);
        at.WriteState(step.states[0], change);
      }
    } else {
      const Value mean = Fma(beta1, at.Read(step.states[0]), gain1 * grad);
      const Value var = Fma(beta2, at.Read(step.states[1]), gain2 * grad * grad);
      at.WriteState(step.states[0], mean);
      at.WriteState(step.states[1], var);
      change = -lr * mean / (Sqrt(var) + epsilon);
      if constexpr (kRule == UpdateRule::kAdamW) change = eta * Fma(-wd, weight, change);
    }
    at.Write(step.output, weight + change);
  };
  constexpr int64_t kMost = Elements<T>::kMost;
  for (; begin + kMost <= end; begin += kMost) update({begin, kMost});
  if (begin < end) update({begin, end - begin});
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
