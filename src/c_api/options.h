#pragma once

#include <cstdint>
#include <optional>

#include "dnnl_ops/c_api.h"
#include "dnnl_ops/graph.h"

// Each is empty until it is set.
struct dnnl_ops_options {
  std::optional<int64_t> num_threads;
  std::optional<int64_t> is_train;
  std::optional<int64_t> strict_math;
  std::optional<int64_t> optimize;
  std::optional<int64_t> seed;
};

namespace dnnl_ops::c_api {

// The defaults for null.
const dnnl_ops_options& OptionsAt(const dnnl_ops_options* options);

OpContext ContextOf(const dnnl_ops_options& options);
CompileOptions CompileOptionsOf(const dnnl_ops_options& options);
// Throws if `asked` sets anything but the seed to another value than the model was loaded with.
void CheckOnlySeedChanges(const dnnl_ops_options& loaded, const dnnl_ops_options& asked);

}  // namespace dnnl_ops::c_api
