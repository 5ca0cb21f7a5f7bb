// Model and array files. docs/files.md gives the formats and the limits. A file that is damaged,
// inconsistent or past a limit throws dmlc::Error, naming the file and the cause.
#pragma once

#include <string>
#include <string_view>

#include "dnnl_ops/export.h"
#include "dnnl_ops/graph.h"

namespace dnnl_ops {

/// Reads an ONNX model, and its external data from the same folder or below.
DNNL_OPS_API Graph LoadOnnx(const std::string& path);
/// The same from the bytes of such a file, which can have no external data.
DNNL_OPS_API Graph ParseOnnx(std::string_view bytes);

}  // namespace dnnl_ops
