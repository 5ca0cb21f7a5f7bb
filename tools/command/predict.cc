// Predicts how a model scales on more cores than this machine has.
//
// The library divides each step among as many tasks as the thread count allows, and hands them to a
// pool as one parallel region, or several. With work stealing off, what a task does is fixed, so
// the pool here runs the tasks one after another and times each. With a core for each task a region
// would last as long as its longest one. The critical path is the sum of those, and of the serial
// gaps around them.
#include <cstdio>
#include <numeric>

#include "options.h"
#include "render.h"
#include "timing.h"

namespace dnnl_ops::command {
namespace {

struct Cost {
  void Add(const Cost& other) {
    critical_path += other.critical_path;
    work += other.work;
    serial += other.serial;
    regions += other.regions;
    tasks += other.tasks;
  }

  // In seconds.
  double critical_path = 0;
  double work = 0;
  double serial = 0;
  size_t regions = 0;
  size_t tasks = 0;
};

using Times = std::vector<double>;

// Other programs only ever add time, so the least is the best estimate.
void KeepLeast(Times& least, const Times& times) {
  for (size_t i = 0; i < times.size(); ++i) least[i] = std::min(least[i], times[i]);
}

struct StepTimes {
  void Merge(const StepTimes& run) {
    const auto same_size = [](const Times& a, const Times& b) { return a.size() == b.size(); };
    // A run that packs weights has regions that later ones lack.
    if (gaps.size() != run.gaps.size() ||
        !std::equal(regions.begin(), regions.end(), run.regions.begin(), same_size)) {
      *this = run;
      return;
    }
    KeepLeast(gaps, run.gaps);
    for (size_t i = 0; i < regions.size(); ++i) KeepLeast(regions[i], run.regions[i]);
  }

  Cost Total() const {
    const double serial = std::accumulate(gaps.begin(), gaps.end(), 0.0);
    Cost cost{serial, serial, serial, regions.size(), 0};
    for (const Times& tasks : regions) {
      cost.critical_path += *std::max_element(tasks.begin(), tasks.end());
      cost.work += std::accumulate(tasks.begin(), tasks.end(), 0.0);
      cost.tasks += tasks.size();
    }
    return cost;
  }

  std::vector<Times> regions;
  // Between the regions, and lastly what is before the first and after the last together.
  Times gaps;
};

// A pool that runs a region's tasks one by one, and notes their times under the running step.
class SerialPool {
 public:
  Threads threads() {
    return {0, [this](int count, const auto& task) { RunRegion(count, task); }, false};
  }

  std::vector<StepTimes> TimeRun(const CompiledGraph& graph, const std::vector<NDArray>& inputs) {
    report_ = {};
    regions_.clear();
    step_ = 0;
    graph.Run(inputs, &report_);

    std::vector<StepTimes> steps(report_.steps.size());
    auto region = regions_.begin();
    for (size_t i = 0; i < steps.size(); ++i) {
      double ends = report_.steps[i].seconds;
      for (; region != regions_.end() && region->step == i; ++region) {
        if (!steps[i].regions.empty()) {
          steps[i].gaps.push_back(region->begin - std::prev(region)->end);
          ends -= steps[i].gaps.back();
        }
        ends -= region->end - region->begin;
        steps[i].regions.push_back(region->tasks);
      }
      steps[i].gaps.push_back(std::max(ends, 0.0));
    }
    return steps;
  }

  const RunReport& report() const { return report_; }

 private:
  struct Region {
    size_t step;
    double begin;
    double end;
    Times tasks;
  };

  void RunRegion(int count, const std::function<void(int)>& task) {
    const double begin = Now();
    // The report gives a step its time as soon as it ends.
    while (step_ < report_.steps.size() && report_.steps[step_].seconds > 0) ++step_;
    Region& region = regions_.emplace_back(Region{step_, begin, 0, Times(count)});
    for (int i = 0; i < count; ++i) {
      const double start = Now();
      task(i);
      region.tasks[i] = Now() - start;
    }
    region.end = Now();
  }

  RunReport report_;
  std::vector<Region> regions_;
  size_t step_ = 0;
};

struct Prediction {
  Cost Total() const {
    Cost total;
    for (const StepTimes& step : steps) total.Add(step.Total());
    return total;
  }

