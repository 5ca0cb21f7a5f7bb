// The passes that rewrite a program, a file each. Those that work on a plan are in
// graph/plan/plan.h.
#pragma once

#include "graph/program/program.h"

namespace dnnl_ops::graph {

// Runs all of them, in their order.
void Optimize(Program& program);

void Simplify(Program& program);
void KeepWeightsQuantized(Program& program);
void RespellArithmetic(Program& program);
void FuseActivations(Program& program);
void FuseNorms(Program& program);
void FuseAttention(Program& program);
void FuseRotaryEmbeddings(Program& program);
void ShareKeyHeads(Program& program);
void FoldBatchNorms(Program& program);
void FuseQuantized(Program& program);
void KeepBytes(Program& program);
void FuseGatedMlps(Program& program);
void FuseEpilogues(Program& program);
void FuseInvertedResiduals(Program& program);
void JoinSiblingProducts(Program& program);
void FoldConstants(Program& program);

}  // namespace dnnl_ops::graph
