// OpenMP's teams, and the cases in which its runtimes would end the process.
#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace dnnl_ops {

// While one lives and is allowed, the OpenMP runtime may be called. LLVM's takes itself apart at
// exit, whether or not other threads are using it. So those threads are counted, exit waits for
// them, and their later calls do without it.
class RuntimeUse {
 public:
  RuntimeUse();
  RuntimeUse(const RuntimeUse&) = delete;
  RuntimeUse& operator=(const RuntimeUse&) = delete;
  ~RuntimeUse();

  bool allowed() const { return allowed_; }

 private:
  bool allowed_;
};

// False inside an OpenMP region, and once the process is exiting.
bool CanUseTeam();

// Calls work(member, size) once on each member of a team of `threads`, or of as many as can be had.
// The caller is member 0. `work` must not throw.
void RunOnTeam(int threads, FunctionRef<void(int member, int size)> work);

// How often this thread has called RunOnTeam.
int64_t RegionsOfThisThread();

}  // namespace dnnl_ops
