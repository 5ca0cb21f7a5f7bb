#include "io/onnx/host_node.h"

#include <algorithm>
#include <iomanip>

#include "base/error.h"
#include "io/onnx/rules.h"
#include "operator/host/host_op.h"
#include "operator/lookup.h"

namespace dnnl_ops::io::onnx {
namespace {

// As MXNet would spell it. The strings of a list are quoted.
std::string TextOf(const std::string& name, const Attribute& attribute) {
  std::vector<std::string> items;
  items.reserve(attribute.integers.size() + attribute.floats.size() + attribute.texts.size());
  for (const int64_t integer : attribute.integers) items.push_back(StrCat(integer));
  for (const float real : attribute.floats) items.push_back(ExactText(real));
  const bool is_list = attribute.is_list || items.size() + attribute.texts.size() > 1;
  for (const std::string& text : attribute.texts)
    items.push_back(is_list ? StrCat(std::quoted(text)) : text);
  Require(is_list || !items.empty(), "its attribute '", name,
          "' must be numbers or strings, since it goes to an operator of the host's");
  if (!is_list) return items[0];
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return StrCat("(", text, items.size() == 1 ? ",)" : ")");
}

}  // namespace

bool IsHostNode(const OnnxNode& node) {
  return FindLowering(node.op) == nullptr && FindHostOperator(node.op) != nullptr;
}

graph::Definition DefineHostNode(const OnnxNode& node, std::vector<size_t> arguments) {
  while (!arguments.empty() && arguments.back() == graph::kAbsent) arguments.pop_back();
  Require(std::count(arguments.begin(), arguments.end(), graph::kAbsent) == 0,
          "only its last inputs may be left out, since it goes to an operator of the host's");
  AttributeTexts texts;
  for (const auto& [name, attribute] : node.attributes) texts[name] = TextOf(name, attribute);
  if (TakesSeries(*FindOperator(node.op).host)) texts["num_args"] = StrCat(arguments.size());
  NodeAttrs attrs = MakeAttrs(node.op, texts);
  attrs.name = node.name;
  return graph::DefinitionOf({attrs, {}}, std::move(arguments));
}

}  // namespace dnnl_ops::io::onnx
