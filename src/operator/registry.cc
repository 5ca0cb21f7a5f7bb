#include "dnnl_ops/registry.h"

#include <algorithm>
#include <map>
#include <memory>
#include <stdexcept>

#include "base/error.h"
#include "base/lasting.h"
#include "base/text.h"
#include "operator/attributes.h"
#include "operator/call.h"
#include "operator/host/host_op.h"
#include "operator/lookup.h"
#include "operator/operator_list.h"

namespace dnnl_ops {

namespace {

std::vector<std::string> AliasesOf(const Op& op) {
  std::vector<std::string> aliases;
  for (const std::string_view word : Split(op.aliases, ' ')) {
    if (!word.empty()) aliases.emplace_back(word);
  }
  return aliases;
}

using NameTable = std::map<std::string, const Op*>;

NameTable CollectNames() {
  NameTable table;
#define DNNL_OPS_LIST_OF(name) name##Operators(),
  for (const OpList& family : {DNNL_OPS_FOR_EACH_FAMILY(DNNL_OPS_LIST_OF)}) {
#undef DNNL_OPS_LIST_OF
    for (const Op* op : family) {
      std::vector<std::string> names = AliasesOf(*op);
      names.emplace_back(op->name);
      for (const std::string& name : names) {
        Require(table.emplace(name, op).second, "two operators are named ", name);
      }
    }
  }
  return table;
}

// By main names and aliases.
const NameTable& OperatorsByName() {
  return Lasting([] { return std::make_unique<NameTable>(CollectNames()); });
}

std::string LettersOf(const std::string& name) {
  std::string letters;
  for (const char letter : name) {
    if (letter != '_') letters += LowerCase(letter);
  }
  return letters;
}

const Op& OperatorOf(const NodeAttrs& attrs) {
  Require(attrs.op != nullptr, "the attributes name no operator; build them with MakeAttrs");
  return *attrs.op;
}

// Returns work(op). Its errors get the operator's name.
template <typename Work>
auto InOperator(const NodeAttrs& attrs, const Work& work) {
  const Op& op = OperatorOf(attrs);
  try {
    return work(op);
  } catch (const std::runtime_error& error) {
    FailInOperator(op, attrs, error);
  }
}

std::vector<std::string> NamesOf(const Ports& ports) {
  std::vector<std::string> names;
  names.reserve(ports.count);
  for (int i = 0; i < ports.count; ++i) names.push_back(ports.Name(i));
  return names;
}

std::vector<PortRole> RolesOf(const Ports& ports) {
  std::vector<PortRole> roles;
  roles.reserve(ports.count);
  for (int i = 0; i < ports.count; ++i) roles.push_back(ports.Role(i));
  return roles;
}

}  // namespace

bool HasOperator(const std::string& name) {
  return OperatorsByName().count(name) > 0 || FindHostOperator(name) != nullptr;
}

const Op& FindOperator(const std::string& name) {
  const NameTable& table = OperatorsByName();
  if (const auto found = table.find(name); found != table.end()) return *found->second;
  if (const Op* hosted = FindHostOperator(name)) return *hosted;
  // Names that begin alike, whatever their case and underscores.
  const std::string start = LettersOf(name).substr(0, 4);
  std::string similar;
  for (const auto& [other, op] : table) {
    if (!start.empty() && !op->traits.is_backward && LettersOf(other).rfind(start, 0) == 0) {
      similar += other + ", ";
    }
  }
  Fail("unknown operator '", name, "'; ", similar.empty() ? "" : "there are " + similar + "and ",
       "ListOperators() names them all");
}

std::vector<int> InferTypeGiven(const NodeAttrs& attrs, std::vector<TShape> shapes,
                                std::vector<int>* inputs) {
  return InOperator(attrs, [&](const Op& op) {
    Require(inputs != nullptr, "InferType got a null pointer");
    std::vector<int> known = *inputs;
    std::vector<int> outputs;
    shapes.resize(known.size(), TShape::Unknown());
    const Node::Inferred inferred{&shapes, nullptr, &known, &outputs};
    Node node(op, attrs, known.size(), &inferred);
    outputs.resize(node.output_count());
    // TypeSize refuses flags that stand for no type.
    for (const int dtype : known) {
      if (dtype != kUnknownType) TypeSize(dtype);
    }
    op.type_rule(node);
    *inputs = std::move(known);
    return outputs;
  });
}

NodeAttrs MakeAttrs(const std::string& op_name,
                    const std::unordered_map<std::string, std::string>& dict) {
  NodeAttrs attrs;
  attrs.op = &FindOperator(op_name);
  attrs.dict = dict;
  InOperator(attrs, [&](const Op& op) {
    Fields fields(&dict);
    attrs.parsed = op.host != nullptr ? ParseForHost(attrs) : op.parse(fields);
    op.signature(attrs);
  });
  return attrs;
}

void InferShapeInto(const NodeAttrs& attrs, std::vector<TShape>* inputs,
                    std::vector<TShape>* outputs) {
  InOperator(attrs, [&](const Op& op) {
    const Node::Inferred inferred{inputs, outputs};
    Node node(op, attrs, inputs->size(), &inferred);
    outputs->assign(node.output_count(), TShape());
    // Size() refuses negative sizes and overflow.
    for (const TShape& shape : *inputs) {
      if (shape.ndim() >= 0) shape.Size();
    }
    op.shape_rule(node);
    for (int i = 0; i < node.input_count(); ++i) node.Shape(i).Size();
    for (const TShape& shape : *outputs) shape.Size();
  });
}

std::vector<TShape> InferShape(const NodeAttrs& attrs, std::vector<TShape>* inputs) {
  InOperator(attrs,
             [&](const Op&) { Require(inputs != nullptr, "InferShape got a null pointer"); });
  std::vector<TShape> known = *inputs;
  std::vector<TShape> outputs;
  InferShapeInto(attrs, &known, &outputs);
  *inputs = std::move(known);
  return outputs;
}

std::vector<int> InferType(const NodeAttrs& attrs, std::vector<int>* inputs) {
  return InferTypeGiven(attrs, {}, inputs);
}

std::vector<NDArray> Invoke(const NodeAttrs& attrs, const OpContext& ctx,
                            const std::vector<NDArray>& inputs) {
  std::vector<TShape> input_shapes;
  std::vector<int> input_types;
  InOperator(attrs, [&](const Op& /*op*/) {
    for (const NDArray& input : inputs) {
      Require(!input.is_none(), "input ", input_types.size(),
              " holds no array (is_none() is true)");
      input_shapes.push_back(input.shape());
      input_types.push_back(input.dtype());
    }
  });
  const std::vector<int> types = InferTypeGiven(attrs, input_shapes, &input_types);
  const std::vector<TShape> shapes = InferShape(attrs, &input_shapes);
  std::vector<NDArray> outputs;
  outputs.reserve(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    outputs.push_back(detail::ArrayBridge::Uninitialized(Layout::Plain(shapes[i]), types[i]));
  }
  Invoke(attrs, ctx, inputs, std::vector<OpReqType>(outputs.size(), kWriteTo), outputs);
  return outputs;
}

void Invoke(const NodeAttrs& attrs, const OpContext& ctx, const std::vector<NDArray>& inputs,
            const std::vector<OpReqType>& req, const std::vector<NDArray>& outputs) {
  RunOperator(OperatorOf(attrs), attrs, ctx, inputs, req, outputs);
}

std::vector<std::string> ListOperators() {
  std::vector<std::string> names = ListHostOperators();
  for (const auto& [name, op] : OperatorsByName()) {
    if (name == op->name) names.push_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

OperatorInfo DescribeOperator(const std::string& op_name) {
  const Op& op = FindOperator(op_name);
  Fields fields(static_cast<const AttributeTexts*>(nullptr));
  op.parse(fields);
  return {op.name, AliasesOf(op), op.description, fields.Describe(), op.traits.is_backward};
}

OperatorTraits DescribeTraits(const NodeAttrs& attrs) {
  return InOperator(attrs, [&](const Op& op) {
    const Signature signature = op.signature(attrs);
    OperatorTraits described;
    described.layout = op.traits.layout(attrs);
    described.view = op.traits.view_kind;
    described.reads_only_shapes = op.traits.reads_only_shapes;
    described.is_random_in_training = op.traits.draws_random_numbers(attrs, true);
    described.is_random_in_inference = op.traits.draws_random_numbers(attrs, false);
    described.input_roles = RolesOf(signature.inputs);
    described.output_roles = RolesOf(signature.outputs);
    for (size_t input = 0; input < 32; ++input) {
      if ((signature.modified_inputs >> input & 1) != 0) described.modified_inputs.push_back(input);
    }
    described.modifies_in_inference = signature.modifies_in_inference;
    described.overwritable_inputs = OverwritableInputs(attrs);
    if (op.traits.layer != nullptr) described.fused_form = op.traits.layer->fused->name;
    return described;
  });
}

std::vector<std::string> ListInputs(const NodeAttrs& attrs) {
  return InOperator(attrs, [&](const Op& op) { return NamesOf(op.signature(attrs).inputs); });
}

size_t CountRequiredInputs(const NodeAttrs& attrs) {
  return InOperator(attrs, [&](const Op& op) { return op.signature(attrs).inputs.short_count; });
}

std::vector<std::string> ListOutputs(const NodeAttrs& attrs) {
  return InOperator(attrs, [&](const Op& op) { return NamesOf(op.signature(attrs).outputs); });
}

}  // namespace dnnl_ops
