// Random calls over the whole registry, from many callers at once. `make soak` runs 25 rounds.
#include <atomic>
#include <cstdio>
#include <set>
#include <thread>

#include "harness/suite.h"
#include "stress/trial.h"

namespace dnnl_ops::test {
namespace {

constexpr int kCallers = 8;
constexpr int kCallsPerRound = 4000;

// Two equal trials. The callers share one, and so race for its packs and plans.
struct Task {
  Trial shared;
  std::string expected;
};

Task MakeTask(const Problem& problem, Trial::Way way, uint64_t seed) {
  SetCrashNote(Describe(problem));
  return {Trial(problem, way, seed), Trial(problem, way, seed).Outcome()};
}

// For every operator, one valid problem and one that is spoilt.
std::vector<Task> DrawTasks(Dice& dice) {
  using Way = Trial::Way;
  std::vector<Task> tasks;
  for (const std::string& op : ListOperators()) {
    const Problem valid = ValidProblem(op, dice.Pick({100, 2000, 40'000}), dice);
    const Way way = dice.Pick({Way::kAllocating, Way::kIntoOutputs, Way::kGraph});
    tasks.push_back(MakeTask(valid, way, dice.Below(INT32_MAX)));
    Problem spoilt;
    do {
      spoilt = valid;
      Spoil(spoilt, dice);
    } while (!FitsIn(spoilt, 200'000));
    // Given outputs keep the work as small as it was, should the call be accepted.
    tasks.push_back(MakeTask(spoilt, Way::kIntoOutputs, dice.Below(INT32_MAX)));
  }
  SetCrashNote("");
  return tasks;
}

TEST(Soak, ManyCallersGetWhatOneGets) {
  const SettingsGuard guard;
  SetCacheCapacity(4 << 10);
  ClearCache();
  std::atomic<int> calls(0);
  std::atomic<int> refused(0);
  std::set<std::string> computed;
  for (const int round : CaseNumbers(1)) {
    SCOPED_TRACE(RerunCommand(round));
    Dice dice(CaseSeed(round));
    SetNumThreads(1);
    const std::vector<Task> tasks = DrawTasks(dice);
    const auto is_refusal = [](const std::string& text) {
      return text.rfind(Trial::kRefused, 0) == 0;
    };
    for (const Task& task : tasks) {
      if (!is_refusal(task.expected)) computed.insert(task.shared.problem().op);
    }

    SetNumThreads(2 + round % 2);
    std::atomic<int> next(0);
    const auto call = [&] {
      // Successive calls take the same task, so that callers meet in it.
      for (int number = next++; number < kCallsPerRound; number = next++) {
        const Task& task = tasks[number / 3 % tasks.size()];
        const std::string outcome = task.shared.Outcome();
        EXPECT_EQ(outcome, task.expected) << Describe(task.shared.problem());
        ++calls;
        refused += is_refusal(outcome) ? 1 : 0;
      }
    };
    std::vector<std::thread> callers(kCallers);
    for (std::thread& caller : callers) caller = std::thread(call);
    for (std::thread& caller : callers) caller.join();
    if (HasFailure()) return;
  }

  const CacheStats cache = GetCacheStats();
  std::printf("%d calls, %d refused; %zu of %zu operators computed; %zu evictions\n", calls.load(),
              refused.load(), computed.size(), ListOperators().size(),
              static_cast<size_t>(cache.evictions));
  EXPECT_GT(refused, calls / 5);
  EXPECT_LT(refused, calls / 2);
  EXPECT_GT(computed.size(), ListOperators().size() * 19 / 20);
  EXPECT_GT(cache.evictions, cache.misses * 3 / 4);
}

}  // namespace
}  // namespace dnnl_ops::test
