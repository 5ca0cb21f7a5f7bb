// Array::Gather and Array::Scatter for memory of any element type, converted as by RunCast.
#pragma once

#include "ndarray/array.h"

namespace dnnl_ops {

void GatherAs(const detail::Array& array, int dtype, void* dst, const Layout& dst_layout);

// With `accumulate`, the sum is taken in `dtype`, and so is rounded once. `src` is overwritten.
void ScatterAs(const detail::Array& array, int dtype, void* src, const Layout& src_layout,
               bool accumulate);

}  // namespace dnnl_ops
