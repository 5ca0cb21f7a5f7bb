// One stage of a graph: registered operators in running order, with every rank and type known, and
// shapes made of Sizes. Expansions and passes build it through the same few functions.
#pragma once

#include <algorithm>
#include <any>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dnnl_ops/graph.h"
#include "graph/program/computed_attributes.h"
#include "graph/program/constant_pool.h"
#include "graph/program/known_operators.h"
#include "graph/sizes/size_table.h"
#include "operator/attributes.h"
#include "operator/op.h"

namespace dnnl_ops::graph {

class Node;

struct Value {
  SizeList shape;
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

  // Whether it is the same in every run. It is computed only when somebody asks, and `array` then
  // holds it.
  bool is_constant = false;
  ConstantArray array;
  // Spells out how a constant is computed, so that programs can share it. Empty if that is too
  // long.
  std::string recipe;
  // For a small array that is no constant, but is known before any node runs.
  std::optional<SizeList> elements;

  // What Program::Leading returns, until the next stage, is no more than this.
  struct Part {
    Value* whole;
    int axis;
    Value* count;
  };
  std::optional<Part> part;

  // What a rewrite has put in its place.
  Value* replacement = nullptr;

  int rank() const { return shape.ndim(); }
  Size size() const { return shape.Product(0, rank()); }
};
using Values = std::vector<Value*>;

class Node {
 public:
  Node(NodeAttrs attrs, ComputedAttributes computed)
      : attrs_(std::move(attrs)), computed_(std::move(computed)) {}

  const Op* op() const { return attrs_.op; }
  const std::string& name() const { return attrs_.name; }
  const Traits& traits() const { return attrs_.op->traits; }
  bool has_fixed_attributes() const { return NumbersIn(computed_).is_fixed(); }
  // False while an attribute may differ from run to run, which hides such a node from patterns.
  bool Is(const Op* other) const { return op() == other && has_fixed_attributes(); }
  bool IsAny(std::initializer_list<const Op*> ops) const {
    return std::any_of(ops.begin(), ops.end(), [&](const Op* other) { return Is(other); });
  }
  // The first input of this role, or null.
  Value* InputWith(PortRole role) const;

  // These two pin the computed attributes.
  const NodeAttrs& attrs() const;
  template <typename Param>
  const Param& param() const {
    return ParamOf<Param>(attrs());
  }
  // These do not. In the first, the computed attributes hold their examples.
  const NodeAttrs& example_attrs() const { return attrs_; }
  const ComputedAttributes& computed() const { return computed_; }

  Values inputs;
  Values outputs;
  // Bit i is set if it changes input i. Such a node is never removed.
  uint32_t modified_inputs = 0;
  bool is_dead = false;

 private:
  NodeAttrs attrs_;
  ComputedAttributes computed_;
};

// Thrown when an expansion asks for elements that only a run can give. Its node then waits for the
// next stage, where they are an input.
struct NeedsData {};

// Attributes that were never text. `param` is the operator's struct.
inline NodeAttrs TypedAttrs(const Op* op, std::any param) { return {op, "", {}, std::move(param)}; }

class Program {
 public:
  // Arrays of up to this many elements are computed with the sizes, if they follow from those.
  static constexpr size_t kMostSizedElements = 64;

  // The table must outlive it.
  Program(const CompileOptions& options, SizeTable* sizes) : options_(options), sizes_(*sizes) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const CompileOptions& options() const { return options_; }
  OpContext context() const { return {options_.is_train, options_.is_train, options_.math_mode}; }
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  const std::vector<Node*>& nodes() const { return order_; }

  // The name for what is added from here on, unless its attributes have one.
  void NameNextNodes(const std::string& name) { name_ = name; }
  // Only the example's rank and type are taken to hold for later runs.
  Value* AddInput(const NDArray& example);
  void AddOutput(Value* value);
  // Throws if the shapes or types do not suit the operator. `computed` overrules `attrs`.
  Values Add(NodeAttrs attrs, const Values& inputs, ComputedAttributes computed = {});
  // The same, returning the first output. Without a struct the attributes are the defaults.
  Value* Add(const Op* op, const Values& inputs, std::any param, ComputedAttributes computed = {});
  Value* Add(const Op* op, const Values& inputs) { return Add(op, inputs, DefaultAttributes(*op)); }
  // That node's operator and attributes on other inputs.
  Value* AddLike(const Node& node, const Values& inputs);
  // Each returns `value` itself if there is nothing to do. A reshape may have one size of -1.
  Value* Reshape(Value* value, const SizeList& shape);
  Value* BroadcastTo(Value* value, const SizeList& shape);
  Value* Transpose(Value* value, const TShape& axes);
  Value* Cast(Value* value, int dtype);
  // The first `count` entries along an axis, where that is one int64 which the data may decide. An
  // expansion must return the result as it is.
  Value* Leading(Value* value, int axis, Value* count);

  // Constants. `id` tells a weight from all others. Nothing may change the arrays.
  Value* Weight(const NDArray& array, uint64_t id);
  Value* Literal(const NDArray& array);
  // `numbers` has the elements, or one for all of them.
  Value* Numbers(const TShape& shape, const std::vector<double>& numbers, int dtype);
  Value* Integers(const TShape& shape, const std::vector<int64_t>& integers);
  // A constant if the elements are fixed. Floating ones hold the bits of doubles.
  Value* ArrayOfSizes(const TShape& shape, const SizeList& elements, int dtype = kInt64);
  // Zeros that take no memory, for a node that reads only the shape and the type.
  Value* Placeholder(const Value& like);

  // For a constant.
  const NDArray& Evaluate(Value* value);
  // For a short summary of constant weights. The compiled stage keeps it, so that its other
  // variants need not read them again.
  std::vector<double> KeptNumbersOf(Value* value);
  const std::vector<ConstantArray>& kept() const { return kept_; }
  // The elements of any value, or else NeedsData. They are as ArrayOfSizes takes them, whole
  // numbers, and the bits of doubles.
  SizeList ElementsOf(Value* value);
  SizeList SizesOf(Value* value);
  SizeList RealsOf(Value* value);
  // The same, pinned.
  std::vector<int64_t> IntegersOf(Value* value);
  std::vector<double> NumbersOf(Value* value);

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
  Value* NewValue(SizeList shape, int dtype);
  Value* NewConstant(const NDArray& array, std::string recipe);
  void MarkConstant(Node& node);
  // Empty unless the node's outputs can be computed with the sizes.
  Values AsSizes(const Node& node);
  void RemoveIfUnused(Node* node);

  CompileOptions options_;
  SizeTable& sizes_;
  std::string name_;
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::vector<Node*> order_;
  Values inputs_;
  std::vector<NDArray> examples_;
  Values outputs_;
  std::vector<ConstantArray> kept_;
};

// The shapes of a node's outputs, given those for the examples.
std::vector<SizeList> OutputShapesOf(const Node& node, const std::vector<TShape>& examples);

}  // namespace dnnl_ops::graph
