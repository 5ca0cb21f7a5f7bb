#include "graph/passes/passes.h"

namespace dnnl_ops::graph {

void Optimize(Program& program) {
  program.RemoveDeadNodes();
  RespellArithmetic(program);
  Simplify(program);
  // Before any pass that would compute with the dequantized weights.
  KeepWeightsQuantized(program);
  // Patterns of light operators come first, since an epilogue would swallow their first nodes.
  FuseActivations(program);
  FuseNorms(program);
  FuseRotaryEmbeddings(program);
  FuseAttention(program);
  FoldBatchNorms(program);
  // A bias may have stood between a layer and a reshape.
  Simplify(program);
  ShareKeyHeads(program);
  FuseQuantized(program);
  KeepBytes(program);
  FuseGatedMlps(program);
  FuseEpilogues(program);
  FuseInvertedResiduals(program);
  // Layers that have taken an epilogue stay apart.
  JoinSiblingProducts(program);
  FoldConstants(program);
}

}  // namespace dnnl_ops::graph
