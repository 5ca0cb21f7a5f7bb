// Guesses which results of a formula are fixed, and which are one of its arguments, by trying it on
// other arguments. So shape rules are written once, on plain numbers.
#pragma once

#include <optional>
#include <vector>

#include "graph/sizes/size_table.h"

namespace dnnl_ops::graph {

struct Argument {
  dim_t example;
  // Empty if it is fixed. Arguments of one slot are always equal.
  std::optional<size_t> slot;
  bool is_real;
};

// With neither field set, the result is a size of its own.
struct Guess {
  bool is_fixed = false;
  std::optional<size_t> argument = std::nullopt;
};

// `results` are those of the examples.
std::vector<Guess> GuessResults(const Formula& formula, const std::vector<Argument>& arguments,
                                const std::vector<dim_t>& results);

}  // namespace dnnl_ops::graph
