// Model and array files. docs/files.md gives the formats and the limits. A file that is damaged,
// inconsistent or past a limit throws dmlc::Error, naming the file and the cause.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dnnl_ops/export.h"
#include "dnnl_ops/graph.h"

namespace dnnl_ops {

/// Reads an MXNet symbol if the name ends in ".json", in any case, and otherwise an ONNX model. For
/// "m-symbol.json", the parameters are in "m-0000.params" unless another file is named.
DNNL_OPS_API Graph LoadModel(const std::string& path, const std::string& params_path = "");

/// Reads an ONNX model, and its external data from the same folder or below, or from the same
/// snapshot of a Hugging Face cache. The graph does not depend on the files afterwards.
DNNL_OPS_API Graph LoadOnnx(const std::string& path);
/// The same from the bytes of such a file, which can have no external data.
DNNL_OPS_API Graph ParseOnnx(std::string_view bytes);

/// A name may be empty, and an array of a `.params` file may be NDArray().
using NamedArrays = std::vector<std::pair<std::string, NDArray>>;

/// Reads an MXNet symbol for inference. Variables that `params` lacks are the graph's inputs.
DNNL_OPS_API Graph ParseSymbol(std::string_view json, const NamedArrays& params);

/// MXNet's `.params`, of any version. Sparse arrays come back dense.
DNNL_OPS_API NamedArrays LoadParams(const std::string& path);
DNNL_OPS_API NamedArrays ParseParams(std::string_view bytes);
/// NumPy's `.npy`, in either order and endianness.
DNNL_OPS_API NDArray LoadNpy(const std::string& path);
DNNL_OPS_API NDArray ParseNpy(std::string_view bytes);

/// These replace the file only once all is written. Through a link, they write what it names.
DNNL_OPS_API void SaveParams(const std::string& path, const NamedArrays& arrays);
DNNL_OPS_API void SaveNpy(const std::string& path, const NDArray& array);
DNNL_OPS_API void SaveBytes(const std::string& path, std::string_view bytes);

}  // namespace dnnl_ops
