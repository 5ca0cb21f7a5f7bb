#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>
#include <utility>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "base/error.h"
#include "dnnl_ops/settings.h"
#include "runtime/team.h"
#include "runtime/thread_choice.h"
#include "runtime/thread_limit.h"

namespace dnnl_ops {
namespace {

// Waking a spinning team and joining it again takes about this long on Zen 3.
constexpr int64_t kLeastCyclesPerWorker = 4000;

// What SetNumThreads was given, or 0. It is kept here and not in OpenMP, where the count is per
// thread and the host's to change.
std::atomic<int> process_threads{0};

int ThreadCount(const Threads* chosen, AffinityMask mask) {
  if (chosen != nullptr && chosen->count > 0) return chosen->count;
  if (const int count = process_threads; count > 0) return count;
  // OpenMP's threads inherit the caller's mask, but those of a host's pool have their own.
  if (HasPool(chosen)) mask = AffinityMask::kIgnored;
  return static_cast<int>(Clamp(HostThreadLimit(mask), 1, kMostThreads));
}

thread_local bool inside_worker = false;

// Rounding, and whether subnormal numbers are flushed.
struct FloatMode {
#if defined(__x86_64__)
  FloatMode() : word(_mm_getcsr()) {}
  void Apply() const {
    constexpr unsigned kStatusFlags = 0x3f;
    if (((_mm_getcsr() ^ word) & ~kStatusFlags) != 0) _mm_setcsr(word);
  }
  unsigned word;
#elif defined(__aarch64__)
  // FPCR holds no status flags. Writing it stalls many cores.
  FloatMode() { asm volatile("mrs %0, fpcr" : "=r"(word)); }
  void Apply() const {
    if (FloatMode().word != word) asm volatile("msr fpcr, %0" : : "r"(word) : "memory");
  }
  uint64_t word = 0;
#else
  FloatMode() { std::fegetenv(&environment); }
  void Apply() const { std::fesetenv(&environment); }
  std::fenv_t environment;
#endif
};

struct Job {
  void (*call)(const void* body, int worker);
  const void* body;
  FloatMode caller_mode{};
  std::atomic<bool> failed{false};
  std::exception_ptr failure = nullptr;

  void Work(int worker) noexcept {
    const FloatMode own_mode;
    caller_mode.Apply();
    const bool was_inside = std::exchange(inside_worker, true);
    try {
      call(body, worker);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    inside_worker = was_inside;
    own_mode.Apply();
  }
};

// While a host's pool is being called, the count of the call that it serves. Pools size their teams
// by GetNumThreads, and are promised no more tasks than that.
thread_local int count_for_pool = 0;

void RunOnPool(const ParallelForHook& pool, int threads, int workers, Job& job) {
  struct Restore {
    ~Restore() { count_for_pool = outer; }
    int outer;
  };
  const Restore restore{std::exchange(count_for_pool, std::max(threads, workers))};
  const ThreadsScope scope = ThreadsScope::ForHostCode();
  pool(workers, [&job](int worker) { job.Work(worker); });
}

}  // namespace

int GetNumThreads() {
  return count_for_pool > 0 ? count_for_pool : ThreadCount(nullptr, AffinityMask::kCurrent);
}

void SetNumThreads(int count) {
  Require(count >= 1 && count <= kMostThreads, "SetNumThreads: the count must be from 1 to ",
          kMostThreads, ", not ", count);
  process_threads = count;
}

int WorkersFor(int64_t cycles) {
  if (cycles < 2 * kLeastCyclesPerWorker || inside_worker) return 1;
  const Threads* chosen = ChosenThreads();
  if (!HasPool(chosen) && !CanUseTeam()) return 1;
  return static_cast<int>(
      Min(ThreadCount(chosen, AffinityMask::kRecent), cycles / kLeastCyclesPerWorker));
}

int64_t SumParts(int64_t worthwhile_parts, int64_t floats_per_part) {
  constexpr int64_t kMostParts = 16;
  constexpr int64_t kMostFloats = int64_t{1} << 19;
  const int64_t most =
      Min(Min(worthwhile_parts, kMostParts), Max(2, kMostFloats / floats_per_part));
  int64_t parts = 1;
  while (2 * parts <= most) parts *= 2;
  return parts;
}

void RunWorkersErased(int workers, void (*call)(const void* body, int worker), const void* body) {
  Job job{call, body};
  const Threads* chosen = ChosenThreads();
  const int threads = ThreadCount(chosen, AffinityMask::kRecent);
  if (chosen != nullptr && chosen->pool) {
    RunOnPool(chosen->pool, threads, workers, job);
  } else if (const auto hook = ProcessPool()) {
    RunOnPool(*hook, threads, workers, job);
  } else {
    RunOnTeam(threads, [&job, workers](int member, int size) {
      for (int worker = member; worker < workers; worker += size) job.Work(worker);
    });
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace dnnl_ops
