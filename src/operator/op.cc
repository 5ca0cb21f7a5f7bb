#include "operator/op.h"

#include <string_view>

#include "base/error.h"

namespace dnnl_ops {

namespace {

struct Port {
  // The name, with its mark.
  std::string_view word;
  // Its place in a series.
  int number;
};

Port PortAt(std::string_view names, int index) {
  for (; index > 0 && names.find(' ') != std::string_view::npos; --index) {
    names.remove_prefix(names.find(' ') + 1);
  }
  return {names.substr(0, names.find(' ')), index};
}

}  // namespace

PortRole Ports::Role(int index) const {
  const std::string_view word = PortAt(names, index).word;
  if (word.find(':') == std::string_view::npos) return PortRole::kData;
  switch (word.back()) {
    case 'w':
      return PortRole::kWeight;
    case 'p':
      return PortRole::kParameter;
    case 'r':
      return PortRole::kRunningStatistic;
    case 's':
      return PortRole::kSum;
    case 'h':
      return PortRole::kHidden;
    default:
      Fail("the port ", word, " has an unknown mark");
  }
}

std::string Ports::Name(int index) const {
  const auto [word, number] = PortAt(names, index);
  const std::string_view name = word.substr(0, word.find(':'));
  const size_t series = name.find('#');
  if (series == std::string_view::npos) return std::string(name);
  return StrCat(name.substr(0, series), number, name.substr(series + 1));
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

std::vector<size_t> OverwritableInputs(const NodeAttrs& attrs) {
  const Overwrites overwrites = attrs.op->traits.overwrites;
  std::vector<size_t> inputs;
  if (overwrites == Overwrites::kNothing) return inputs;
  const Ports ports = attrs.op->signature(attrs).inputs;
  for (int i = 0; i < ports.count; ++i) {
    const PortRole role = ports.Role(i);
    if (overwrites == Overwrites::kAnyInput ? role != PortRole::kRunningStatistic
                                            : role == PortRole::kSum)
      inputs.push_back(i);
  }
  return inputs;
}

std::string Title(const Op& op, const NodeAttrs& attrs) {
  return attrs.name.empty() ? op.name : StrCat(op.name, " '", attrs.name, "'");
}

void FailInOperator(const Op& op, const NodeAttrs& attrs, const std::exception& error) {
  Fail(Title(op, attrs), ": ", error.what());
}

}  // namespace dnnl_ops
