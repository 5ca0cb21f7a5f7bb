#include <algorithm>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>
#include <stdexcept>

#include "dnnl_ops/io.h"
#include "options.h"
#include "render.h"
#include "timing.h"

namespace dnnl_ops::command {
namespace {

constexpr size_t kMostProfiledRuns = 51;

// "1,2,4-6" gives 1, 2, 4, 5 and 6.
std::set<int> ParseCounts(const std::string& text) {
  const char* at = text.data();
  const char* const end = at + text.size();
  const auto refuse = [&] {
    throw std::runtime_error(
        "--threads takes counts from 1 to 1024, such as 8, 1,2,4 or 2-64, not '" + text + "'");
  };
  const auto read_count = [&](int least) {
    int count = 0;
    at = std::from_chars(at, end, count).ptr;
    if (count < least || count > 1024) refuse();
    return count;
  };
  const auto skip = [&](char mark) {
    const bool found = at != end && *at == mark;
    if (found) ++at;
    return found;
  };
  std::set<int> counts;
  do {
    const int first = read_count(1);
    const int last = skip('-') ? read_count(first) : first;
    for (int count = first; count <= last; ++count) counts.insert(count);
  } while (skip(','));
  if (at != end) refuse();
  return counts;
}

double StatusMebibytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.rfind(key, 0) == 0) return std::stod(line.substr(key.size())) / 1024;
  }
  return 0;
}

double TimeRun(const CompiledGraph& graph, const std::vector<NDArray>& inputs,
               RunReport* report = nullptr) {
  const double start = Now();
  graph.Run(inputs, report);
  return Now() - start;
}

// Each step gets its median time, and follows the one before without a gap. Runs that take
// another course than the last one, as random numbers may cause, do not count.
RunReport TypicalRun(const CompiledGraph& graph, const std::vector<NDArray>& inputs, size_t runs) {
  RunReport report;
  std::vector<std::vector<double>> times;
  for (size_t run = 0; run < runs; ++run) {
    graph.Run(inputs, &report);
    if (times.size() != report.steps.size()) times.assign(report.steps.size(), {});
    for (size_t i = 0; i < times.size(); ++i) times[i].push_back(report.steps[i].seconds);
  }
  double start = 0;
  for (size_t i = 0; i < times.size(); ++i) {
    report.steps[i].start_seconds = start;
    start += report.steps[i].seconds = Quantile(times[i], 0.5);
  }
  return report;
}

void SaveTrace(const std::string& path, const std::string& trace) {
  // Replacing the file that the figures go to would lose them, and whatever it held before.
  std::error_code absent;
  if (std::filesystem::equivalent(path, "/proc/self/fd/1", absent)) {
    std::fputs(trace.c_str(), stdout);
  } else {
    SaveBytes(path, trace);
  }
}

void MeasureOneCount(const Options& options) {
  const double resident = StatusMebibytes("VmRSS:");
  double start = Now();
  const CompiledGraph graph = Compile(options);
  const double load = Now() - start;
  const std::vector<NDArray> inputs = GatherInputs(graph.inputs(), options, true);
  RunReport first_report;
  const double first = TimeRun(graph, inputs, options.profile ? &first_report : nullptr);
  graph.Run(inputs);
  std::vector<double> times;
  for (start = Now(); times.size() < kLeastRuns || Now() - start < options.seconds;)
    times.push_back(TimeRun(graph, inputs));

  std::printf(
      options.json
          ? R"({"median_ms": %.4f, "low_ms": %.4f, "high_ms": %.4f, "runs": %zu, "threads": %d, "load_ms": %.2f, "first_run_ms": %.2f, "peak_mib": %.1f})"
            "\n"
          : "%.3f ms a run (quartiles %.3f and %.3f; %zu runs, %d threads)\nloading %.1f ms, first "
            "run %.1f ms, peak memory %.1f MiB more than before loading\n",
      1e3 * Quantile(times, 0.5), 1e3 * Quantile(times, 0.25), 1e3 * Quantile(times, 0.75),
      times.size(), GetNumThreads(), 1e3 * load, 1e3 * first, StatusMebibytes("VmHWM:") - resident);
  if (!options.profile && options.trace.empty()) return;
  const RunReport report = TypicalRun(graph, inputs, std::min(times.size(), kMostProfiledRuns));
  if (options.profile) {
    std::printf(
        "compiling %.3f ms and sizing %.3f ms in the first run, sizing %.3f ms in the last\n%s",
        1e3 * first_report.compile_seconds, 1e3 * first_report.sizing_seconds,
        1e3 * report.sizing_seconds, AsProfile(report).c_str());
  }
  if (!options.trace.empty()) SaveTrace(options.trace, AsTrace(report));
}

