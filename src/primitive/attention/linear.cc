#include "primitive/attention/attention.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "runtime/scratch.h"

namespace dnnl_ops {

void RunLinearAttention(int dtype, const attention::LinearProblem& problem) {
  const auto& kernels = GetKernels<attention::LinearKernels>(dtype);
  const int64_t strips = CeilDiv(problem.value_size, kernels.strip_columns);
  const int64_t tasks = problem.batch * problem.value_heads * strips;
  const int64_t passes = 3 + problem.output_heads / problem.value_heads;
  const int64_t cycles = tasks * (problem.steps + 1) * problem.key_size * passes * 4;
  ParallelFor(tasks, cycles, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    void* room = scratch.TakeBytes(problem.key_size * kernels.strip_columns * ElementBytes(dtype));
    for (int64_t task = begin; task < end; ++task) {
      const int64_t state = task / strips;
      kernels.run_strip(problem, state / problem.value_heads, state % problem.value_heads,
                        task % strips * kernels.strip_columns, room);
    }
  });
}

}  // namespace dnnl_ops
