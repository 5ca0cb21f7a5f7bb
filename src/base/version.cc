#include "dnnl_ops/settings.h"

namespace dnnl_ops {

const char* GetVersion() { return DNNL_OPS_VERSION; }

}  // namespace dnnl_ops
