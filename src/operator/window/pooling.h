// The attributes of Pooling, for the operators that share them.
#pragma once

#include "dnnl_ops/ops/pooling.h"
#include "operator/attributes.h"
#include "operator/window/spatial.h"

namespace dnnl_ops::pooling {

std::any ParseWithType(Fields& fields, int usual_pool_type);
const PoolingParam& CheckedParam(const NodeAttrs& attrs);
Spatial Describe(const PoolingParam& param, const TShape& data);

}  // namespace dnnl_ops::pooling
