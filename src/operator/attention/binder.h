// Describes the arrays of a call of attention to the kernels.
#pragma once

#include "dnnl_ops/ops/attention.h"
#include "kernels/attention/problem.h"
#include "operator/call.h"

namespace dnnl_ops::attention {

// Where a pass has the inputs that both take. An offset is the last.
struct Inputs {
  int query, key, value, mask;
};

// How an array's axes line up with (..., heads, length, size).
enum class Role {
  kQueries,
  kKeys,
  kStatistics,  // It has no last axis.
  kMask,        // It may lack leading axes, and be broadcast along any.
  kOffset,      // Like a mask, but it lacks the last three axes.
};

// Of scale, softcap, causal and the windows.
void CheckRanges(const AttentionParam& param);
// Gives those to a problem that has its sizes.
void ApplySettings(const AttentionParam& param, Problem& problem);

inline bool HasContiguousRows(const Layout& layout) {
  return layout.block() == 1 && layout.strides()[layout.shape().ndim() - 1] == 1;
}

// Arrays are used in place wherever their rows are contiguous.
class Binder {
 public:
  // Fills in the problem's sizes and settings, and binds `inputs`.
  Binder(Call& call, const AttentionParam& param, Inputs inputs, Problem& problem);

  void Read(int input, Role role, Operand& operand) const;
  void Write(int output, Role role, Operand& operand) const;

 private:
  void Bind(void* data, const Layout& layout, Role role, Operand& operand) const;

  Call& call_;
  const Problem& problem_;
  int rank_;
};

}  // namespace dnnl_ops::attention
