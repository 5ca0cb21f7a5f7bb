// What the file of an operator family needs.
#pragma once

#include "base/axes.h"
#include "base/error.h"
#include "dnnl_ops/operators.h"
#include "dnnl_ops/params.h"
#include "operator/attributes.h"
#include "operator/call.h"
#include "operator/operator_list.h"
