// Operators that change the elements which gather_elements and gather_nd would read.
#pragma once

#include "dnnl_ops/ops/indexing.h"

namespace dnnl_ops {

namespace scatter_enum {
/// How an element is combined with its updates. Under kNone the last update replaces it.
enum Reduction { kNone, kAdd, kMul, kMax, kMin, kMean };
}  // namespace scatter_enum

struct DNNL_OPS_API ScatterElementsParam : GatherElementsParam {
  int reduction = scatter_enum::kNone;
};

/// scatter_elements: x, indices, updates -> y.
DNNL_OPS_API OperatorFunction DNNLScatterElementsForward;
/// dy, indices -> dx, dindices, dupdates.
DNNL_OPS_API OperatorFunction DNNLScatterElementsBackward;

struct DNNL_OPS_API IndexPutParam : GatherNDParam {
  int reduction = scatter_enum::kNone;
};

/// index_put: x, indices, updates -> y.
DNNL_OPS_API OperatorFunction DNNLIndexPutForward;
/// dy, indices -> dx, dindices, dupdates.
DNNL_OPS_API OperatorFunction DNNLIndexPutBackward;

}  // namespace dnnl_ops
