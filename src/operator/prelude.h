// What the file of an operator family needs, beside its public header.
#pragma once

#include "base/axes.h"
#include "base/error.h"
#include "operator/attributes.h"
#include "operator/call.h"

// Define a DNNL* function that does no more than run one operator.
#define DNNL_OPS_DEFINE_FUNCTION(function, op)                                                    \
  void function(const NodeAttrs& attrs, const OpContext& ctx, const std::vector<NDArray>& inputs, \
                const std::vector<OpReqType>& req, const std::vector<NDArray>& outputs) {         \
    RunOperator(op, attrs, ctx, inputs, req, outputs);                                            \
  }
#define DNNL_OPS_DEFINE_UNARY_FUNCTION(function, op)                                \
  void function(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input, \
                const OpReqType& req, const NDArray& output) {                      \
    RunOperator(op, attrs, ctx, &input, &req, &output);                             \
  }
