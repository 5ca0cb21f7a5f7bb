// Builds test graphs with random inputs and weights, and follows each value's shape.
#pragma once

#include <string>
#include <vector>

#include "dnnl_ops/graph.h"
#include "harness/call.h"

namespace dnnl_ops::test {

struct Symbol {
  Graph::Value value;
  TShape shape;
  int dtype = kFloat32;
};

class Builder {
 public:
  explicit Builder(uint64_t seed = 1) : random(seed) {}

  Symbol Input(const NDArray& array);
  Symbol Input(const Layout& layout);
  Symbol Input(const TShape& shape) { return Input(Layout::Plain(shape)); }
  Symbol Constant(const Tensor& tensor);
  Symbol Weight(const TShape& shape);
  // Inputs that are left out become weights: positive for a variance, and otherwise of a size that
  // keeps results near 1.
  std::vector<Symbol> AddAll(const std::string& op, std::vector<Symbol> arguments,
                             const Attributes& attributes = {});
  Symbol Add(const std::string& op, const std::vector<Symbol>& arguments,
             const Attributes& attributes = {}) {
    return AddAll(op, arguments, attributes)[0];
  }
  void Output(const Symbol& symbol);

  // Runs the graph with the passes on and off, and expects the same results within `tolerance` of
  // the largest value. Returns the report of a warm run with them.
  RunReport Check(const CompileOptions& options = {}, double tolerance = 1e-4) const;

  Random random;
  Graph graph;
  Arrays inputs;
};

// The steps' operators, with "reorder" for a reorder.
std::vector<std::string> OperatorsOf(const RunReport& report);

}  // namespace dnnl_ops::test
