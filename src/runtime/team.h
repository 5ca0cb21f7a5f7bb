// OpenMP's teams, and the cases in which its runtimes would end the process.
#pragma once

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

// Calls work(0) ... work(workers - 1) on a team of `threads`, or on as many as can be had.
// `work` must not throw.
void RunOnTeam(int threads, int workers, FunctionRef<void(int)> work);

}  // namespace dnnl_ops