// `counts` rise from 1. They take turns, so that a slow spell of the machine falls on all alike.
void MeasureScaling(const Options& options, const std::vector<int>& counts) {
  const int cores = GetNumThreads();
  const CompiledGraph graph = Compile(options);
  const std::vector<NDArray> inputs = GatherInputs(graph.inputs(), options, true);
  const double turn = options.seconds / static_cast<double>(kLeastRuns * counts.size());
  std::vector<std::vector<double>> times(counts.size());
  for (size_t round = 0; round < kLeastRuns; ++round) {
    for (size_t i = 0; i < counts.size(); ++i) {
      SetNumThreads(counts[i]);
      graph.Run(inputs);  // It starts the threads, and fills their caches.
      const double start = Now();
      do {
        times[i].push_back(TimeRun(graph, inputs));
      } while (Now() - start < turn);
    }
  }

  std::fputs(options.json
                 ? R"({"scaling": [)"
                 : "threads  median ms     low ms    high ms   runs  speed-up  efficiency\n",
             stdout);
  for (size_t i = 0; i < counts.size(); ++i) {
    const double median = Quantile(times[i], 0.5);
    const double speedup = Quantile(times[0], 0.5) / median;
    if (options.json) std::fputs(i == 0 ? "\n" : ",\n", stdout);
    std::printf(
        options.json
            ? R"({"threads": %d, "median_ms": %.4f, "low_ms": %.4f, "high_ms": %.4f, "runs": %zu, "speedup": %.3f, "efficiency": %.3f})"
            : "%7d %10.3f %10.3f %10.3f %6zu %9.2f %11.2f\n",
        counts[i], 1e3 * median, 1e3 * Quantile(times[i], 0.25), 1e3 * Quantile(times[i], 0.75),
        times[i].size(), speedup, speedup / counts[i]);
  }
  if (options.json) {
    std::puts("\n]}");
  } else if (counts.back() > cores) {
    std::printf("The default count here is %d. For more threads than cores, see --predict.\n",
                cores);
  }
  for (size_t i = 0; options.profile && i < counts.size(); ++i) {
    SetNumThreads(counts[i]);
    const RunReport report =
        TypicalRun(graph, inputs, std::min(times[i].size(), kMostProfiledRuns));
    std::printf("\nEach step, threads: %d%s", counts[i], AsProfile(report).c_str());
  }
}

}  // namespace

void Bench(const Options& options) {
  std::set<int> counts = !options.thread_counts.empty() ? ParseCounts(options.thread_counts)
                         : options.predict              ? std::set{16, 64}
                                                        : std::set<int>{};
  if (options.json && options.profile && !options.predict)
    throw std::runtime_error("--json takes --profile only with --predict; --trace writes JSON too");
  if (counts.size() <= 1 && !options.predict) {
    if (!counts.empty()) SetNumThreads(*counts.begin());
    return MeasureOneCount(options);
  }
  if (!options.trace.empty())
    throw std::runtime_error("--trace takes one number of threads, and no --predict");
  // Speed-ups are over one thread.
  counts.insert(1);
  (options.predict ? Predict : MeasureScaling)(options, {counts.begin(), counts.end()});
}

}  // namespace dnnl_ops::command
