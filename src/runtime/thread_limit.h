// How many threads the host lets a call use, where SetNumThreads has not said.
#pragma once

namespace dnnl_ops {

// Reading the affinity mask takes a system call, which a job of some microseconds would notice. So
// jobs use a recent one, which may be a few milliseconds old.
enum class AffinityMask { kIgnored, kRecent, kCurrent };

// The calling thread's OpenMP limit, but no more than the CPUs that its affinity mask and a
// container's quota allow. A larger OMP_NUM_THREADS overrules those two.
int HostThreadLimit(AffinityMask mask);

}  // namespace dnnl_ops
