// Operators by name.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "dnnl_ops/export.h"
#include "dnnl_ops/ndarray.h"
#include "dnnl_ops/op_types.h"

namespace dnnl_ops {

/// Parses MXNet-style attributes for the operator `op_name`, such as "Convolution" or
/// "_backward_Convolution". Throws for an unknown operator, key or value, or a missing key.
DNNL_OPS_API NodeAttrs MakeAttrs(const std::string& op_name,
                                 const std::unordered_map<std::string, std::string>& dict = {});

/// Runs the operator and returns new outputs, hidden ones last.
DNNL_OPS_API std::vector<NDArray> Invoke(const NodeAttrs& attrs, const OpContext& ctx,
                                         const std::vector<NDArray>& inputs);
/// Runs the operator into the caller's outputs, hidden ones included.
DNNL_OPS_API void Invoke(const NodeAttrs& attrs, const OpContext& ctx,
                         const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                         const std::vector<NDArray>& outputs);

/// Returns the outputs' shapes. Inputs given as TShape::Unknown() are filled in where they follow
/// from the others, as weights and biases do. Throws if one does not, or if the shapes disagree.
DNNL_OPS_API std::vector<TShape> InferShape(const NodeAttrs& attrs, std::vector<TShape>* inputs);
/// The same for type flags, where -1 is unknown.
DNNL_OPS_API std::vector<int> InferType(const NodeAttrs& attrs, std::vector<int>* inputs);
/// Applies the operator's LayoutRule: replaces the inputs' layouts with those that it prefers, and
/// returns those for its outputs. That spares most copies, though a kernel may still make one.
DNNL_OPS_API std::vector<Layout> InferLayout(const NodeAttrs& attrs, std::vector<Layout>* inputs);

struct AttributeInfo {
  std::string name;
  /// The kind of value, and its default or that it is required.
  std::string type;
  std::string description;
};

struct OperatorInfo {
  std::string name;
  std::vector<std::string> aliases;
  std::string description;
  std::vector<AttributeInfo> attributes;
  /// Whether it computes another operator's gradients.
  bool is_backward = false;
};

/// The main names of all operators, backward ones included, sorted.
DNNL_OPS_API std::vector<std::string> ListOperators();
DNNL_OPS_API OperatorInfo DescribeOperator(const std::string& op_name);
/// The names of the arrays that the operator takes and gives with these attributes.
DNNL_OPS_API std::vector<std::string> ListInputs(const NodeAttrs& attrs);
DNNL_OPS_API std::vector<std::string> ListOutputs(const NodeAttrs& attrs);
/// The inputs after so many may be left out, all together.
DNNL_OPS_API size_t CountRequiredInputs(const NodeAttrs& attrs);

/// The layouts that suit an operator's kernels best. Any layout gives right results.
enum class LayoutRule {
  /// Every array is plain.
  kPlain,
  /// Weights are plain, and the other arrays of the highest rank channels-last.
  kChannelsLast,
  /// The arrays of the highest rank are all plain or all channels-last.
  kInherit,
  /// Inputs are read through their strides, and outputs are plain.
  kStridedInputs,
  /// The same, and the first output may have its leading axes in any order.
  kStrided,
};

/// How an operator's outputs can be its first input's memory under other strides.
enum class ViewKind { kNone, kReshape, kPermute, kBroadcast, kSlice };

/// The part that an input or output plays. The gradient of a weight or a parameter has its role.
enum class PortRole {
  kData,
  /// Filters, or a learned matrix or table.
  kWeight,
  /// Any other learned array: a bias, a scale or a slope.
  kParameter,
  /// An array that training may update in place: a norm's statistic, or an optimizer's state.
  kRunningStatistic,
  /// What a fused layer adds to its product.
  kSum,
  /// An output that exists for the backward operator.
  kHidden,
};

/// What an engine that schedules operators must know of one, given its attributes.
struct OperatorTraits {
  LayoutRule layout = LayoutRule::kPlain;
  ViewKind view = ViewKind::kNone;
  /// Whether the results follow from the inputs' shapes and types alone.
  bool reads_only_shapes = false;
  /// Whether it draws random numbers with OpContext::is_train, and without.
  bool is_random_in_training = false;
  bool is_random_in_inference = false;
  /// In the order of ListInputs and ListOutputs.
  std::vector<PortRole> input_roles;
  std::vector<PortRole> output_roles;
  /// The inputs that it changes in training.
  std::vector<size_t> modified_inputs;
  /// The inputs whose memory the first output can take without a copy, if the two are alike.
  std::vector<size_t> overwritable_inputs;
  /// The operator that computes this layer together with a sum and an activation, or "".
  std::string fused_form;
  /// Whether it changes `modified_inputs` without OpContext::is_train too, as optimizers do.
  bool modifies_in_inference = false;
};

DNNL_OPS_API OperatorTraits DescribeTraits(const NodeAttrs& attrs);

/// Restarts the process's sequence of random numbers, from which every call without a seed draws.
DNNL_OPS_API void SetRandomSeed(uint64_t seed);

}  // namespace dnnl_ops
