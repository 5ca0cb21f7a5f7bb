// Which arrays RNN and its backward operator take, which depends on the attributes.
#pragma once

#include <cstdint>

#include "dnnl_ops/ops/rnn.h"
#include "operator/op.h"
#include "primitive/rnn/rnn.h"

namespace dnnl_ops::rnn {

// Each Part is also a role. Those up to kSequenceLength are the forward operator's inputs.
enum Role {
  kData = kPartCount,
  kParameters,
  kState,
  kStateCell,
  kSequenceLength,
  kOutput,
  kStateOutput,
  kCellOutput,
  kWorkspace,
  kOutGrad,
  kStateOutputGrad,
  kCellOutputGrad,
  kRoleCount
};

// The arrays on one side of an operator.
class Side {
 public:
  enum Kind { kInputs, kOutputs, kBackwardInputs, kBackwardOutputs, kKindCount };
  static constexpr int kAbsent = -1;

  Side(const RNNParam& param, Kind kind);

  int count() const { return count_; }
  int RoleAt(int index) const { return roles_[index]; }
  // The index of the array that has a role, or kAbsent.
  int operator[](int role) const { return indices_[role]; }
  Ports ports() const;

 private:
  Kind kind_;
  unsigned options_;
  int count_ = 0;
  int roles_[kRoleCount] = {};
  int indices_[kRoleCount] = {};
};

}  // namespace dnnl_ops::rnn
