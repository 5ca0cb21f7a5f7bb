// Random calls of any operator, drawn from what the registry says of it, so that a new operator is
// covered by being registered. The fuzzers use this too, so it needs nothing but the library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "dnnl_ops/registry.h"

namespace dnnl_ops::test {

// Choices, from a fuzzer's bytes while they last, and then from a seed.
class Dice {
 public:
  explicit Dice(uint64_t seed, std::string_view bytes = {}) : state_(seed), bytes_(bytes) {}

  // From 0 to count - 1.
  int64_t Below(size_t count);
  bool OneIn(size_t count) { return Below(count) + 1 == static_cast<int64_t>(count); }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

 private:
  uint64_t state_;
  std::string_view bytes_;
};

struct ArraySpec {
  std::string name;
  TShape shape = TShape::Unknown();
  int dtype = -1;
};

struct Problem {
  std::string op;
  std::unordered_map<std::string, std::string> attributes;
  std::vector<ArraySpec> inputs;
  std::vector<ArraySpec> outputs;
};

// One attempt at a valid problem whose data has about `elements` at most. False if the library
// refuses it; `problem` is then as far as it got.
bool TryProblem(const std::string& op, dim_t elements, Dice& dice, Problem* problem);
// Tries until it has a valid one that is small enough to run.
Problem ValidProblem(const std::string& op, dim_t elements, Dice& dice);

// Changes one attribute, size, rank, type or count, often to an extreme. Most results are invalid.
void Spoil(Problem& problem, Dice& dice);
// Fills in the outputs, and unknown inputs that follow from the others. False if it is refused.
bool Infer(Problem& problem);
// Whether every array has a known type and at most so many elements.
bool FitsIn(const Problem& problem, size_t elements);

std::string Describe(const Problem& problem);

}  // namespace dnnl_ops::test
