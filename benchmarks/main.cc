// Times dnnl_ops beside oneDNN. docs/benchmarks.md gives the method.
#include <CLI/CLI.hpp>
#include <iostream>

#include "run.h"

int main(int argc, char** argv) try {
  dnnl_ops::bench::Options options;
  CLI::App app("Times dnnl_ops beside oneDNN.");
  app.add_option("-m,--mode", options.mode,
                 "cases: the case file; sweep: random shapes; overhead: tiny arrays;\n"
                 "prepare: the cost of a new size; scaling: ten times the batch")
      ->check(CLI::IsMember({"cases", "sweep", "overhead", "prepare", "scaling"}))
      ->capture_default_str();
  app.add_option("-c,--cases", options.cases_path, "Another case file");
  app.add_option("-f,--filter", options.filter, "A regular expression to find in family/name");
  app.add_option("-t,--threads", options.threads, "Thread counts, such as 1,2")
      ->delimiter(',')
      ->check(CLI::Range(1, 1024))
      ->capture_default_str();
  app.add_option("-p,--pass", options.pass, "Which passes to time")
      ->check(CLI::IsMember({"forward", "backward", "both"}))
      ->capture_default_str();
  app.add_flag("--split", options.split, "Time the three parts of a convolution's training step");
  app.add_option("--train-batch", options.train_batch,
                 "The batch of a convolution's training step; 0 for the listed one\n"
                 "(default: 8, but 0 for sweep and overhead)")
      ->check(CLI::Range(0, 4096));
  app.add_option("-s,--seconds", options.seconds,
                 "Time for each case and pass (default: 0.4, but 0.1 for sweep and overhead)")
      ->check(CLI::Range(0.0, 3600.0));
  app.add_option("--count", options.count, "How many cases the sweep draws")
      ->check(CLI::Range(1, 100000))
      ->capture_default_str();
  app.add_option("--seed", options.seed, "The sweep's seed")->capture_default_str();
  app.add_flag("--list", options.list, "Print the cases in the case file's format, and stop");
  app.add_option("--json", options.json_path, "Also write the results to this file");
  CLI11_PARSE(app, argc, argv);
  if (!options.cases_path.empty() && (options.mode == "sweep" || options.mode == "prepare")) {
    throw std::runtime_error("--mode " + options.mode +
                             " makes its own cases, and takes no --cases");
  }
  return dnnl_ops::bench::Run(options) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "dnnl_ops_bench: " << error.what() << '\n';
  return 1;
}
