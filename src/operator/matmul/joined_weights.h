// Fully connected layers that read the same data, computed as one product whose columns are theirs
// side by side. One product is one parallel region, and it stages the data once.
#pragma once

#include "operator/matmul/matrices.h"

namespace dnnl_ops {

// Consecutive inputs of a call, each (outputs, features), as the rows of one weight. That weight
// exists only while it is packed, and its pack takes the place of the layers' own.
class JoinedWeights {
 public:
  JoinedWeights(Call& call, int first_input, int count);

  int64_t outputs() const { return outputs_; }
  int64_t features() const { return parts_[0].columns; }

  // c = a * weight^T + bias, for features that are not empty. `desc` lacks n, k and b.
  void Multiply(MatmulDesc desc, const void* a, const void* bias, void* c) const;

 private:
  class Store;

  bool HasOnePackFor(const MatmulDesc& desc) const;
  void CopyTo(void* joined) const;

  Call& call_;
  int first_input_;
  int count_;
  Matrices* parts_;
  int64_t outputs_ = 0;
};

// JoinedFullyConnected: data, [bias], weight0, weight1... -> output. Only the graph's passes add
// it, so it is not in the registry.
struct JoinedFullyConnectedParam {
  int num_weights = 0;
  bool no_bias = false;
};
extern const Op kJoinedFullyConnectedOp;

}  // namespace dnnl_ops
