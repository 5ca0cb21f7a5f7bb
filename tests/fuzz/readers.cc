// A libFuzzer target for the reader that DNNL_OPS_READER names. A clear error is a pass.
#include <stdexcept>

#include "dnnl_ops/io.h"

#ifndef DNNL_OPS_READER
#define DNNL_OPS_READER "onnx"
#endif

namespace dnnl_ops::test {
namespace {

// Errors in a node's attributes and shapes show only when a plan is made.
void RunOnZeros(const Graph& graph) {
  std::vector<NDArray> inputs;
  for (const InputInfo& input : graph.inputs()) {
    TShape shape = input.shape.ndim() < 0 ? TShape{1, 2, 3, 3} : input.shape;
    for (dim_t& size : shape) size = size < 0 ? 2 : size;
    if (shape.Size() > 10000) return;
    inputs.emplace_back(shape, input.dtype < 0 ? kFloat32 : input.dtype);
  }
  CompiledGraph(graph).Run(inputs);
}

void Read(std::string_view reader, std::string_view bytes) {
  if (reader == "npy") ParseNpy(bytes);
  if (reader == "params") ParseParams(bytes);
  if (reader == "onnx") ParseOnnx(bytes);
  if (reader == "symbol") ParseSymbol(bytes, {});
  if (reader == "onnx_run") RunOnZeros(ParseOnnx(bytes));
}

}  // namespace
}  // namespace dnnl_ops::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  dnnl_ops::test::Read(DNNL_OPS_READER, {reinterpret_cast<const char*>(data), size});
  return 0;
} catch (const std::runtime_error&) {
  return 0;
}
