// OpenMP's teams, and the cases in which its runtimes would end the process.
#pragma once

#include "base/function_ref.h"

namespace dnnl_ops {

// OMP_NUM_THREADS, or else the CPUs that the affinity mask and a container's quota allow.
int DefaultThreadCount();

// False inside an OpenMP region, and once the process is exiting.
bool CanUseTeam();

// Calls work(0) ... work(workers - 1) on a team of `threads`, or on as many as can be had.
// `work` must not throw.
void RunOnTeam(int threads, int workers, FunctionRef<void(int)> work);

}  // namespace dnnl_ops
