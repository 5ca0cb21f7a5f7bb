// A graph for one set of input shapes: registered operators in running order, with every shape and
// type known. Expansions and passes build it through the same few functions.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <any>
#include "dnnl_ops/graph.h"
#include "graph/program/constant_pool.h"
#include "graph/program/known_operators.h"
#include "operator/attributes.h"
#include "operator/op.h"

namespace dnnl_ops::graph {

struct Node;

struct Value {
  TShape shape;
  int dtype = kFloat32;
  std::string name;
  // Null for an input, and for a constant that is an array and no more.
  Node* producer = nullptr;
  // Among the producer's outputs, or the program's inputs.
  int index = 0;
  // How many inputs of live nodes, and outputs of the program, it is.
  int uses = 0;
  // Whether it is an input that some node changes, so that a copy of it is no view.
  bool is_modified = false;

  // Whether it follows from the weights and the inputs' shapes alone. It is computed only when
  // somebody asks, and `array` then holds it.
  bool is_constant = false;
  ConstantArray array;
  // Spells out how a constant is computed, so that plans can share it. Empty if that is too long.
  std::string recipe;

  // What a rewrite has put in its place.
  Value* replacement = nullptr;

  int rank() const { return shape.ndim(); }
  size_t size() const { return shape.Size(); }
};
using Values = std::vector<Value*>;

struct Node {
  NodeAttrs attrs;
  Values inputs;
  Values outputs;
  // Bit i is set if it changes input i. Such a node is never removed.
  uint32_t modified_inputs = 0;
  bool is_dead = false;

  bool Is(const Op* op) const { return attrs.op == op; }
  bool IsAny(std::initializer_list<const Op*> ops) const {
    return std::find(ops.begin(), ops.end(), attrs.op) != ops.end();
  }
  const Traits& traits() const { return attrs.op->traits; }
  // The first input of this role, or null.
  Value* InputWith(PortRole role) const;
  template <typename Param>
  const Param& param() const {
    return ParamOf<Param>(attrs);
  }
};

// Thrown, and caught by the engine, when an expansion asks for values that depend on these inputs.
// The engine then makes a plan for each content of theirs.
struct NeedsInputs {
  std::string node;
  std::vector<int> inputs;
};

// Attributes that were never text. `param` is the operator's struct.
inline NodeAttrs TypedAttrs(const Op* op, std::any param) { return {op, "", {}, std::move(param)}; }

class Program {
 public:
  explicit Program(const CompileOptions& options) : options_(options) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const CompileOptions& options() const { return options_; }
  OpContext context() const { return {options_.is_train, options_.is_train, options_.math_mode}; }
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  const std::vector<Node*>& nodes() const { return order_; }

  // The name for what is added from here on, unless its attributes have one.
  void NameNextNodes(const std::string& name) { name_ = name; }
  Value* AddInput(const TShape& shape, int dtype);
  void AddOutput(Value* value);
  // Throws if the shapes or types do not suit the operator.
  Values Add(NodeAttrs attrs, const Values& inputs);
  // The same, returning the first output. Without a struct the attributes are the defaults.
  Value* Add(const Op* op, const Values& inputs, std::any param);
  Value* Add(const Op* op, const Values& inputs) { return Add(op, inputs, DefaultAttributes(*op)); }
  // Each returns `value` itself if there is nothing to do. The sizes are the real ones.
  Value* Reshape(Value* value, const TShape& shape);
  Value* Transpose(Value* value, const TShape& axes);
  Value* Cast(Value* value, int dtype);

  // Constants. `id` tells a weight from all others. Nothing may change the arrays.
  Value* Weight(const NDArray& array, uint64_t id);
  Value* Literal(const NDArray& array);
  // `numbers` has the elements, or one for all of them.
  Value* Numbers(const TShape& shape, const std::vector<double>& numbers, int dtype);
  Value* Integers(const TShape& shape, const std::vector<int64_t>& integers);

  // A constant's elements. For any other value these throw NeedsInputs.
  const NDArray& Evaluate(Value* value);
  ConstantArray EvaluateIn(Value* value, const Layout& layout);
  std::vector<double> NumbersOf(Value* value);
  std::vector<int64_t> IntegersOf(Value* value);
  // For a short summary of weights. The plan keeps it, so that later plans need not read them
  // again.
  std::vector<double> KeptNumbersOf(Value* value);
  const std::vector<ConstantArray>& kept() const { return kept_; }

  // Shows each node, in order, to `rule`. That may add nodes, which come just before it, and return
  // a value of the same shape and type to replace its first output; it is not asked about nodes
  // whose other outputs are used, or that are constant. Nodes that lose all uses are removed at
  // once, so `uses` is always right. A replacement that would delay the reading of a state is
  // not taken.
  using Rule = std::function<Value*(Node& node)>;
  void Rewrite(const Rule& rule);
  void RemoveDeadNodes();
  // Makes a constant an array and no more.
  void Detach(Value* value);

 private:
  Value* NewValue(const TShape& shape, int dtype);
  Value* NewConstant(const NDArray& array, std::string recipe);
  Value* Placeholder(const Value& like);
  void MarkConstant(Node& node);
  void RemoveIfUnused(Node* node);

  CompileOptions options_;
  std::string name_;
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::vector<Node*> order_;
  Values inputs_;
  Values outputs_;
  std::vector<ConstantArray> kept_;
};

}  // namespace dnnl_ops::graph
