// A group of operators that one pair of DNNL* functions serves.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "operator/op.h"

namespace dnnl_ops {

// It is filled once and never destroyed, since attributes point into it.
class OpTable {
 public:
  // `group` is for errors, as in "a binary operator".
  explicit OpTable(const char* group) : group_(group) {}

  // The backward operator is named after the forward one. Without a `run` there is none.
  void Add(const Op& forward, Op backward);
  void Add(const Op& forward);
  // For a name or description that is put together.
  const char* Keep(std::string text);

  OpList List() const;
  // Null if the attributes are for neither direction of an operator here.
  const Op* Find(const NodeAttrs& attrs) const;
  // The same, but these throw.
  const Op& Forward(const NodeAttrs& attrs) const;
  const Op& Backward(const NodeAttrs& attrs) const;

 private:
  const char* group_;
  // Each forward operator, and then its backward one.
  std::vector<Op> ops_;
  std::deque<std::string> texts_;
};

}  // namespace dnnl_ops
