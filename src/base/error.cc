#include "base/error.h"

#include <dmlc/logging.h>

namespace dnnl_ops {

void ThrowError(const std::string& message) { throw dmlc::Error(message); }

}  // namespace dnnl_ops
