// The table of ONNX's operators: what each accepts, and what becomes of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/source/source.h"
#include "io/onnx/model.h"

namespace dnnl_ops::io::onnx {

using Integers = std::vector<int64_t>;

class NodeReader {
 public:
  NodeReader(const OnnxNode& onnx_node, int64_t version) : node(onnx_node), opset(version) {}

  bool Wants(size_t output) const {
    return output < node.outputs.size() && !node.outputs[output].empty();
  }

  // Attributes. One without a default is required.
  bool Has(const char* name) const { return node.attributes.count(name) > 0; }
  const Attribute& Get(const char* name) const;
  int64_t Int(const char* name, std::optional<int64_t> usual = std::nullopt) const;
  // The same for a field of 32 bits.
  int SmallInt(const char* name, std::optional<int64_t> usual = std::nullopt) const;
  bool Flag(const char* name, bool usual = false) const { return Int(name, usual ? 1 : 0) != 0; }
  double Float(const char* name, double usual) const;
  std::string Text(const char* name, const char* usual) const;
  Integers Ints(const char* name) const { return Has(name) ? Get(name).integers : Integers(); }
  // Counted from 0, and checked against a rank.
  int Axis(const char* name, std::optional<int64_t> usual, int rank) const;
  const OnnxGraph& Subgraph(const char* name) const;

  const OnnxNode& node;
  const int64_t opset;
};

int CheckedOnnxAxis(int64_t axis, int rank);
// For a field of 32 bits.
int Narrowed(int64_t number, const char* name);

class Lowering;

constexpr size_t kAnyCount = ~size_t{0};

struct LoweringRule {
  const char* op;
  size_t most_inputs;
  // Separated by spaces. Any other is refused, since it may change the meaning. "mode=a|b" also
  // refuses other words or integers, and "to=type" a type that the library lacks.
  const char* attributes;
  graph::Values (*lower)(const Lowering& l);
  // Whether it may draw random numbers.
  bool draws = false;
  // In place of `lower`, for a node that acts between stages. Its blocks are its subgraphs, in the
  // order of `attributes`.
  graph::Action (*act)(const NodeReader& node) = nullptr;
  size_t most_outputs = kAnyCount;
};
using LoweringRules = std::vector<LoweringRule>;

// This one is lowered three times, with the attribute `step` set to "score_mod", "prob_mod" and
// "output". Each step gives what its name stands for, and gets the one before as a fourth input.
constexpr const char* kFlexAttention = "ai.onnx.preview.FlexAttention";

// Null for an operator that we lack.
const LoweringRule* FindLowering(const std::string& op);
// Adds the node's operator, attributes and values that no rule takes.
void NoteLacks(const OnnxNode& node, Lacks* lacks);

// A file each.
LoweringRules AttentionRules();
LoweringRules BlockRules();
LoweringRules ControlFlowRules();
LoweringRules EinsumRules();
LoweringRules ElementwiseRules();
LoweringRules IndexingRules();
LoweringRules LayerRules();
LoweringRules ListRules();
LoweringRules MathRules();
LoweringRules NormalizationRules();
LoweringRules OnnxRuntimeAttentionRules();
LoweringRules OnnxRuntimeQuantizationRules();
LoweringRules OnnxRuntimeRules();
LoweringRules PackingRules();
LoweringRules QuantizationRules();
LoweringRules RecurrentRules();
LoweringRules ReductionRules();
LoweringRules ResizeRules();
LoweringRules ShapeRules();
LoweringRules SignalRules();
LoweringRules VisionRules();

}  // namespace dnnl_ops::io::onnx
