#include "operator/elementwise/table.h"

#include <functional>

#include "base/error.h"

namespace dnnl_ops {

void OpTable::Add(const Op& forward, Op backward) {
  const std::string name = forward.name;
  backward.name = Keep("_backward_" + name);
  backward.parse = forward.parse;
  // MXNet does not double the underscore.
  if (backward.run && name[0] == '_') {
    backward.aliases = Keep("_backward" + name + " " + backward.aliases);
  }
  ops_.push_back(forward);
  ops_.push_back(backward);
}

void OpTable::Add(const Op& forward) {
  Op absent = forward;
  absent.run = nullptr;
  Add(forward, absent);
}

const char* OpTable::Keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

OpList OpTable::List() const {
  OpList list;
  for (const Op& op : ops_) {
    if (op.run) list.push_back(&op);
  }
  return list;
}

const Op* OpTable::Find(const NodeAttrs& attrs) const {
  const std::less<> before;
  if (before(attrs.op, &ops_.front()) || before(&ops_.back(), attrs.op)) return nullptr;
  return &ops_[(attrs.op - ops_.data()) / 2 * 2];
}

const Op& OpTable::Forward(const NodeAttrs& attrs) const {
  if (const Op* op = Find(attrs)) return *op;
  Require(attrs.op != nullptr, "the attributes name no operator, but must name ", group_,
          "; build them with MakeAttrs");
  Fail("the attributes were made for the operator ", attrs.op->name, ", which is not ", group_);
}

const Op& OpTable::Backward(const NodeAttrs& attrs) const {
  const Op* forward = &Forward(attrs);
  Require(forward[1].run != nullptr, forward->name, " has no gradient");
  return forward[1];
}

}  // namespace dnnl_ops
