// Random arrays. The numbers follow from the attribute `seed`, or else from OpContext::seed, or
// else from the sequence that SetRandomSeed restarts. Neither threads nor layouts change them.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

/// Each operator has only the attributes that concern it.
struct DNNL_OPS_API RandomParam {
  std::optional<TShape> shape;
  std::optional<int> dtype;
  std::optional<dim_t> seed;
  double low = 0;
  double high = 1;
  double loc = 0;
  double scale = 1;
};

/// _random_uniform and _random_normal: nothing -> y. Their _like forms: x -> y.
/// _sample_multinomial: probabilities -> classes.
DNNL_OPS_API OperatorFunction DNNLRandomForward;

}  // namespace dnnl_ops
