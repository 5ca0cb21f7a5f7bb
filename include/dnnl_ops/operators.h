// Every family of operators. ops/common.h says what they share.
#pragma once

#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/attention.h"
#include "dnnl_ops/ops/convolution.h"
#include "dnnl_ops/ops/elementwise.h"
#include "dnnl_ops/ops/fused.h"
#include "dnnl_ops/ops/indexing.h"
#include "dnnl_ops/ops/lrn.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/movement.h"
#include "dnnl_ops/ops/normalization.h"
#include "dnnl_ops/ops/pooling.h"
#include "dnnl_ops/ops/quantization.h"
#include "dnnl_ops/ops/reduction.h"
#include "dnnl_ops/ops/resampling.h"
#include "dnnl_ops/ops/rnn.h"
#include "dnnl_ops/ops/softmax.h"
