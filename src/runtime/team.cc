#include "runtime/team.h"

#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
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
};
thread_local Team own_team;

// LLVM's runtime takes itself apart at exit, whether or not other threads are using it. So those
// threads are counted, exit waits for them, and their later calls do without a team.
std::atomic<int> users{0};
std::atomic<bool> exiting{false};

struct RuntimeUse {
  RuntimeUse() {
    ++users;
    allowed = !exiting;
  }
  RuntimeUse(const RuntimeUse&) = delete;
  RuntimeUse& operator=(const RuntimeUse&) = delete;
  ~RuntimeUse() { --users; }

  bool allowed;
};

// It runs before the destructors of the libraries that this one needs.
[[gnu::destructor]] void AwaitUsers() {
  exiting = true;
  // Not for good: a signal handler may have called exit in the middle of a job.
  constexpr int kMostMilliseconds = 5000;
  for (int i = 0; i < kMostMilliseconds && users > 0; ++i) usleep(1000);
}

[[gnu::constructor]] void WatchForks() {
  pthread_atfork([] { own_team = {}; }, nullptr, [] { users = 0; });
}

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

// `wanted`, unless the system refuses so many threads, which OpenMP would not survive.
int SafeTeamSize(int wanted) {
  Team& team = own_team;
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

}  // namespace

int DefaultThreadCount() {
  const int count = omp_get_max_threads();
  const char* chosen = std::getenv("OMP_NUM_THREADS");
  if (chosen != nullptr && !Trim(chosen).empty()) return count;
  return static_cast<int>(Min(count, CpuQuota().value_or(count)));
}

bool CanUseTeam() {
  const RuntimeUse use;
  return use.allowed && omp_in_parallel() == 0;
}

void RunOnTeam(int threads, int workers, FunctionRef<void(int)> work) {
  if (const RuntimeUse use; use.allowed) {
    // GNU OpenMP ends the spare threads whenever a team is smaller than the last, and starts them
    // again for the next large one, so the size stays the same whatever the job.
    const int size = SafeTeamSize(threads);
#pragma omp parallel num_threads(size)
    for (int worker = omp_get_thread_num(); worker < workers; worker += omp_get_num_threads()) {
      work(worker);
    }
    return;
  }
  for (int worker = 0; worker < workers; ++worker) work(worker);
}

}  // namespace dnnl_ops
