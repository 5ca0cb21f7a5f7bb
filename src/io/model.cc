// The entry points that choose a format, or join a symbol with its parameters.
#include "base/text.h"
#include "dnnl_ops/io.h"
#include "io/input.h"
#include "io/mxnet/symbol.h"

namespace dnnl_ops {
namespace {

// In any letter case.
bool EndsWith(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && EqualInAnyCase(text.substr(text.size() - end.size()), end);
}

}  // namespace

Graph LoadModel(const std::string& path, const std::string& params_path) {
  if (!EndsWith(path, ".json")) {
    Require(params_path.empty(), path,
            ": only an MXNet symbol, whose name ends in .json, takes a file of parameters");
    return LoadOnnx(path);
  }
  const io::mxnet::Symbol symbol = io::ReadFile(
      path, [](io::Input& file) { return io::mxnet::ReadSymbol(io::BytesOf(file.ReadAll())); });
  constexpr std::string_view kUsualEnd = "-symbol.json";
  Require(!params_path.empty() || EndsWith(path, kUsualEnd), path, ": the name does not end in ",
          kUsualEnd, ", so the file of parameters must be named too");
  const NamedArrays params = LoadParams(
      params_path.empty() ? path.substr(0, path.size() - kUsualEnd.size()) + "-0000.params"
                          : params_path);
  return io::InContext(path, [&] { return ImportSymbol(symbol, params); });
}

Graph ParseSymbol(std::string_view json, const NamedArrays& params) {
  NamedArrays copies = params;
  for (auto& [name, array] : copies) {
    if (!array.is_none()) array = array.Reorder(Layout::Plain(array.shape()));
  }
  return io::InContext("the symbol", [&] {
    io::RefuseLfsPointer(json);
    return ImportSymbol(io::mxnet::ReadSymbol(json), copies);
  });
}

}  // namespace dnnl_ops
