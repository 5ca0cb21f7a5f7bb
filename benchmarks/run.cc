#include "run.h"

#include <cstdio>
#include <fstream>
#include <regex>
#include <stdexcept>

#include "dnnl_ops/io.h"
#include "machine.h"
#include "operators.h"
#include "report.h"
#include "sweep.h"

namespace dnnl_ops::bench {
namespace {

constexpr int kTrainBatch = 8;

std::vector<Case> LoadCases(const Options& options) {
  if (options.mode == "sweep") return RandomCases(options.count, options.seed);
  if (options.mode == "prepare") return PreparationCases();
  if (!options.cases_path.empty()) return ReadCases(options.cases_path);
  return ReadCases(options.mode == "overhead" ? DNNL_OPS_CASES_DIR "/tiny-cases.txt"
                                              : DNNL_OPS_CASES_DIR "/cases.txt");
}

std::vector<Case> SelectCases(const Options& options) {
  const bool is_scaling = options.mode == "scaling";
  // One layer for each kind of convolution kernel, since all of them would take long.
  const char* const scaling_filter = "/(resnet-(2|down|reduce)|mobilenet-(dw|stem)|dcgan)$";
  const std::string pattern =
      options.filter.value_or(is_scaling && options.cases_path.empty() ? scaling_filter : "");
  std::regex filter;
  try {
    filter.assign(pattern);
  } catch (const std::regex_error& error) {
    throw std::runtime_error("--filter '" + pattern + "': " + error.what());
  }
  std::vector<Case> selected;
  for (const Case& layer : LoadCases(options)) {
    if (is_scaling && !layer.IsConvolution()) continue;
    if (std::regex_search(layer.Id(), filter)) selected.push_back(layer);
  }
  return selected;
}

struct Job {
  Case layer;
  Pass pass;
};

std::vector<Job> JobsOf(const std::vector<Case>& cases, const Options& options) {
  const bool is_scaling = options.mode == "scaling";
  const int train_batch =
      options.train_batch.value_or(options.mode == "cases" || is_scaling ? kTrainBatch : 0);
  std::vector<Job> jobs;
  for (const Case& layer : cases) {
    const Case training =
        layer.IsConvolution() && train_batch > 0 ? WithBatch(layer, train_batch) : layer;
    if (options.pass != "backward") jobs.push_back({is_scaling ? training : layer, Pass::kForward});
    if (options.pass == "forward" || options.mode == "prepare" || layer.forward_only ||
        TraitsOf(layer).gradients == 0) {
      continue;
    }
    if (options.split && layer.IsConvolution()) {
      for (const Pass part : {Pass::kTrainForward, Pass::kDataGradient, Pass::kWeightGradient}) {
        jobs.push_back({training, part});
      }
    } else {
      jobs.push_back({training, Pass::kBackward});
    }
  }
  if (jobs.empty()) throw std::runtime_error("no case matches the filter and the pass");
  return jobs;
}

void RunComparisons(const std::vector<Job>& jobs, const Options& options, Report& report) {
  const double seconds = options.seconds.value_or(options.mode == "cases" ? 0.4 : 0.1);
  for (const int threads : options.threads) {
    UseThreads(threads);
    const double fma_peak = MeasureFmaPeak();
    report.BeginThreads(threads, fma_peak);
    for (const auto& [layer, pass] : jobs) {
      try {
        report.Add(options.mode == "prepare" ? MeasurePreparation(layer)
                                             : MeasureSpeed({layer, pass}, seconds, fma_peak));
      } catch (const std::exception& error) {
        report.AddFailure(layer, pass, error.what());
      }
      std::fflush(stdout);
    }
  }
}

void RunScaling(const std::vector<Job>& jobs, const Options& options, Report& report) {
  std::fflush(stdout);
  std::vector<Scaling> scalings;
  for (const int threads : options.threads) {
    for (const auto& [layer, pass] : jobs) {
      MeasureMemory(scalings.emplace_back(Scaling{layer, pass, threads}));
    }
  }
  for (Scaling& scaling : scalings) {
    MeasureTime(scaling, options.seconds.value_or(0.4));
    report.Add(scaling);
    std::fflush(stdout);
  }
}

void RequireWritable(const std::string& path) {
  if (!std::ofstream(path, std::ios::app)) throw std::runtime_error(path + ": cannot be written");
}

}  // namespace

bool Run(const Options& options) {
  const std::vector<Case> cases = SelectCases(options);
  const std::vector<Job> jobs = JobsOf(cases, options);
  if (options.list) {
    for (const Case& layer : cases) std::printf("%s\n", layer.text.c_str());
    return true;
  }
  // A bad path shows before minutes of measuring, and earlier results stay until there are new.
  if (!options.json_path.empty()) RequireWritable(options.json_path);

  Report report(options.mode, options.mode == "sweep");
  (options.mode == "scaling" ? RunScaling : RunComparisons)(jobs, options, report);
  report.PrintSummary();
  if (!options.json_path.empty()) SaveBytes(options.json_path, report.Json());
  return !report.HasFailures();
}

}  // namespace dnnl_ops::bench
