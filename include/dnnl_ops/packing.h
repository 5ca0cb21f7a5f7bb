// Packing weights ahead of their first use.
#pragma once

#include "dnnl_ops/export.h"
#include "dnnl_ops/ndarray.h"
#include "dnnl_ops/op_types.h"

namespace dnnl_ops {

/// Returns a copy of the weight of a Convolution, Deconvolution or FullyConnected that already
/// carries the form which inference reads. The copy is an ordinary array with the same values,
/// which the library owns, so it keeps its pack wherever `weight` came from.
///
/// The best form depends on the data, so `data_shape` should be the usual one; without it a common
/// size is assumed. Other data gives right results too, and at worst packs once more. It takes
/// about as long as one call on such data.
DNNL_OPS_API NDArray PackWeights(const NodeAttrs& attrs, const NDArray& weight,
                                 const TShape& data_shape = TShape::Unknown());

}  // namespace dnnl_ops
