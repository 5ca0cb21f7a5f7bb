#include "timing.h"

#include <dnnl_ops/settings.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <limits>

namespace dnnl_ops::bench {
namespace {

constexpr double kTurnSeconds = 2e-3;
// A call this long hardly gains from what the previous one left in the caches.
constexpr double kLongCallSeconds = 20e-3;
// These bring back what the others' turns evicted. The L3 of a Zen 4 takes five passes to do that.
constexpr int kWarmingCalls = 6;
constexpr double kWarmingSeconds = 8e-3;
constexpr double kNever = std::numeric_limits<double>::infinity();

// One thread is timed by its own CPU time, which leaves out other processes' turns on its core.
double Now() {
  timespec time{};
  clock_gettime(GetNumThreads() == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// Seconds per call over one turn. `estimate` is the previous turn's, or zero.
double TimeTurn(const Work& work, double estimate) {
  if (estimate < kLongCallSeconds) {
    const double before = Now();
    work();
    const double first = Now() - before;
    if (estimate == 0 && first >= kLongCallSeconds) return first;
    if (estimate == 0) estimate = first;
    for (int call = 1; call < kWarmingCalls && Now() - before < kWarmingSeconds; ++call) work();
  }
  const auto calls = static_cast<int>(std::ceil(kTurnSeconds / std::max(estimate, 1e-8)));
  const double start = Now();
  for (int call = 0; call < calls; ++call) work();
  return (Now() - start) / calls;
}

}  // namespace

double Quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, values.size() - 1);
  return values[below] + (position - std::floor(position)) * (values[above] - values[below]);
}

std::vector<std::vector<double>> TimeInRounds(const std::vector<Work>& works, double seconds) {
  constexpr size_t kMinRounds = 5;
  std::vector<std::vector<double>> times(works.size());
  for (size_t round = 0; round < kMinRounds || seconds > 0; ++round) {
    seconds -= Seconds([&] {
      for (size_t index = 0; index < works.size(); ++index) {
        times[index].push_back(TimeTurn(works[index], round == 0 ? 0 : times[index].back()));
      }
    });
  }
  return times;
}

size_t Fastest(const std::vector<Work>& works) {
  // A piece of work stays in a round if it is within this factor of the best so far.
  constexpr double kMargins[] = {kNever, 2.5, 1.4, 1.15, 1.15, 1.15};
  constexpr int kRoundsOfLongCalls = 3;
  std::vector<double> best(works.size(), kNever);
  int round = 0;
  for (const double margin : kMargins) {
    const double leader = *std::min_element(best.begin(), best.end());
    const auto is_close = [&](double time) { return time <= margin * leader; };
    if (std::count_if(best.begin(), best.end(), is_close) == 1) break;
    if (round >= kRoundsOfLongCalls && leader > kLongCallSeconds) break;
    for (size_t index = 0; index < works.size(); ++index) {
      if (!is_close(best[index])) continue;
      best[index] = std::min(best[index], TimeTurn(works[index], round == 0 ? 0 : best[index]));
    }
    ++round;
  }
  return std::min_element(best.begin(), best.end()) - best.begin();
}

double BestTime(const Work& work) {
  work();
  return Quantile(TimeInRounds({work}, 0)[0], 0);
}

}  // namespace dnnl_ops::bench
