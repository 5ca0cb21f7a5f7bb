// Products with weights of a few bits in blocks.
#pragma once

#include "runtime/target.h"

namespace dnnl_ops {

// The target to pack and to multiply for. The kernel's name is noted for LastKernels().
Target BlockProductTarget(bool rounds_data);

}  // namespace dnnl_ops
