// One pass of one case, with the data that both libraries compute on.
#pragma once

#include <vector>

#include "cases.h"

namespace dnnl_ops::bench {

// For convolutions kBackward is a whole training step, and the last three are its parts.
enum class Pass { kForward, kBackward, kTrainForward, kDataGradient, kWeightGradient };

const char* PassName(Pass pass);
// Whether `pass` does the work of `part`.
inline bool Includes(Pass pass, Pass part) { return pass == part || pass == Pass::kBackward; }

// All arrays are plain, and nothing writes to them.
struct Problem {
  Problem(Case layer_to_run, Pass pass_to_run);

  // The size of the arrays that must be read or written.
  size_t Bytes() const;

  Case layer;
  Pass pass;
  std::vector<NDArray> inputs;
  std::vector<TShape> output_shapes;
  std::vector<int> output_types;
  // Not for kForward.
  NDArray output_gradient;
  // The results of a forward pass in training, for the backward passes that read them.
  std::vector<NDArray> outputs;
};

// The floating-point operations of the textbook sums; zero for the light operators.
double Flops(const Case& layer, Pass pass);

// An array whose pages have been touched.
NDArray Zeros(const Layout& layout, int dtype = kFloat32);
// Normal numbers, converted to `dtype`. Integer types get them 16 times as large.
NDArray RandomNormal(const TShape& shape, int dtype, uint64_t seed, float mean = 0,
                     float deviation = 1);

}  // namespace dnnl_ops::bench
