#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace dnnl_ops {

// How many CPUs, rounded up, the process's control groups of version 1 or 2 let it keep busy.
// Nothing if they set no limit or cannot be read. `root` goes before every path.
std::optional<int64_t> CpuQuota(const std::string& root = "");

}  // namespace dnnl_ops
