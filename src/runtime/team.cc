#include "runtime/team.h"

#include <omp.h>
#include <pthread.h>

#include <cstdlib>
#include <vector>

#include "base/error.h"
#include "base/integer.h"
#include "base/text.h"
#include "runtime/cpu_quota.h"
#include "runtime/lock.h"
#include "runtime/log.h"

namespace dnnl_ops {
namespace {

// Each calling thread has a team of its own, which a fork dissolves.
struct Team {
  int wanted = 1;
  int size = 1;
  uint64_t forks = 0;
};
thread_local Team own_team;

// How many more threads, up to `count`, can be alive at once.
int StartableThreads(int count) {
  std::vector<pthread_t> threads(count);
  std::mutex gate;
  const auto pass = [](void* mutex) -> void* {
    const std::lock_guard lock(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  int started = 0;
  gate.lock();
  while (started < count && pthread_create(&threads[started], nullptr, pass, &gate) == 0) ++started;
  gate.unlock();
  for (int i = 0; i < started; ++i) pthread_join(threads[i], nullptr);
  return started;
}

void Grow(Team& team, int wanted) {
  // Until the team stands, so that two callers do not count on the same room.
  const std::lock_guard lock(LibraryMutex(LockName::kTeam));
  // The system counts a thread for a moment after it has been joined, so some room must be spare.
  const int needed = wanted - team.size;
  team.size += StartableThreads(2 * needed) / 2;
#pragma omp parallel num_threads(team.size)
  asm volatile("");  // Compilers drop an empty region.
}

}  // namespace

int DefaultThreadCount() {
  const int count = omp_get_max_threads();
  const char* chosen = std::getenv("OMP_NUM_THREADS");
  if (chosen != nullptr && !Trim(chosen).empty()) return count;
  return static_cast<int>(Min(count, CpuQuota().value_or(count)));
}

int SafeTeamSize(int wanted) {
  Team& team = own_team;
  if (const uint64_t forks = CountForks(); team.forks != forks) team = {1, 1, forks};
  if (wanted == team.wanted) return team.size;
  if (wanted > team.size) Grow(team, wanted);
  team.wanted = wanted;
  team.size = static_cast<int>(Min(team.size, wanted));
  if (team.size < wanted) {
    Log(StrCat("the system refuses more threads, so this caller runs on ", team.size, " of ",
               wanted));
  }
  return team.size;
}

}  // namespace dnnl_ops
