// MXNet's `-symbol.json`, with the spellings of all versions brought to one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dnnl_ops/io.h"
#include "graph/program/program.h"

namespace dnnl_ops::io::mxnet {

struct Entry {
  size_t node;
  size_t output;
};

struct SymbolNode {
  // "null" for a variable.
  std::string op;
  std::string name;
  AttributeTexts attributes;
  // Of earlier nodes.
  std::vector<Entry> inputs;
};

struct Symbol {
  std::vector<SymbolNode> nodes;
  std::vector<Entry> heads;
  // 10901 for 1.9.1.
  int64_t version;
};

Symbol ReadSymbol(std::string_view json);
// The graph keeps the arrays, which must be the library's own and never change.
Graph ImportSymbol(const Symbol& symbol, const NamedArrays& params);

}  // namespace dnnl_ops::io::mxnet
