#include "runtime/held_team.h"

#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <exception>
#include <memory>

#include "base/lasting.h"
#include "runtime/environment.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"
#include "runtime/team.h"
#include "runtime/thread_choice.h"

namespace dnnl_ops {
namespace {

// Holding the team costs about as much as two regions.
constexpr int64_t kLeastRegions = 4;

// The threads of all teams that are being held.
std::atomic<int> held_threads{0};

[[gnu::constructor]] void ForgetHeldThreadsAtFork() {
  pthread_atfork(nullptr, nullptr, [] { held_threads = 0; });
}

struct WaitPolicy {
  // A thread spins for about 2 ms on Zen 3, which is long beside the time that waking it would
  // take. As in GNU OpenMP, it spins only for a moment if it may be keeping another from a CPU.
  int Spins() const { return passive ? 0 : held_threads > cpus ? 100 : 100000; }

  bool passive = ChoiceFromEnvironment("OMP_WAIT_POLICY", {"active", "passive"}) == 1;
  int cpus = RuntimeUse().allowed() ? omp_get_num_procs() : 1;
};

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Where one thread waits for a condition. Conditions are read and written with sequential
// consistency, so either the waiter sees the change, or the waker sees that it is asleep.
class Waiter {
 public:
  template <typename Condition>
  void Await(const WaitPolicy& policy, ReadAhead& ahead, const Condition& holds) {
    for (int spins = policy.Spins(); spins > 0; --spins) {
      if (holds()) return;
      if (!ahead.FetchSome()) Pause();
    }
    for (asleep_ = 1; !holds(); asleep_ = 1) Futex(FUTEX_WAIT_PRIVATE);
    asleep_ = 0;
  }

  // After making the condition hold.
  void Wake() {
    if (asleep_ != 0 && asleep_.exchange(0) != 0) Futex(FUTEX_WAKE_PRIVATE);
  }

 private:
  // Sleeps if the word is still 1, or wakes 1 thread.
  void Futex(int operation) { syscall(SYS_futex, &asleep_, operation, 1, nullptr); }

  std::atomic<uint32_t> asleep_{0};
};

class HeldTeam {
 public:
  // `reads` has an entry for each member.
  explicit HeldTeam(ReadAhead* reads) : reads_(reads) {}

  // On member 0. It returns the number of regions.
  int64_t Lead(int size, Threads threads, FunctionRef<void()> series) {
    size_ = size;
    reads_[0].StartRun();
    held_threads += size;
    try {
      threads.pool = [this](int count, const Task& task) { RunRegion(count, task); };
      const ThreadsScope scope(threads);
      series();
    } catch (...) {
      failure_ = std::current_exception();
    }
    const int64_t regions = order_.load().number;
    Post(size, nullptr);
    held_threads -= size;
    return regions;
  }

  // On each other member.
  void Follow(int member) {
    reads_[member].StartRun();
    for (uint32_t done = 0;;) {
      waiters_[member].Await(policy_, reads_[member], [&] {
        const Order order = order_;
        return order.number != done && member < order.tasks;
      });
      // No other order is posted until this member has reported.
      done = order_.load().number;
      if (task_ == nullptr) return;
      RunTasks(member);
      if (--unfinished_ == 0) waiters_[0].Wake();
    }
  }

  void RethrowFailure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  using Task = std::function<void(int)>;
  // One word, since members that it does not name may read it just as it is replaced.
  struct alignas(8) Order {
    uint32_t number;
    int32_t tasks;
  };

  // A null task dismisses the members.
  void Post(int tasks, const Task* task) {
    const int members = static_cast<int>(Min(tasks, size_));
    task_ = task;
    unfinished_.store(members - 1, std::memory_order_relaxed);
    order_ = Order{order_.load().number + 1, tasks};
    for (int member = 1; member < members; ++member) waiters_[member].Wake();
  }

  // OpenMP may give fewer threads than there are tasks.
  void RunTasks(int member) const {
    const Order order = order_;
    reads_[member].StartRegion(order.number - 1);
    for (int index = member; index < order.tasks; index += size_) (*task_)(index);
    reads_[member].EndRegion();
  }

  void RunRegion(int count, const Task& task) {
    Post(count, &task);
    RunTasks(0);
    waiters_[0].Await(policy_, reads_[0], [&] { return unfinished_ == 0; });
  }

  // Members that spin read this cache line, so their reports go to another.
  alignas(kCacheLineBytes) std::atomic<Order> order_{Order{0, 0}};
  const Task* task_ = nullptr;
  int size_ = 1;
  ReadAhead* reads_;
  const WaitPolicy& policy_ = Lasting([] { return std::make_unique<WaitPolicy>(); });
  std::exception_ptr failure_;
  alignas(kCacheLineBytes) std::atomic<int> unfinished_{0};
  alignas(kCacheLineBytes) Waiter waiters_[kMostThreads];
};

// Returns the number of regions. Out of line, so that a series without threads needs no large
// frame.
[[gnu::noinline]] int64_t RunOnHeldTeam(const Threads& threads, ReadAhead* reads,
                                        FunctionRef<void()> series) {
  HeldTeam team(reads);
  int64_t regions = 0;
  RunOnTeam(threads.count, [&](int member, int size) {
    if (member > 0) return team.Follow(member);
    regions = team.Lead(size, threads, series);
  });
  team.RethrowFailure();
  return regions;
}

}  // namespace

void TeamHolder::Run(FunctionRef<void()> series) {
  // The log's sink is the host's code, which does not expect to be inside an OpenMP region.
  if (regions_ >= kLeastRegions && !HasPool(ChosenThreads()) && GetVerbose() == 0) {
    if (const int count = WorkersFor(INT64_MAX); count > 1) {
      reads_.resize(count);
      for (ReadAhead& reads : reads_) reads.Reserve(regions_);
      regions_ = RunOnHeldTeam({count, nullptr, StealsWork()}, reads_.data(), series);
      return;
    }
  }
  const int64_t before = RegionsOfThisThread();
  series();
  regions_ = RegionsOfThisThread() - before;
}

}  // namespace dnnl_ops
