// Prints results as they come, and keeps them for the summary and for JSON.
#pragma once

#include <string>
#include <vector>

#include "measure.h"
#include "scaling.h"

namespace dnnl_ops::bench {

class Report {
 public:
  // With `show_cases`, each case's line is printed above its results.
  Report(std::string mode, bool show_cases);

  // `fma_peak` is in operations per second.
  void BeginThreads(int threads, double fma_peak);
  void Add(const Measurement& measurement);
  void Add(const Scaling& scaling);
  void AddFailure(const Case& layer, Pass pass, const std::string& reason);

  // The geometric means of each family and pass, the worst cases and the failures.
  void PrintSummary() const;
  std::string Json() const;
  bool HasFailures() const { return !failures_.empty(); }

 private:
  std::string mode_;
  std::string peer_;
  bool show_cases_;
  std::string shown_case_;
  std::vector<Measurement> measurements_;
  std::vector<std::string> json_peaks_;
  std::vector<std::string> json_results_;
  std::vector<std::string> failures_;
};

}  // namespace dnnl_ops::bench
