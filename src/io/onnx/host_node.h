// Nodes for which we have no rule, but the host has registered an operator.
#pragma once

#include "graph/source/source.h"
#include "io/onnx/model.h"

namespace dnnl_ops::io::onnx {

bool IsHostNode(const OnnxNode& node);

// `arguments` are the values of the node's inputs. The node's outputs are the definition's first.
graph::Definition DefineHostNode(const OnnxNode& node, std::vector<size_t> arguments);

}  // namespace dnnl_ops::io::onnx
