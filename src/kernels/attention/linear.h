// Recurrent linear attention, with gates and the delta rule. Each head of values has a state S of
// key_size rows and value_size columns, and each step does:
//
//   S = decay * S,   u = beta * (value - key S),   S += key^T u,   output = scale * query S
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops::attention {

// All arrays are plain. Sequences are (batch, steps, heads, size), and a state is (batch,
// value_heads, key_size, value_size). Only `steps` may be 0. Fewer heads are shared by consecutive
// ones of more.
struct LinearProblem {
  int64_t batch, steps;
  int64_t query_heads, key_heads, value_heads, output_heads;
  int64_t key_size, value_size;
  // 1 or key_size, and 1 or value_heads.
  int64_t decay_size, beta_heads;
  double scale;

  const void *query, *key, *value, *state;
  // The rest may be null. Without beta, u is the value.
  const void *decay, *beta;
  // `all_states` has the state after each step, as a sequence.
  void *output, *final_state, *all_states;
};

struct LinearKernels {
  static constexpr const char* kName = "linear-attention";
  template <Isa>
  static const LinearKernels& For();
  static const LinearKernels& Float64();

  int64_t strip_columns;
  // Takes one strip of a state's columns through all steps. `room` has key_size rows of a strip.
  void (*run_strip)(const LinearProblem& problem, int64_t sample, int64_t head, int64_t column,
                    void* room);
};

}  // namespace dnnl_ops::attention
