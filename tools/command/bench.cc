#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "dnnl_ops/io.h"
#include "options.h"
#include "render.h"

namespace dnnl_ops::command {
namespace {

constexpr size_t kLeastRuns = 5;

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double StatusMebibytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.rfind(key, 0) == 0) return std::stod(line.substr(key.size())) / 1024;
  }
  return 0;
}

double Quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return values[static_cast<size_t>(share * static_cast<double>(values.size() - 1))];
}

// Each step gets its median time, and follows the one before without a gap.
RunReport TypicalRun(const CompiledGraph& graph, const std::vector<NDArray>& inputs, size_t runs) {
  RunReport report;
  std::vector<std::vector<double>> times;
  for (size_t run = 0; run < runs; ++run) {
    graph.Run(inputs, &report);
    times.resize(report.steps.size());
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

}  // namespace

void Bench(const Options& options) {
  const double resident = StatusMebibytes("VmRSS:");
  double start = Now();
  const CompiledGraph graph = Compile(options);
  const double load = Now() - start;
  const std::vector<NDArray> inputs = GatherInputs(graph.inputs(), options, true);
  const auto time_run = [&] {
    const double before = Now();
    graph.Run(inputs);
    return Now() - before;
  };
  const double first = time_run();
  time_run();
  std::vector<double> times;
  for (start = Now(); times.size() < kLeastRuns || Now() - start < options.seconds;)
    times.push_back(time_run());

  std::printf(
      options.json
          ? R"({"median_ms": %.4f, "low_ms": %.4f, "high_ms": %.4f, "runs": %zu, "threads": %d, "load_ms": %.2f, "first_run_ms": %.2f, "peak_mib": %.1f})"
            "\n"
          : "%.3f ms a run (quartiles %.3f and %.3f; %zu runs, %d threads)\nloading %.1f ms, first "
            "run %.1f ms, peak memory %.1f MiB more than before loading\n",
      1e3 * Quantile(times, 0.5), 1e3 * Quantile(times, 0.25), 1e3 * Quantile(times, 0.75),
      times.size(), GetNumThreads(), 1e3 * load, 1e3 * first, StatusMebibytes("VmHWM:") - resident);
  if (!options.profile && options.trace.empty()) return;
  const RunReport report = TypicalRun(graph, inputs, std::min<size_t>(times.size(), 51));
  if (options.profile) std::fputs(AsProfile(report).c_str(), stdout);
  if (!options.trace.empty()) SaveTrace(options.trace, AsTrace(report));
}

}  // namespace dnnl_ops::command
