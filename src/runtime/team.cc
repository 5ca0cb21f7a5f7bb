#include "runtime/team.h"

#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "base/error.h"
#include "base/integer.h"
#include "runtime/environment.h"
#include "runtime/lock.h"
#include "runtime/log.h"
#include "runtime/memory.h"

namespace dnnl_ops {
namespace {

// Each calling thread has a team of its own, which a fork dissolves.
struct Team {
  int wanted = 1;
  int size = 1;
  int64_t regions = 0;
};
thread_local Team own_team;

// Every region counts here, so it shares no cache line with the settings that workers read.
struct alignas(kCacheLineBytes) Uses {
  std::atomic<int> living{0};
  std::atomic<bool> exiting{false};
} uses;

// It runs before the destructors of the libraries that this one needs.
[[gnu::destructor]] void AwaitUsers() {
  uses.exiting = true;
  // Not for good: a signal handler may have called exit in the middle of a job.
  constexpr int kMostMilliseconds = 5000;
  for (int i = 0; i < kMostMilliseconds && uses.living > 0; ++i) usleep(1000);
}

[[gnu::constructor]] void WatchForks() {
  pthread_atfork([] { own_team = {}; }, nullptr, [] { uses.living = 0; });
}

// What OpenMP gives its threads, or 0 for the system's default. Runtimes differ in which of these
// variables they read and prefer, so the largest counts.
size_t StackBytes() {
  int64_t most = 0;
  for (const char* name : {"OMP_STACKSIZE", "OMP_STACKSIZE_ALL", "GOMP_STACKSIZE", "KMP_STACKSIZE"})
    most = Max(most, OpenMpBytesFromEnvironment(name).value_or(0));
  return static_cast<size_t>(most);
}

// How many more of OpenMP's threads, up to `count`, can be alive at once.
int StartableThreads(int count) {
  std::vector<pthread_t> threads(count);
  std::mutex gate;
  const auto pass = [](void* mutex) -> void* {
    const std::lock_guard lock(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  const size_t stack_bytes = StackBytes();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  // A size that is too small is refused, and leaves the default, as it does for OpenMP.
  pthread_attr_setstacksize(&attributes, stack_bytes);
  int started = 0;
  gate.lock();
  while (started < count && pthread_create(&threads[started], &attributes, pass, &gate) == 0)
    ++started;
  gate.unlock();
  for (int i = 0; i < started; ++i) pthread_join(threads[i], nullptr);
  pthread_attr_destroy(&attributes);
  return started;
}

void Grow(Team& team, int wanted) {
  // Until the team stands, so that two callers do not count on the same room.
  const std::lock_guard lock(LibraryMutex(LockName::kTeam));
  // The system counts a thread for a moment after it has been joined, so some room must be spare.
  const int needed = wanted - team.size;
  team.size += StartableThreads(2 * needed) / 2;
  if (team.size == 1) return;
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

RuntimeUse::RuntimeUse() {
  ++uses.living;
  allowed_ = !uses.exiting;
}

RuntimeUse::~RuntimeUse() { --uses.living; }

bool CanUseTeam() {
  const RuntimeUse use;
  return use.allowed() && omp_in_parallel() == 0;
}

void RunOnTeam(int threads, FunctionRef<void(int member, int size)> work) {
  ++own_team.regions;
  const RuntimeUse use;
  // GNU OpenMP ends the spare threads whenever a team is smaller than the last, and starts them
  // again for the next large one, so the size stays the same whatever the job.
  const int size = use.allowed() ? SafeTeamSize(threads) : 1;
  // Even a team of one takes memory, and OpenMP ends the process where there is none.
  if (size == 1) return work(0, 1);
#pragma omp parallel num_threads(size)
  work(omp_get_thread_num(), omp_get_num_threads());
}

int64_t RegionsOfThisThread() { return own_team.regions; }

}  // namespace dnnl_ops
