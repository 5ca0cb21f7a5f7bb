// A HostOperator in the form of the library's own operators, whose functions call the host's.
#pragma once

#include <memory>
#include <string>

#include "dnnl_ops/host_operator.h"
#include "operator/op.h"

namespace dnnl_ops {

// One direction of it. The Op points into the other members, so it never moves.
class HostOp : public Op {
 public:
  // Throws if the description is incomplete, or if its names are not valid.
  HostOp(std::shared_ptr<const HostOperator> described, bool is_backward);
  HostOp(const HostOp&) = delete;
  HostOp& operator=(const HostOp&) = delete;

 private:
  static Signature SignatureOf(const NodeAttrs& attrs);

  const std::shared_ptr<const HostOperator> described_;
  const std::string name_;
  // As Ports takes them.
  std::string input_names_;
  std::string output_names_;
};

// What stands in for Op::parse, once the dictionary is set.
std::any ParseForHost(const NodeAttrs& attrs);

// Whether its last input stands for any number of them.
bool TakesSeries(const HostOperator& host);

}  // namespace dnnl_ops
