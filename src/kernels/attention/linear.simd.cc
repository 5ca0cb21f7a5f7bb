// The columns of a state do not depend on one another. So a strip of them, a few vectors wide,
// stays in L1 through all steps, and nothing is summed across lanes.
#include "kernels/attention/linear.h"

#include <type_traits>

#include "kernels/math/float64.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops {
namespace simd {
namespace {

using attention::LinearProblem;

constexpr int kVectors = 4;
template <typename T>
using Strip = std::conditional_t<std::is_same_v<T, float>, Pack<kVectors>, double>;

// `left` counts the columns from the strip's first to the end of the row.
DNNL_OPS_INLINE Strip<float> LoadStrip(const float* from, int64_t left) {
  return Strip<float>::Of([&](int i) DNNL_OPS_ALWAYS {
    return left > i * kLanes ? LoadUpTo(from + i * kLanes, left - i * kLanes) : Vec{};
  });
}
DNNL_OPS_INLINE void StoreStrip(float* to, const Strip<float>& strip, int64_t left) {
  DNNL_OPS_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    if (left > i * kLanes) StoreUpTo(to + i * kLanes, strip[i], left - i * kLanes);
  }
}
[[maybe_unused]] DNNL_OPS_INLINE double LoadStrip(const double* from, int64_t /*left*/) {
  return *from;
}
[[maybe_unused]] DNNL_OPS_INLINE void StoreStrip(double* to, double strip, int64_t /*left*/) {
  *to = strip;
}

template <typename T>
void RunStrip(const LinearProblem& problem, int64_t sample, int64_t head, int64_t column,
              void* room) {
  auto* state = static_cast<Strip<T>*>(room);
  const int64_t rows = problem.key_size;
  const int64_t width = problem.value_size;
  const int64_t left = width - column;
  const auto store_state = [&](void* states, int64_t index) {
    for (int64_t i = 0; states != nullptr && i < rows; ++i) {
      StoreStrip(static_cast<T*>(states) + (index * rows + i) * width + column, state[i], left);
    }
  };
  const auto times_state = [&](const T* factors) DNNL_OPS_ALWAYS {
    Strip<T> sum = T{0};
    for (int64_t i = 0; i < rows; ++i) sum = Fma(state[i], factors[i], sum);
    return sum;
  };
  const int64_t own_state = sample * problem.value_heads + head;
  const T* initial = static_cast<const T*>(problem.state) + own_state * rows * width + column;
  for (int64_t i = 0; i < rows; ++i) state[i] = LoadStrip(initial + i * width, left);

  const int64_t outputs = problem.output_heads / problem.value_heads;
  for (int64_t step = sample * problem.steps; step < (sample + 1) * problem.steps; ++step) {
    // What an array of `heads` heads holds for one of `among` heads in this step.
    const auto row_of = [&](const void* array, int64_t heads, int64_t size, int64_t index,
                            int64_t among) {
      return static_cast<const T*>(array) + (step * heads + index / (among / heads)) * size;
    };
    const auto own_row = [&](const void* array, int64_t heads, int64_t size) {
      return row_of(array, heads, size, head, problem.value_heads);
    };
    if (problem.decay != nullptr) {
      const T* decay = own_row(problem.decay, problem.value_heads, problem.decay_size);
      const int64_t stride = problem.decay_size > 1 ? 1 : 0;
      for (int64_t i = 0; i < rows; ++i) state[i] = state[i] * decay[i * stride];
    }
    const T* key = own_row(problem.key, problem.key_heads, rows);
    Strip<T> update = LoadStrip(own_row(problem.value, problem.value_heads, width) + column, left);
    if (problem.beta != nullptr) {
      update = (update - times_state(key)) * *own_row(problem.beta, problem.beta_heads, 1);
    }
    for (int64_t i = 0; i < rows; ++i) state[i] = Fma(update, key[i], state[i]);

    for (int64_t out = head * outputs; problem.output && out < (head + 1) * outputs; ++out) {
      const T* query = row_of(problem.query, problem.query_heads, rows, out, problem.output_heads);
      T* output = static_cast<T*>(problem.output) + (step * problem.output_heads + out) * width;
      StoreStrip(output + column, times_state(query) * static_cast<T>(problem.scale), left);
    }
    store_state(problem.all_states, step * problem.value_heads + head);
  }
  store_state(problem.final_state, own_state);
}

template <typename T>
constexpr attention::LinearKernels kKernels = {std::is_same_v<T, float> ? kVectors* kLanes : 1,
                                               &RunStrip<T>};

}  // namespace
}  // namespace simd

namespace attention {
DNNL_OPS_DEFINE_KERNELS(LinearKernels)
}  // namespace attention

}  // namespace dnnl_ops
