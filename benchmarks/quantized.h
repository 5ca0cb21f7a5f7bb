// What the benchmark does for quantized layers. The 8-bit ones have a bias, and an 8-bit output.
#pragma once

#include <optional>

#include "problem.h"

namespace dnnl_ops::bench {

enum QuantizedInput {
  kDataZero = 3,
  kWeightZero,
  kDataScale,
  kWeightScale,
  kOutputScale,
  kOutputZero
};

// As after a relu, with a scale for each filter. The values are small enough for oneDNN, whose
// sums of two products saturate at 16 bits without VNNI.
void MakeQuantizedInputs(Problem& problem);

// The same layer in float32, if the case asks for that and there is no VNNI for oneDNN to use.
std::optional<Case> Float32WithoutVnni(const Case& layer);

// A layer with weights in blocks as a FullyConnected, if the case asks for that.
std::optional<Case> Float32ForBlocks(const Case& layer);

}  // namespace dnnl_ops::bench
