// What the headers of all operator families share.
//
// Each has the structs of parsed attributes, with MXNet's field names and numbering, and the DNNL*
// functions. MakeAttrs fills a struct, and std::any_cast<const ConvolutionParam&>(attrs.parsed)
// reads it. docs/reference.md says what each attribute means. Later releases may add fields, so set
// them by name.
//
// The caller allocates the outputs, with their final shape and type. A backward function takes its
// forward's attributes. Calls are synchronous, and safe from any number of threads on distinct
// outputs. Misuse throws dmlc::Error, a std::runtime_error, before any output is touched.
#pragma once

#include <optional>
#include <vector>

#include "dnnl_ops/export.h"
#include "dnnl_ops/ndarray.h"
#include "dnnl_ops/op_types.h"
#include "dnnl_ops/shape.h"

namespace dnnl_ops {

/// The two signatures of the DNNL* functions.
using OperatorFunction = void(const NodeAttrs& attrs, const OpContext& ctx,
                              const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                              const std::vector<NDArray>& outputs);
using UnaryFunction = void(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
                           const OpReqType& req, const NDArray& output);

/// The order of the logical axes of an operator's data, which is apart from its Layout in memory.
enum LayoutFlag { kNCHW = 0, kNHWC = 1, kNCW = 8, kNWC = 9, kNCDHW = 32, kNDHWC = 33 };

/// Padding that makes the size of the output follow from the stride alone. An odd cell goes to the
/// high end under kSameUpper, and to the low end under kSameLower.
enum AutoPad { kNoAutoPad, kSameUpper, kSameLower };

}  // namespace dnnl_ops
