// What the machine can do at best.
#pragma once

#include <cstddef>
#include <string>

namespace dnnl_ops::bench {

std::string CpuName();
// Sets the thread count of both libraries and of the measurements below.
void UseThreads(int count);
// Floating-point operations per second of fused multiply-adds alone, on the ISA in use.
double MeasureFmaPeak();
// The time of the fastest plain copy that reads and writes `bytes` in all.
double MeasureCopySeconds(size_t bytes);

}  // namespace dnnl_ops::bench
