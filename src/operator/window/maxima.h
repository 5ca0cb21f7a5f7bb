// Max pooling and its indices, for sliding and adaptive windows. `indices` is a pool_enum::Indices.
#pragma once

#include "operator/attributes.h"
#include "operator/window/spatial.h"

namespace dnnl_ops {

void DeclareIndices(Fields& fields, int& indices);
void CheckIndices(int indices, int pool_type);

// The signature, shapes and types of a forward operator: data -> output, [indices].
Signature PoolingSignature(int indices);
void PoolingShapes(Node& node, const Spatial& spatial);
void PoolingTypes(Node& node, int indices);
// Those of a backward one: out_grad, [data], [output], [indices] -> data_grad.
void PoolingBackwardShapes(Node& node, const Spatial& spatial);
void PoolingBackwardTypes(Node& node, int indices);

void MaxForward(Call& call, const WindowProblem& problem, Form form, int indices);
void MaxBackward(Call& call, const WindowProblem& problem, Form form, int indices);

}  // namespace dnnl_ops
