#include "io/onnx/rules.h"

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "base/lasting.h"
#include "base/text.h"
#include "io/onnx/four_bits.h"
#include "io/onnx/host_node.h"

namespace dnnl_ops::io::onnx {
namespace {

template <typename T>
const T& Single(const std::vector<T>& values, const char* name, const char* kind) {
  Require(values.size() == 1, "its ", name, " must be one ", kind);
  return values[0];
}

// `allowed` is what follows the '=' in a rule.
void NoteLackingValues(const std::string& title, const Attribute& attribute,
                       std::string_view allowed, bool takes_four_bits, Lacks* lacks) {
  std::vector<std::string> values = attribute.texts;
  for (const int64_t integer : attribute.integers) {
    if (allowed != "type") {
      values.push_back(std::to_string(integer));
    } else if (HasFourBits(integer) ? !takes_four_bits
                                    : integer != 0 && !FindTypeFlagOfOnnx(integer)) {
      lacks->others.insert(title + ": " + LackOfType(integer));
    }
  }
  const std::vector<std::string_view> words = Split(allowed, '|');
  for (const std::string& value : values) {
    if (std::find(words.begin(), words.end(), value) == words.end())
      lacks->others.insert(StrCat(title, " is not supported as '", value, "'"));
  }
}

}  // namespace

const Attribute& NodeReader::Get(const char* name) const {
  Require(Has(name), "its attribute ", name, " is missing");
  return node.attributes.at(name);
}

int64_t NodeReader::Int(const char* name, std::optional<int64_t> usual) const {
  return !Has(name) && usual ? *usual : Single(Get(name).integers, name, "integer");
}
int NodeReader::SmallInt(const char* name, std::optional<int64_t> usual) const {
  return Narrowed(Int(name, usual), name);
}
double NodeReader::Float(const char* name, double usual) const {
  return Has(name) ? Single(Get(name).floats, name, "float") : usual;
}
std::string NodeReader::Text(const char* name, const char* usual) const {
  return Has(name) ? Single(Get(name).texts, name, "string") : usual;
}
int NodeReader::Axis(const char* name, std::optional<int64_t> usual, int rank) const {
  return CheckedOnnxAxis(Int(name, usual), rank);
}

const OnnxGraph& NodeReader::Subgraph(const char* name) const {
  Require(Get(name).graph != nullptr, "its ", name, " must be a graph");
  return *Get(name).graph;
}

int CheckedOnnxAxis(int64_t axis, int rank) {
  Require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int Narrowed(int64_t number, const char* name) {
  Require(number >= INT32_MIN && number <= INT32_MAX, "its ", name,
          " must be a 32-bit integer, not ", number);
  return static_cast<int>(number);
}

const LoweringRule* FindLowering(const std::string& op) {
  using Table = std::unordered_map<std::string, LoweringRule>;
  const Table& table = Lasting([] {
    auto all = std::make_unique<Table>();
    for (const auto family : {
             AttentionRules,
             ControlFlowRules,
             EinsumRules,
             ElementwiseRules,
             IndexingRules,
             LayerRules,
             ListRules,
             MathRules,
             NormalizationRules,
             OnnxRuntimeAttentionRules,
             OnnxRuntimeQuantizationRules,
             OnnxRuntimeRules,
             PackingRules,
             QuantizationRules,
             RecurrentRules,
             ReductionRules,
             ResizeRules,
             ShapeRules,
             SignalRules,
             VisionRules,
             BlockRules,
         }) {
      for (const LoweringRule& rule : family()) all->emplace(rule.op, rule);
    }
    return all;
  });
  const auto found = table.find(op);
  return found != table.end() ? &found->second : nullptr;
}

void NoteLacks(const OnnxNode& node, Lacks* lacks) {
  const LoweringRule* rule = FindLowering(node.op);
  if (rule == nullptr) {
    if (!IsHostNode(node)) lacks->operators.insert(node.op);
    return;
  }
  const auto note_count = [&](const std::vector<std::string>& names, size_t most,
                              const char* what) {
    // Exporters list ports that they leave out.
    size_t count = names.size();
    while (count > 0 && names[count - 1].empty()) --count;
    if (count > most)
      lacks->others.insert(
          StrCat("a ", node.op, " node has ", count, what, ", but takes at most ", most));
  };
  note_count(node.inputs, rule->most_inputs, " inputs");
  note_count(node.outputs, rule->most_outputs, " outputs");
  if (node.attributes.empty()) return;
  const std::vector<std::string_view> known = Split(rule->attributes, ' ');
  for (const auto& [name, attribute] : node.attributes) {
    const auto entry =
        std::find_if(known.begin(), known.end(), [&key = name](std::string_view word) {
          return !word.empty() && word.substr(0, word.find('=')) == key;
        });
    const auto title = [&node, &key = name] { return node.op + "'s attribute '" + key + "'"; };
    // The first opsets have a hint for memory planners on most operators.
    if (entry == known.end() && name != "consumed_inputs")
      lacks->others.insert(title() + " is not supported");
    if (entry != known.end() && entry->size() > name.size() && attribute.reference.empty())
      NoteLackingValues(title(), attribute, entry->substr(name.size() + 1), MakesFourBits(node.op),
                        lacks);
  }
}

}  // namespace dnnl_ops::io::onnx
