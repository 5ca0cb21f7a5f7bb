#include "io/mxnet/symbol.h"

#include <algorithm>

#include "io/errors.h"
#include "io/mxnet/json_document.h"

namespace dnnl_ops::io::mxnet {
namespace {

constexpr size_t kMostBytes = size_t{32} << 20;
constexpr int64_t kVersionIfUnstated = 800;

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
  const JsonDocument parsed(json);
  const Json& document = parsed.root();
  Symbol symbol{{}, {}, kVersionIfUnstated};
  for (const Json& node : Member(document, "nodes", Json::value_t::array)) {
    const size_t index = symbol.nodes.size();
    symbol.nodes.push_back(
        InContext(StrCat("node ", index), [&] { return ReadNode(node, index); }));
  }
  symbol.heads = ReadEntries(document, "heads", symbol.nodes.size());
  if (!document.contains("attrs") || !document["attrs"].contains("mxnet_version")) return symbol;
  const Json& version = document["attrs"]["mxnet_version"];
  if (version.is_array() && version.size() == 2 && version[1].is_number_integer())
    symbol.version = version[1].get<int64_t>();
  return symbol;
}

}  // namespace dnnl_ops::io::mxnet
