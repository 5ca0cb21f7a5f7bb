// The work stealing behind BalancedFor.
#include <atomic>
#include <new>

#include "runtime/memory.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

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

}  // namespace

void BalanceErased(int64_t count, int workers, int64_t grain,
                   void (*call)(const void* body, int64_t begin, int64_t end), const void* body) {
  if (count < 2 * grain * workers) {
    return RunWorkers(workers, [&](int worker) {
      const Range part = EvenPart(count, workers, worker);
      call(body, part.begin, part.end);
    });
  }
  Scratch scratch;
  Part* parts = scratch.Take<Part>(workers);
  for (int i = 0; i < workers; ++i) new (parts + i) Part(EvenPart(count, workers, i));
  RunWorkers(workers, [&](int worker) {
    for (int i = 0; i < workers; ++i) {
      Part& part = parts[(worker + i) % workers];
      // The first share is what a core at half speed gets through.
      const bool own = i == 0;
      for (Range next = part.Take(own, own ? 66 : 50, grain); next.size() > 0;
           next = part.Take(own, 50, grain)) {
        call(body, next.begin, next.end);
      }
    }
  });
}

}  // namespace dnnl_ops
