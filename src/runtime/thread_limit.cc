// OpenMP's count is read at every call, the affinity mask at most 10 ms before, and the cgroup's
// quota (version 1 or 2, rounded up) once. Under OMP_PROC_BIND or OMP_PLACES the CPUs that the
// process started with stand in for the mask. The mask does not limit a host's pool.
#include "runtime/thread_limit.h"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <ctime>
#include <memory>

#include "base/lasting.h"
#include "base/text.h"
#include "runtime/cpu_quota.h"
#include "runtime/team.h"

namespace dnnl_ops {
namespace {

// The first of OMP_NUM_THREADS's list. It is 0 for a value that OpenMP ignores, such as "0".
int CountInEnvironment() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  int first = 0;
  for (const std::string_view part : Split(text == nullptr ? "" : text, ',')) {
    int count = 0;
    if (!ParseWhole(Trim(part), count) || count < 1) return 0;
    if (first == 0) first = count;
  }
  return first;
}

// What is read once.
struct ProcessLimits {
  int most = omp_get_thread_limit();
  int asked_for = CountInEnvironment();
  int quota = static_cast<int>(std::min<int64_t>(CpuQuota().value_or(INT_MAX), INT_MAX));
};

int CountCpus() {
  // Binding narrows each thread's mask to its own place, which says nothing about the team's.
  if (omp_get_proc_bind() != omp_proc_bind_false) return omp_get_num_procs();
  cpu_set_t mask[8];  // Linux has at most 8192 CPUs.
  return sched_getaffinity(0, sizeof(mask), mask) == 0 ? CPU_COUNT_S(sizeof(mask), mask) : INT_MAX;
}

// It moves every 1 to 10 ms, and is read without a system call.
int64_t CoarseTime() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * int64_t{1000000000} + time.tv_nsec;
}

int CpusOfThisThread(AffinityMask mask) {
  if (mask == AffinityMask::kIgnored) return INT_MAX;
  thread_local int cpus = 0;
  thread_local int64_t time_of_count = -1;
  if (const int64_t time = CoarseTime(); time != time_of_count || mask == AffinityMask::kCurrent) {
    cpus = CountCpus();
    time_of_count = time;
  }
  return cpus;
}

}  // namespace

int HostThreadLimit(AffinityMask mask) {
  const RuntimeUse use;
  if (!use.allowed()) return 1;
  const ProcessLimits& limits = Lasting([] { return std::make_unique<ProcessLimits>(); });
  const int cpus = std::min(CpusOfThisThread(mask), limits.quota);
  return std::min({omp_get_max_threads(), limits.most, std::max(cpus, limits.asked_for)});
}

}  // namespace dnnl_ops
