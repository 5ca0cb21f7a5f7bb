#include "runtime/balance.h"

#include <utility>
#include <vector>

#include "harness/harness.h"
#include "runtime/parallel.h"
#include "runtime/thread_choice.h"

namespace dnnl_ops::test {
namespace {

using Parts = std::vector<std::pair<int64_t, int64_t>>;

// What each of three tasks gets of 100 items. They run in turn, so the first can steal everything.
std::vector<Parts> PartsOfEachTask(bool steal_work, bool makes_tables) {
  constexpr int64_t kCycles = 100000000;
  std::vector<Parts> parts;
  const auto pool = [&](int count, const std::function<void(int)>& task) {
    for (int i = 0; i < count; ++i) {
      parts.emplace_back();
      task(i);
    }
  };
  const Threads threads{3, pool, steal_work};
  const ThreadsScope scope(threads);
  const auto body = [&](int64_t begin, int64_t end) { parts.back().emplace_back(begin, end); };
  if (makes_tables) {
    BalancedWorkers(kCycles, [&](TakeParts take) { take(100, body); });
  } else {
    BalancedFor(100, kCycles, 1, body);
  }
  return parts;
}

TEST(Balance, WithoutStealingEachTaskGetsItsEvenPartAtOnce) {
  for (const bool makes_tables : {false, true}) {
    EXPECT_EQ(PartsOfEachTask(false, makes_tables),
              (std::vector<Parts>{{{0, 34}}, {{34, 67}}, {{67, 100}}}));
    EXPECT_EQ(PartsOfEachTask(true, makes_tables).back(), Parts());
  }
}

}  // namespace
}  // namespace dnnl_ops::test
