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
};

/// The main names of all operators, backward ones included, sorted.
DNNL_OPS_API std::vector<std::string> ListOperators();
DNNL_OPS_API OperatorInfo DescribeOperator(const std::string& op_name);
/// The names of the arrays that the operator takes and gives with these attributes.
DNNL_OPS_API std::vector<std::string> ListInputs(const NodeAttrs& attrs);
DNNL_OPS_API std::vector<std::string> ListOutputs(const NodeAttrs& attrs);
/// The inputs after so many may be left out, all together.
DNNL_OPS_API size_t CountRequiredInputs(const NodeAttrs& attrs);

/// Restarts the random numbers that rrelu and RNN's dropout draw in training.
DNNL_OPS_API void SetRandomSeed(uint64_t seed);

}  // namespace dnnl_ops
