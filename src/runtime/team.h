// How large OpenMP's teams are.
#pragma once

namespace dnnl_ops {

// OMP_NUM_THREADS, or else the CPUs that the affinity mask and a container's quota allow.
int DefaultThreadCount();

// The size of the team to ask for from this thread: `wanted`, unless the system refuses so many
// threads. OpenMP would then end the process.
int SafeTeamSize(int wanted);

}  // namespace dnnl_ops
