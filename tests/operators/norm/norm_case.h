// One reference for all five norms, which differ in the elements that share a statistic or a
// parameter, and in the order of their arrays.
#pragma once

#include <string>
#include <vector>

#include "harness/call.h"

namespace dnnl_ops::test {

// An array that is broadcast against the data.
struct Broadcast {
  TShape shape;
  // For each element of the data, in plain order.
  std::vector<dim_t> positions;
};

// `shape` describes an array that has a number for each index on the axes [first, last) of `data`,
// or else on all the others.
Broadcast Along(const TShape& data, int first, int last, const TShape& shape);
Broadcast Across(const TShape& data, int first, int last, const TShape& shape);

enum class Saved { kDeviation, kInverse, kVariance };

struct Norm {
  std::string op;
  Function forward;
  Function backward;
  // The backward operator's inputs, before any is left out.
  std::vector<std::string> backward_inputs;

  Attributes attributes = {};
  TShape shape = {};
  Broadcast statistic = {};
  Broadcast parameter = {};
  double eps = 1e-5;
  Saved saved = Saved::kDeviation;
  bool centred = true;
  bool has_gamma = true;
  bool has_beta = true;
  // The types beside 16-bit data.
  bool float32_parameters = false;
  bool float32_statistics = false;

  // BatchNorm's.
  bool has_moving = false;
  bool fix_gamma = false;
  bool uses_moving = false;
  bool update_in_forward = false;
  bool unbiased = false;
  double momentum = 0.9;
  std::optional<bool> is_train = std::nullopt;
};

enum class NormData { kCentred, kFarFromZero, kNonFinite, kEmpty };

Case MakeNormCase(const Norm& norm, NormData data, Random& random);

}  // namespace dnnl_ops::test
