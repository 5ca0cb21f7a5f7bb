// Ready-made layers for tests of state, threads and hosts, where the values matter less than the
// kernel that is reached.
#pragma once

#include <string>
#include <vector>

#include "harness/call.h"

namespace dnnl_ops::test {

struct Layer {
  // The data is channels-last, as it is inside a network, and all inputs are seeded random numbers.
  // Shapes past the first that are not given are inferred.
  Layer(const std::string& op_name, const Attributes& attributes, std::vector<TShape> shapes);

  // Runs an inference into new outputs, and returns the first.
  Values Infer() const;
  // For a layer with weights, whose own output stands in for the gradient.
  Arrays BackwardInputs() const;
  NodeAttrs BackwardAttrs() const { return MakeAttrs("_backward_" + op, attrs.dict); }

  std::string op;
  NodeAttrs attrs;
  Arrays inputs;
  std::string name;
};

// A square kernel, padded by half its side.
Attributes SquareKernel(int side, int filters, Attributes more = {});

// A layer for each kind of kernel that has weights, each large enough for several threads.
std::vector<Layer> WeightedLayers(dim_t batch = 2);
// One for each other family of operators.
std::vector<Layer> LightLayers();

// Whether a kernel of this thread's latest call has `part` in its name.
bool LastCallRan(const std::string& part);

}  // namespace dnnl_ops::test
