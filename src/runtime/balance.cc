// The work stealing behind BalancedFor and BalancedWorkers.
#include "runtime/balance.h"

#include <atomic>
#include <new>

#include "runtime/memory.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"
#include "runtime/thread_choice.h"

namespace dnnl_ops {
namespace {

// What is left of one worker's part. Its owner takes from the front and others from the back, so
// when the workers keep pace, each touches the memory that it touched in the call before.
class alignas(kCacheLineBytes) Part {
 public:
  explicit Part(Range range)
      : left_(Bounds{static_cast<int32_t>(range.begin), static_cast<int32_t>(range.end)}) {}

  // Takes about `percent` of what is left. Empty if nothing is.
  Range Take(bool front, int64_t percent, int64_t grain) {
    Bounds seen = left_.load(std::memory_order_relaxed);
    while (seen.begin < seen.end) {
      const int64_t share = Max(grain, (seen.end - seen.begin) * percent / 100);
      const int64_t wanted = front ? seen.begin + share : Max(0, seen.end - share);
      const auto cut =
          static_cast<int32_t>(Clamp((wanted + grain / 2) / grain * grain, seen.begin, seen.end));
      const Bounds rest = front ? Bounds{cut, seen.end} : Bounds{seen.begin, cut};
      if (left_.compare_exchange_weak(seen, rest, std::memory_order_relaxed)) {
        return front ? Range{seen.begin, cut} : Range{cut, seen.end};
      }
    }
    return {0, 0};
  }

 private:
  struct alignas(8) Bounds {
    int32_t begin;
    int32_t end;
  };
  std::atomic<Bounds> left_;
};

// The parts of all workers.
class Parts {
 public:
  Parts(int64_t count, int workers, int64_t grain)
      : parts_(scratch_.Take<Part>(workers)), workers_(workers), grain_(grain) {
    for (int i = 0; i < workers; ++i) new (parts_ + i) Part(EvenPart(count, workers, i));
  }

  template <typename Body>
  void Drain(int worker, const Body& body) const {
    for (int i = 0; i < workers_; ++i) {
      Part& part = parts_[(worker + i) % workers_];
      // A worker starts with two thirds of its own part. If it runs at half speed, it ends those
      // just as another worker has done a whole part and the remaining third.
      const bool own = i == 0;
      for (Range next = part.Take(own, own ? 66 : 50, grain_); next.size() > 0;
           next = part.Take(own, 50, grain_)) {
        body(next.begin, next.end);
      }
    }
  }

 private:
  Scratch scratch_;
  Part* parts_;
  int workers_;
  int64_t grain_;
};

}  // namespace

void BalanceErased(int64_t count, int workers, int64_t grain,
                   void (*call)(const void* body, int64_t begin, int64_t end), const void* body) {
  if (count < 2 * grain * workers || !StealsWork()) {
    return RunWorkers(workers, [&](int worker) {
      const Range part = EvenPart(count, workers, worker);
      call(body, part.begin, part.end);
    });
  }
  const Parts parts(count, workers, grain);
  RunWorkers(workers, [&](int worker) {
    parts.Drain(worker, [&](int64_t begin, int64_t end) { call(body, begin, end); });
  });
}

void BalancedWorkers(int64_t cycles, FunctionRef<void(TakeParts)> worker) {
  using Body = FunctionRef<void(int64_t, int64_t)>;
  const int workers = WorkersFor(cycles);
  if (workers == 1) return worker([](int64_t count, Body body) { body(0, count); });
  if (!StealsWork()) {
    return RunWorkers(workers, [&](int index) {
      worker([&](int64_t count, Body body) {
        const Range part = EvenPart(count, workers, index);
        body(part.begin, part.end);
      });
    });
  }
  // The count is not known yet, so the workers take shares of it.
  constexpr int64_t kLeastCyclesPerShare = 40000;
  const int64_t shares = workers * Clamp(cycles / workers / kLeastCyclesPerShare, 1, 64);
  const Parts parts(shares, workers, 1);
  RunWorkers(workers, [&](int index) {
    worker([&](int64_t count, Body body) {
      const auto run = [&](int64_t begin, int64_t end) {
        body(CeilDiv(begin * count, shares), CeilDiv(end * count, shares));
      };
      shares == workers ? run(index, index + 1) : parts.Drain(index, run);
    });
  });
}

}  // namespace dnnl_ops
