// A libFuzzer target for the reader that DNNL_OPS_READER names. A clear error is a pass.
#include <stdexcept>

#include "dnnl_ops/io.h"

#ifndef DNNL_OPS_READER
#define DNNL_OPS_READER "onnx"
#endif

namespace dnnl_ops::test {
namespace {

// Errors in a node's attributes and shapes show only in a run. The later sizes meet the guards.
void RunOnZeros(const Graph& graph) {
  CompileOptions options;
  options.should_stop = [turns = 0]() mutable { return ++turns > 100; };
  const CompiledGraph compiled(graph, options);
  for (const dim_t free_size : {2, 1, 3, 0}) {
    std::vector<NDArray> inputs;
    for (const InputInfo& input : graph.inputs()) {
      TShape shape = input.shape.ndim() < 0 ? TShape{1, -1, 3, 3} : input.shape;
      for (dim_t& size : shape) size = size < 0 ? free_size : size;
      if (shape.Size() > 10000) return;
      inputs.emplace_back(shape, input.dtype < 0 ? kFloat32 : input.dtype);
    }
    compiled.Run(inputs);
  }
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
