// Everything but the opt-in bridges: dlpack.h, eigen.h and mxnet_compat.h.
#pragma once

#include "dnnl_ops/gemm.h"
#include "dnnl_ops/graph.h"
#include "dnnl_ops/host_operator.h"
#include "dnnl_ops/io.h"
#include "dnnl_ops/layout.h"
#include "dnnl_ops/ndarray.h"
#include "dnnl_ops/op_types.h"
#include "dnnl_ops/operators.h"
#include "dnnl_ops/packing.h"
#include "dnnl_ops/registry.h"
#include "dnnl_ops/settings.h"
#include "dnnl_ops/shape.h"
#include "dnnl_ops/stream.h"
#include "dnnl_ops/types.h"
