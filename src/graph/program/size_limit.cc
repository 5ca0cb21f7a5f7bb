#include "graph/program/size_limit.h"

#include <unistd.h>

#include <memory>

#include "base/error.h"
#include "base/lasting.h"
#include "dnnl_ops/types.h"

namespace dnnl_ops::graph {

int64_t CheckedBytes(const TShape& shape, int dtype, std::string_view name) {
  const size_t memory = Lasting(
      [] { return std::make_unique<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)); });
  Require(shape.Size() <= memory / TypeSize(dtype), "'", name, "' would be a ", TypeName(dtype),
          " array of shape ", shape, ", which exceeds this machine's ", memory >> 20,
          " MiB of memory");
  return static_cast<int64_t>(shape.Size() * TypeSize(dtype));
}

}  // namespace dnnl_ops::graph