  int workers = 1;
  std::vector<StepTimes> steps;
  // For the names of the steps and of their kernels.
  RunReport report;
};

constexpr const char* kLeftOut =
    "waking and joining threads, shared caches and memory bandwidth, moving data between cores, "
    "lower clocks under load, and work stealing";

// A model may have no steps at all.
double Ratio(double a, double b) { return b > 0 ? a / b : 1; }

void PrintSteps(const Prediction& prediction, const Prediction& alone) {
  const auto cost_of = [&](size_t step) { return prediction.steps[step].Total(); };
  std::vector<size_t> order(prediction.steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return cost_of(a).critical_path > cost_of(b).critical_path;
  });
  const double total = prediction.Total().critical_path;
  std::printf("\nPrediction for each step, workers: %d\n", prediction.workers);
  std::puts("  path us   share  serial us    work us  regions  tasks  speed-up  step");
  for (const size_t step : order) {
    const Cost cost = cost_of(step);
    std::printf("%9.1f %6.1f%% %10.1f %10.1f %8zu %6zu %9.2f  %s\n", 1e6 * cost.critical_path,
                100 * Ratio(cost.critical_path, total), 1e6 * cost.serial, 1e6 * cost.work,
                cost.regions, cost.tasks, Ratio(alone.steps[step].Total().work, cost.critical_path),
                StepLine(prediction.report, step).c_str());
  }
}

void PrintTable(const std::vector<Prediction>& predictions, size_t runs, bool with_steps) {
  const double alone = predictions[0].Total().work;
  std::printf("A prediction, not a measurement: tasks ran one by one (least of %zu runs).\n", runs);
  std::printf("It leaves out %s.\n\n", kLeftOut);
  std::puts("workers  critical path ms  serial ms    work ms  work ratio  regions  speed-up");
  for (const Prediction& prediction : predictions) {
    const Cost cost = prediction.Total();
    std::printf("%7d %17.3f %10.3f %10.3f %11.2f %8zu %9.2f\n", prediction.workers,
                1e3 * cost.critical_path, 1e3 * cost.serial, 1e3 * cost.work,
                Ratio(cost.work, alone), cost.regions, Ratio(alone, cost.critical_path));
  }
  if (!with_steps) return;
  for (size_t i = predictions.size() > 1 ? 1 : 0; i < predictions.size(); ++i)
    PrintSteps(predictions[i], predictions[0]);
}

void PrintFields(const Cost& cost, const Cost& alone) {
  std::printf(R"("critical_path_ms": %.6f, "serial_ms": %.6f, "work_ms": %.6f, )",
              1e3 * cost.critical_path, 1e3 * cost.serial, 1e3 * cost.work);
  std::printf(R"("regions": %zu, "tasks": %zu, "speedup": %.3f)", cost.regions, cost.tasks,
              Ratio(alone.work, cost.critical_path));
}

void PrintJson(const std::vector<Prediction>& predictions, size_t runs, bool with_steps) {
  const Prediction& alone = predictions[0];
  std::printf(R"({"runs": %zu, "leaves_out": "%s", "prediction": [)", runs, kLeftOut);
  for (const Prediction& prediction : predictions) {
    std::printf("%s\n{\"workers\": %d, ", &prediction == &alone ? "" : ",", prediction.workers);
    PrintFields(prediction.Total(), alone.Total());
    if (with_steps) {
      std::printf(R"(, "steps": [)");
      for (size_t i = 0; i < prediction.steps.size(); ++i) {
        std::printf("%s\n  {%s, ", i == 0 ? "" : ",",
                    StepFields(prediction.report.steps[i]).c_str());
        PrintFields(prediction.steps[i].Total(), alone.steps[i].Total());
        std::printf("}");
      }
      std::printf("]");
    }
    std::printf("}");
  }
  std::puts("\n]}");
}

}  // namespace

void Predict(const Options& options, const std::vector<int>& counts) {
  SerialPool pool;
  const CompiledGraph graph = Compile(options, pool.threads());
  const std::vector<NDArray> inputs = GatherInputs(graph.inputs(), options, true);
  // This run compiles and packs, and those regions belong to no step.
  pool.TimeRun(graph, inputs);

  std::vector<Prediction> predictions(counts.size());
  size_t runs = 0;
  // The counts take turns, so that a slow spell of the machine falls on all alike.
  for (const double start = Now(); runs < kLeastRuns || Now() - start < options.seconds; ++runs) {
    for (size_t i = 0; i < counts.size(); ++i) {
      SetNumThreads(counts[i]);
      const std::vector<StepTimes> steps = pool.TimeRun(graph, inputs);
      // Random numbers may send a run through other steps than the one before.
      if (runs == 0 || steps.size() != predictions[i].steps.size())
        predictions[i] = {counts[i], steps, pool.report()};
      for (size_t step = 0; step < steps.size(); ++step)
        predictions[i].steps[step].Merge(steps[step]);
    }
  }
  (options.json ? PrintJson : PrintTable)(predictions, runs, options.profile);
}

}  // namespace dnnl_ops::command
