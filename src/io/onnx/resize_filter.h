#pragma once

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {

// The forms of Resize that our operator lacks: cubic, antialiased and cropped. Each axis in turn
// becomes a weighted sum of gathered neighbours. `attributes` are those of the linear Resize that
// has the same sizes and coordinates, with align_corners for a crop. `starts` and `ends` bound the
// crop on every axis, as fractions, and are empty without one.
Value* ResizeByFilter(const Lowering& l, const AttributeTexts& attributes,
                      const std::vector<double>& starts, const std::vector<double>& ends);

}  // namespace dnnl_ops::io::onnx
