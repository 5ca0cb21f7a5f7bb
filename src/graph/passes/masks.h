// Takes an attention mask apart by the nodes that make it, so that it need never be built.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "graph/passes/positions.h"

namespace dnnl_ops::graph {

// An array is `inside` where the edge is at least 0, and `outside` elsewhere. Each broadcasts to
// it. So a causal mask beside padding is the padding on one side of the diagonal, and one number on
// the other. Without an edge the two are the same, and may still be smaller than the array.
struct MaskForm {
  // The last slope that is not 0 is negative.
  std::optional<Line> edge;
  Value* inside;
  Value* outside;
};

// It adds nodes for the sides, which go again unless they are used. One serves a whole rewrite.
class MaskReader {
 public:
  explicit MaskReader(Program& program) : program_(program) {}

  // The form of the array when it is broadcast to `shape`.
  MaskForm Read(Value* mask, const SizeList& shape, int depth = 0);

 private:
  MaskForm OwnForm(Value* value, int depth);
  std::optional<MaskForm> OfComparison(const Node& node);
  std::optional<MaskForm> OfElementwise(const Node& node, int depth);
  std::optional<MaskForm> OfView(const Node& node, int depth);
  MaskForm OfConstant(Value* value);
  MaskForm Normalized(Line edge, const SizeList& shape, Value* inside, Value* outside);
  // The node's operator on these sides.
  Value* Side(const Node& node, const Values& inputs);
  bool AreSame(Value* a, Value* b);

  Program& program_;
  std::unordered_map<const Value*, MaskForm> forms_;
  std::unordered_map<std::string, Value*> sides_;
};

}  // namespace dnnl_ops::graph
