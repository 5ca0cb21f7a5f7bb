#include "scaling.h"

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <stdexcept>

#include "contender.h"
#include "machine.h"
#include "timing.h"

namespace dnnl_ops::bench {
namespace {

Problem ProblemAt(const Scaling& scaling, int step) {
  const dim_t batch = scaling.layer.shapes[0][0] * (step == 0 ? 1 : kScalingFactor);
  return {WithBatch(scaling.layer, batch), scaling.pass};
}

double StatusBytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.rfind(key, 0) == 0) return std::stod(line.substr(key.size())) * 1024;
  }
  throw std::runtime_error("/proc/self/status has no " + key);
}

double ExtraBytesOfCall(const Problem& problem) {
  const Contender ours = Ours(problem);
  // Writing 5 brings the recorded peak down to the present size.
  if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush)) {
    throw std::runtime_error("cannot reset the memory peak through /proc/self/clear_refs");
  }
  const double before = StatusBytes("VmRSS:");
  ours[0][0].run();
  return StatusBytes("VmHWM:") - before;
}

double InChildProcess(const std::function<double()>& measure) {
  int ends[2];
  if (pipe(ends) != 0) throw std::runtime_error("cannot open a pipe");
  double value = 0;
  const pid_t child = fork();
  if (child == 0) {
    try {
      value = measure();
      _exit(write(ends[1], &value, sizeof(value)) == sizeof(value) ? 0 : 1);
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
      _exit(1);
    }
  }
  close(ends[1]);
  const bool answered = read(ends[0], &value, sizeof(value)) == sizeof(value);
  close(ends[0]);
  if (child > 0) waitpid(child, nullptr, 0);
  if (!answered) throw std::runtime_error("the process that measures memory failed");
  return value;
}

}  // namespace

void MeasureMemory(Scaling& scaling) {
  for (const int step : {0, 1}) {
    scaling.extra_bytes[step] = InChildProcess([&] {
      UseThreads(scaling.threads);
      return ExtraBytesOfCall(ProblemAt(scaling, step));
    });
  }
}

void MeasureTime(Scaling& scaling, double seconds) {
  UseThreads(scaling.threads);
  std::vector<Work> works;
  for (const int step : {0, 1}) {
    works.push_back(Ours(ProblemAt(scaling, step))[0][0].run);
    works.back()();
  }
  const auto times = TimeInRounds(works, seconds);
  for (const int step : {0, 1}) scaling.seconds[step] = Quantile(times[step], 0.5);
}

}  // namespace dnnl_ops::bench
