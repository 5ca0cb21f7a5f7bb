// What the benchmark must know of an operator, beyond what the registry tells.
#pragma once

#include <optional>
#include <string>

#include "problem.h"

namespace dnnl_ops::bench {

// The layouts in which the libraries may hold the data. Where it is always plain, the layout makes
// no difference or is the very work that is measured.
enum class DataLayout { kPlain, kAny };

struct Traits {
  // The main name. One that ends in '*' stands for all that begin so.
  const char* name;
  DataLayout layout;
  // How many of the backward operator's outputs are computed. 0 means that the pass is not timed.
  int gradients;
  // The floating-point operations of the textbook sums in a forward pass. Null for light operators.
  double (*flops)(const Case& layer, const ArrayShapes& shapes) = nullptr;
  // Replaces inputs for which standard normal numbers, or small integers, do not do.
  void (*adjust_inputs)(Problem& problem) = nullptr;
  // A case for dnnl_ops itself to run in oneDNN's place, if it returns one.
  std::optional<Case> (*rival)(const Case& layer) = nullptr;
};
constexpr int kAllGradients = 1 << 20;

// An operator that has no row is timed forward, on plain data.
const Traits& TraitsOf(const Case& layer);

// Whether `name` is `pattern`, or begins as a pattern that ends in '*' does.
bool NameMatches(const std::string& name, const std::string& pattern);

inline bool MayChooseLayout(const Case& layer) {
  return layer.shapes[0].ndim() >= 3 && TraitsOf(layer).layout == DataLayout::kAny;
}

}  // namespace dnnl_ops::bench
