// RNN's attributes, shapes and types.
#pragma once

#include "operator/attributes.h"
#include "operator/node.h"
#include "operator/rnn/arrays.h"

namespace dnnl_ops::rnn {

std::any Parse(Fields& fields);
void CheckParam(const RNNParam& param);

// Whether the attributes ask for other than the usual cells, and what they then ask for.
bool IsVaried(const RNNParam& param);
Variation VariationOf(const RNNParam& param, int64_t direction);

// All of the problem, but its variations, that follows from the attributes and the data's shape.
Problem Outline(const RNNParam& param, const TShape& data);

void ShapeRule(Node& node, Side::Kind input_kind, Side::Kind output_kind);
void TypeRule(Node& node, Side::Kind input_kind, Side::Kind output_kind);

}  // namespace dnnl_ops::rnn
