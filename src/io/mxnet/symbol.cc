#include "io/mxnet/symbol.h"

#include <nlohmann/json.hpp>

#include "io/errors.h"

namespace dnnl_ops::io::mxnet {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostBytes = size_t{32} << 20;
constexpr int kMostDepth = 32;
constexpr int64_t kVersionIfUnstated = 800;

// The parser would take memory for every level.
void CheckDepth(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') in_string = !in_string;
    if (in_string) {
      at += text[at] == '\\' ? 1 : 0;
    } else if (text[at] == '[' || text[at] == '{') {
      Require(++depth <= kMostDepth, "it nests more than ", kMostDepth, " levels deep");
    } else if (text[at] == ']' || text[at] == '}') {
      --depth;
    }
  }
}

const Json& Member(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  Require(found != object.end() && found->type() == type, "'", key,
          "' is missing, or not of the type ", Json(type).type_name());
  return *found;
}

std::vector<Entry> ReadEntries(const Json& object, const char* key, size_t node_limit) {
  std::vector<Entry> entries;
  for (const Json& entry : Member(object, key, Json::value_t::array)) {
    Require(entry.is_array() && entry.size() >= 2 && entry[0].is_number_unsigned() &&
                entry[1].is_number_unsigned(),
            "an entry of '", key, "' is not [node, output]");
    entries.push_back({entry[0].get<size_t>(), entry[1].get<size_t>()});
    Require(entries.back().node < node_limit, "'", key, "' names node ", entries.back().node,
            ", but only the ", node_limit, " before it can be read; a symbol has no cycles");
  }
  return entries;
}

// Hints for training, which old versions mixed with an operator's own attributes.
bool IsTrainingHint(std::string_view key) {
  constexpr std::string_view kHints[] = {"ctx_group", "lr_mult", "wd_mult", "force_mirroring",
                                         "mirror_stage"};
  return std::any_of(std::begin(kHints), std::end(kHints), [&](std::string_view hint) {
    return key.size() >= hint.size() && key.substr(key.size() - hint.size()) == hint;
  });
}

SymbolNode ReadNode(const Json& object, size_t index) {
  SymbolNode node{Member(object, "op", Json::value_t::string).get<std::string>(),
                  Member(object, "name", Json::value_t::string).get<std::string>(),
                  {},
                  ReadEntries(object, "inputs", index)};
  for (const char* key : {"param", "attr", "attrs"}) {
    if (!object.contains(key)) continue;
    for (const auto& item : Member(object, key, Json::value_t::object).items()) {
      if (!IsTrainingHint(item.key()))
        node.attributes[item.key()] =
            item.value().is_string() ? item.value().get<std::string>() : item.value().dump();
    }
  }
  return node;
}

}  // namespace

Symbol ReadSymbol(std::string_view json) {
  Require(json.size() <= kMostBytes, "it has ", json.size(),
          " bytes, and the limit for a symbol is 32 MiB");
  CheckDepth(json);
  Json document;
  try {
    document = Json::parse(json);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    Fail("it is not valid JSON in UTF-8:", message.substr(message.find(']') + 1, 200));
  }
  Symbol symbol{{}, {}, kVersionIfUnstated};
  for (const Json& node : Member(document, "nodes", Json::value_t::array)) {
    const size_t index = symbol.nodes.size();
    symbol.nodes.push_back(
        InContext(StrCat("node ", index), [&] { return ReadNode(node, index); }));
  }
  symbol.heads = ReadEntries(document, "heads", symbol.nodes.size());
  const Json version = document.contains("attrs") && document["attrs"].is_object()
                           ? document["attrs"]["mxnet_version"]
                           : Json();
  if (version.is_array() && version.size() == 2 && version[1].is_number_integer())
    symbol.version = version[1].get<int64_t>();
  return symbol;
}

}  // namespace dnnl_ops::io::mxnet
