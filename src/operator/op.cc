#include "operator/op.h"

#include <string_view>

#include "base/error.h"

namespace dnnl_ops {

std::string Ports::Name(int index) const {
  std::string_view rest = names;
  for (; index > 0 && rest.find(' ') != std::string_view::npos; --index) {
    rest.remove_prefix(rest.find(' ') + 1);
  }
  const std::string_view name = rest.substr(0, rest.find(' '));
  const size_t mark = name.find('#');
  if (mark == std::string_view::npos) return std::string(name);
  return StrCat(name.substr(0, mark), index, name.substr(mark + 1));
}

void FailForeignAttributes(const NodeAttrs& attrs) {
  if (attrs.op != nullptr) Fail("the attributes were made for the operator ", attrs.op->name);
  Fail("attrs.parsed does not hold this operator's attributes; build them with MakeAttrs");
}

Signature UnarySignature(const NodeAttrs& /*attrs*/) { return {{"data", 1}, {"output", 1}}; }

int CheckedArgumentCount(int num_args) {
  constexpr int kMaxArguments = 1 << 20;
  Require(num_args >= 1 && num_args <= kMaxArguments, "num_args must be 1 to ", kMaxArguments,
          ", not ", num_args);
  return num_args;
}

std::string Title(const Op& op, const NodeAttrs& attrs) {
  return attrs.name.empty() ? op.name : StrCat(op.name, " '", attrs.name, "'");
}

void FailInOperator(const Op& op, const NodeAttrs& attrs, const std::exception& error) {
  Fail(Title(op, attrs), ": ", error.what());
}

}  // namespace dnnl_ops
