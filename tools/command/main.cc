// The dnnl-ops command. docs/serving.md describes it.
#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "dnnl_ops/io.h"
#include "options.h"
#include "render.h"

namespace dnnl_ops::command {
namespace {

void Run(const Options& options) {
  const CompiledGraph graph = Compile(options);
  const std::vector<NDArray> outputs = graph.Run(GatherInputs(graph.inputs(), options, false));
  if (!options.output_folder.empty()) std::filesystem::create_directories(options.output_folder);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const NDArray& output = outputs[i];
    const auto size = static_cast<dim_t>(output.shape().Size());
    std::vector<double> first(std::min<dim_t>(size, 8));
    output.Reorder2Default()
        .Reshape({size})
        .Slice(0, static_cast<dim_t>(first.size()))
        .AsType(kFloat64)
        .SyncCopyToCPU(first.data(), first.size());
    std::cout << Printable(graph.output_names()[i]) << ": " << TypeName(output.dtype()) << " "
              << ShapeText(output.shape()) << " =";
    for (const double value : first) std::cout << " " << value;
    std::cout << (size > 8 ? " ...\n" : "\n");
    if (options.output_folder.empty()) continue;
    // By number, since a name from the model is no safe name for a file.
    const std::string path = options.output_folder + "/output-" + std::to_string(i) + ".npy";
    SaveNpy(path, output.dtype() >= kBfloat16 ? output.AsType(kFloat32) : output);
    std::cout << "  written to " << Printable(path) << "\n";
  }
}

void Inspect(const Options& options) {
  const CompiledGraph graph = Compile(options);
  RunReport report;
  graph.Run(GatherInputs(graph.inputs(), options, true), &report);
  std::cout << (options.dot ? AsGraphviz : AsText)(report, graph.output_names());
}

void Info() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  std::string line;
  while (std::getline(cpuinfo, line) && line.rfind("model name", 0) != 0) line.clear();
  std::string features;
  for (const std::string& feature : GetFeatures()) features += " " + feature;
  std::string rows;
  for (const std::string& row : ListTunings()) rows += " " + row;
  std::cout << "dnnl_ops:        " << GetVersion() << "\nCPU:             "
            << (line.empty() ? "unknown" : Printable(line.substr(line.find(": ") + 2)))
            << "\ninstruction set: " << IsaName(GetIsa()) << features
            << "\ntuning:          " << GetTuning() << "\ntuning rows:    " << rows
            << "\ngenerated code:  " << (IsJitEnabled() ? "on" : "off")
            << "\nthreads:         " << GetNumThreads()
            << "\nmath:            " << (GetMathMode() == MathMode::kFast ? "fast" : "strict")
            << "\n";
}

constexpr const char* kAboutInputs = R"(Inputs:
An input without a name is the next one that has none. seed=1.npy is a file's name if that file
exists, unless there are also an input seed and a file 1.npy. float32 stands in for bfloat16 and
float8, in both directions. Invented inputs are normal numbers, or ones if they are not floating,
in the model's own shape at batch 1.
)";

constexpr const char* kAboutScaling = R"(
Scaling:
With several counts in -t, they take turns in five rounds. Each gets its median and quartiles, its
speed-up over one thread, and its efficiency, which is the speed-up divided by the count.

--predict divides each step as for that many workers (by default 1, 16 and 64), and times the tasks
one by one. Its columns, with their keys in --json:
  critical path (critical_path_ms): the serial time, plus the longest task of each parallel region
  serial (serial_ms): the time outside regions
  work (work_ms): the serial time, plus all tasks; the work ratio divides it by one worker's
  regions, tasks: how often threads would be woken, and how many tasks they would get in all
  speed-up (speedup): one worker's work, divided by the critical path
It leaves out waking and joining threads, shared caches and bandwidth, lower clocks and work
stealing, and a busy machine flatters high counts. Expect a measured speed-up to be lower.
)";

CLI::App* AddModelCommand(CLI::App& app, const char* name, const char* description,
                          Options& options, void (*action)(const Options&)) {
  CLI::App* command =
      app.add_subcommand(name, description)->callback([&options, action] { action(options); });
  command->add_option("model", options.model, "An .onnx file, or MXNet's -symbol.json")->required();
  command->add_option("params", options.params,
                      "MXNet's parameters (default: the -0000.params beside the symbol)");
  command->add_option("-i,--input", options.inputs, "[NAME=]FILE.npy, once for each input")
      ->allow_extra_args(false);
  if (action != Run) {
    command
        ->add_option("-s,--shape", options.shapes,
                     "[NAME=]1x3x224x224, for an input of invented values")
        ->allow_extra_args(false);
    command
        ->add_option("--size", options.sizes,
                     "NAME=128, for a size that the model names, in all invented inputs")
        ->allow_extra_args(false);
  }
  if (action == Bench) {
    command->add_option("-t,--threads", options.thread_counts,
                        "The number of threads, or several such as 1,2,4 or 2-64 for a table");
  } else {
    command->add_option("-t,--threads", options.threads, "The number of threads")
        ->check(CLI::Range(1, 1024));
  }
  command->add_flag("--strict", options.strict,
                    "Keep the textbook sums, without Winograd's algorithm");
  command->add_flag("--no-optimize", options.literal, "Run every node as it was given");
  command->footer(std::string(kAboutInputs) + (action == Bench ? kAboutScaling : ""));
  return command;
}

int Main(int argc, char** argv) {
  // A file that passes the limit on size is then an error like a full disk, and leaves no draft.
  std::signal(SIGXFSZ, SIG_IGN);
  Options options;
  CLI::App app("Runs, times and shows ONNX and MXNet models.", "dnnl-ops");
  app.set_version_flag("--version", GetVersion());
  app.require_subcommand(1);
  AddModelCommand(app, "run", "Run a model on .npy inputs", options, Run)
      ->add_option("-o,--output", options.output_folder,
                   "A folder for output-0.npy, output-1.npy, ...");
  CLI::App* bench = AddModelCommand(app, "bench", "Time a model", options, Bench);
  bench->add_option("--seconds", options.seconds, "How long to run")
      ->check(CLI::Range(0.0, 86400.0))
      ->capture_default_str();
  bench->add_flag("--predict", options.predict,
                  "Predict the speed-up on each number of threads, without needing the cores");
  bench->add_flag("--profile", options.profile, "Print the time of each node");
  bench->add_flag("--json", options.json, "Print the figures as JSON");
  bench->add_option("--trace", options.trace, "Write a Chrome trace to this file");
  AddModelCommand(app, "inspect", "Show the optimised graph, with layouts and kernels", options,
                  Inspect)
      ->add_flag("--dot", options.dot, "Print it for Graphviz");
  app.add_subcommand("info", "Show the CPU and the instruction set in use")->callback(Info);
  CLI11_PARSE(app, argc, argv);
  if (!std::cout.flush() || std::ferror(stdout) != 0)
    throw std::runtime_error("the standard output cannot be written");
  return 0;
}

}  // namespace
}  // namespace dnnl_ops::command

int main(int argc, char** argv) try {
  return dnnl_ops::command::Main(argc, argv);
} catch (const std::exception& error) {
  using namespace dnnl_ops::command;
  std::cerr << "dnnl-ops: " << Printable(MessageOf(error)) << "\n";
  return 1;
}
