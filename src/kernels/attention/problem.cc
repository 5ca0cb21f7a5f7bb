#include "kernels/attention/problem.h"

namespace dnnl_ops::attention {
namespace {

bool SharesMaskGradient(const Problem& problem, int axis) {
  return problem.mask_grad && problem.mask_grad.group_strides[axis] == 0;
}

}  // namespace

Rows Problem::RowsOf(const Operand& operand, int64_t group) const {
  Rows found = operand.rows;
  if (!operand) return found;
  int64_t start = 0;
  for (int axis = group_shape.ndim() - 1; group > 0; --axis) {
    start += group % group_shape[axis] * operand.group_strides[axis];
    group /= group_shape[axis];
  }
  found.data = static_cast<char*>(found.data) + start * TypeSize(found.dtype);
  return found;
}

Band Problem::BandOf(int64_t group) const {
  constexpr int64_t kFurthest = Band::kUnbounded / 2;
  const auto* given = static_cast<const int64_t*>(RowsOf(offset, group).data);
  const int64_t shift = given != nullptr ? Clamp(*given, -kFurthest, kFurthest) : 0;
  return {lower_diagonal + shift, diagonal + shift, sharing, keys};
}

int64_t Problem::Cycles() const {
  // Reading a key costs about what three more rows would.
  const double cycles = static_cast<double>(groups) * static_cast<double>(rows() + 3) *
                        static_cast<double>(MostKeysSeen() + 8) *
                        static_cast<double>(key_size + value_size + 16) / 16;
  return static_cast<int64_t>(cycles < 1e18 ? cycles : 1e18);
}

int64_t Problem::GroupsPerSet() const {
  int64_t count = 1;
  for (int axis = 0; axis < group_shape.ndim(); ++axis) {
    if (SharesMaskGradient(*this, axis)) count *= group_shape[axis];
  }
  return count;
}

int64_t Problem::GroupOfSet(int64_t set, int64_t member) const {
  int64_t group = 0;
  int64_t step = 1;
  for (int axis = group_shape.ndim() - 1; axis >= 0; --axis) {
    int64_t& index = SharesMaskGradient(*this, axis) ? member : set;
    group += index % group_shape[axis] * step;
    index /= group_shape[axis];
    step *= group_shape[axis];
  }
  return group;
}

}  // namespace dnnl_ops::attention
