#include "primitive/window/windows.h"

#include "primitive/elements.h"
#include "primitive/window/pass.h"

namespace dnnl_ops {
namespace {

using Tables = AxisTable[kWindowAxes];

// Tables are made for this many targets of an axis at a time.
constexpr int64_t kMostTableEntries = 4096;
constexpr int64_t kMostLanes = VectorLanes(Isa::kAvx512);

// Computes one tile of targets.
class TileRun {
 public:
  TileRun(const WindowPlan& plan, const Tables& tables, const Box& targets)
      : plan_(plan), tables_(tables), targets_(targets), sources_(targets) {
    if (plan.copies_source || plan.separates) {
      for (int axis = 0; axis < kWindowAxes; ++axis) {
        sources_.axes[axis] = tables[axis].Sources(targets.axes[axis]);
      }
    }
    source_ = Place(plan.source, sources_, plan.copies_source, plan.dtype);
    target_ = Place(plan.target, targets_, plan.copies_target, plan.dtype);
    rows_ = scratch_.Take<SourceRow>(tables[0].most_taps * tables[1].most_taps);
  }

  void Run(const float* column_divisors) {
    const bool reads_labels = plan_.op == WindowOp::kSelect;
    const bool writes_labels = plan_.op == WindowOp::kArgMax;
    Tile labels = {};
    if (reads_labels) {
      labels = Place(plan_.indices, sources_, plan_.copies_source, plan_.label_dtype);
    } else if (writes_labels) {
      labels = Place(plan_.indices, targets_, plan_.copies_target, plan_.label_dtype);
    }
    if (plan_.copies_source) {
      plan_.copier->Fill(plan_.source, sources_, source_);
      if (reads_labels) plan_.copier->Fill(plan_.indices, sources_, labels);
    }
    plan_.plane ? SlideRows(column_divisors) : RunLines(labels.data);
    if (plan_.copies_target) {
      plan_.copier->Drain(plan_.target, targets_, target_);
      if (writes_labels) plan_.copier->Drain(plan_.indices, targets_, labels);
    }
  }

 private:
  Tile Place(const Images& images, const Box& box, bool copies, int dtype) {
    return copies ? TileInScratch(dtype, box, scratch_) : TileInPlace(images, box);
  }

  int64_t TargetOffset(int64_t d, int64_t h) const {
    return target_.origin + d * target_.pitches[0] + h * target_.pitches[1] +
           targets_.axes[2].begin * target_.pitches[2];
  }

  // Lists the taps of a window in depth and one in height, and returns their number.
  int64_t ListRows(const Window& deep, const Window& high) {
    const bool weighted = plan_.op == WindowOp::kWeighted;
    SourceRow* row = rows_;
    for (int64_t i = 0; i < deep.count; ++i) {
      const int64_t depth = i * tables_[0].step;
      for (int64_t j = 0; j < high.count; ++j) {
        const int64_t height = j * tables_[1].step;
        *row++ = {source_.origin + (deep.first + depth) * source_.pitches[0] +
                      (high.first + height) * source_.pitches[1],
                  deep.label + i * tables_[0].label_step + high.label + j * tables_[1].label_step,
                  weighted ? deep.weights[depth] * high.weights[height] * share_ : 1};
      }
    }
    return row - rows_;
  }

  void RunLines(void* labels) {
    const int64_t bytes = ElementBytes(plan_.dtype);
    const int64_t label_bytes = ElementBytes(plan_.label_dtype);
    const Range columns = targets_.axes[2];
    WindowLine line = {};
    line.source = source_.data;
    line.labels = labels;
    line.rows = rows_;
    line.windows = &tables_[2][columns.begin];
    line.width = columns.size();
    line.step = tables_[2].step;
    line.label_step = tables_[2].label_step;
    line.channels = targets_.channels.size();
    line.source_pitch = source_.pitches[2];
    line.target_pitch = target_.pitches[2];
    line.lowest = plan_.lowest;
    line.rounds = plan_.rounds;
    line.streams = plan_.streams;
    void* partial = plan_.separates
                        ? scratch_.TakeBytes(sources_.axes[2].size() * line.channels * bytes)
                        : nullptr;

    for (int64_t d = targets_.axes[0].begin; d < targets_.axes[0].end; ++d) {
      for (int64_t h = targets_.axes[1].begin; h < targets_.axes[1].end; ++h) {
        const Window& deep = tables_[0][d];
        const Window& high = tables_[1][h];
        line.row_count = ListRows(deep, high);
        line.divisor = static_cast<double>(plan_.problem.divisor) * deep.divisor * high.divisor;
        line.target = Advance(target_.data, TargetOffset(d, h) * bytes);
        if (plan_.op == WindowOp::kArgMax) {
          line.labels = Advance(labels, TargetOffset(d, h) * label_bytes);
        }
        plan_.separates ? RunSeparated(line, partial) : plan_.line(line);
      }
    }
  }

  // The rows are combined as if all that adjoins in them were the channels of one pixel.
  void RunSeparated(const WindowLine& line, void* partial) const {
    static constexpr double kWhole = 1;
    const Range columns = sources_.axes[2];
    const int64_t run = line.source_pitch == line.channels ? columns.size() : 1;
    WindowLine down = line;
    down.width = 1;
    down.channels = run * line.channels;
    down.divisor = 1;
    down.streams = false;
    for (int64_t column = 0; column < columns.size(); column += run) {
      const Window window = {columns.begin + column, 1, 0, 1, &kWhole};
      down.windows = &window;
      down.target = Advance(partial, column * line.channels * ElementBytes(plan_.dtype));
      plan_.line(down);
    }

    const SourceRow row = {-columns.begin * line.channels, 0, 1};
    WindowLine along = line;
    along.source = partial;
    along.rows = &row;
    along.row_count = 1;
    along.source_pitch = line.channels;
    plan_.line(along);
  }

  void SlideRows(const float* column_divisors) {
    const AxisMap& map = plan_.problem.axes[2];
    const auto [depths, rows, columns] = targets_.axes;
    SlidingRows job = {};
    job.source = static_cast<const float*>(source_.data);
    job.slices = rows_;
    job.windows = &tables_[1][rows.begin];
    job.height = rows.size();
    job.source_pitch = source_.pitches[1];
    job.target_pitch = target_.pitches[1];
    job.covered = {columns.begin * map.stride - map.pad_begin,
                   (columns.end - 1) * map.stride - map.pad_begin + map.kernel};
    job.inside = {Max(job.covered.begin, 0), Min(job.covered.end, map.input)};
    job.width = columns.size();
    job.kernel = map.kernel;
    job.stride = map.stride;
    job.column_divisors = column_divisors + (columns.begin - tables_[2].targets.begin);
    job.rounds = plan_.rounds;
    job.partial_pitch = RoundUp(job.covered.size() + 2 * plan_.lanes, plan_.lanes);
    job.partial = scratch_.Take<float>(job.height * job.partial_pitch);
    for (int64_t d = depths.begin; d < depths.end; ++d) {
      job.slice_count = ListRows(tables_[0][d], {0, 1, 0, 1, nullptr});
      job.divisor = static_cast<double>(plan_.problem.divisor) * tables_[0][d].divisor;
      job.target = static_cast<float*>(target_.data) + TargetOffset(d, rows.begin);
      plan_.plane->slide(plan_.op, job);
    }
  }

  const WindowPlan& plan_;
  const Tables& tables_;
  const Box& targets_;
  Box sources_;
  const double share_ = 1 / static_cast<double>(plan_.problem.divisor);
  Scratch scratch_;
  Tile source_;
  Tile target_;
  SourceRow* rows_;
};

void RunSection(const WindowPlan& plan, const Range (&targets)[kWindowAxes]) {
  Scratch scratch;
  Tables tables;
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    tables[axis] = (plan.transposed ? BackwardTable : ForwardTable)(
        plan.problem.axes[axis], plan.labels[axis], targets[axis], scratch);
  }
  float* column_divisors = nullptr;
  if (plan.plane) {
    const int64_t width = targets[2].size();
    column_divisors = scratch.Take<float>(width + kMostLanes);
    for (int64_t i = 0; plan.op == WindowOp::kSum && i < width + kMostLanes; ++i) {
      column_divisors[i] = i < width ? static_cast<float>(tables[2].windows[i].divisor) : 1;
    }
  }
  const Tiling tiling(plan, tables);
  BalancedFor(tiling.Count(), plan.cycles, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) TileRun(plan, tables, tiling.At(i)).Run(column_divisors);
  });
}

void ReducePlanes(const WindowPlan& plan) {
  const WindowProblem& problem = plan.problem;
  const int64_t size = problem.InputPixels();
  const bool averages = problem.axes[2].divisor != AxisMap::Divisor::kOne;
  const auto divisor = static_cast<float>(averages ? size : problem.divisor);
  const int64_t bytes = ElementBytes(problem.dtype);
  const int64_t most_planes = Max(1, 4096 / size);
  ParallelFor(plan.source.channels, plan.cycles, [&](int64_t begin, int64_t end) {
    const auto reduce = [&](const void* x, int64_t planes, void* y) {
      plan.plane->reduce(plan.op, static_cast<const float*>(x), planes, size, divisor, plan.rounds,
                         static_cast<float*>(y));
    };
    const auto source = [&](int64_t i) { return Advance(plan.source.data, i * size * bytes); };
    const auto target = [&](int64_t i) { return Advance(plan.target.data, i * bytes); };
    if (!plan.copier) return reduce(source(begin), end - begin, target(begin));
    Scratch scratch;
    auto* x = scratch.Take<float>(most_planes * size);
    auto* y = scratch.Take<float>(most_planes);
    for (int64_t i = begin; i < end; i += most_planes) {
      const int64_t planes = Min(most_planes, end - i);
      plan.copier->Convert(problem.dtype, source(i), kFloat32, x, planes * size);
      reduce(x, planes, y);
      plan.copier->Convert(kFloat32, y, problem.dtype, target(i), planes);
    }
  });
}

void Run(const WindowProblem& problem, const WindowPass& pass) {
  const WindowPlan plan(problem, pass);
  if (plan.reduces_planes) return ReducePlanes(plan);
  const int64_t* sizes = plan.target.sizes;
  int64_t counts[kWindowAxes];
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    counts[axis] = CeilDiv(sizes[axis], kMostTableEntries);
  }
  // Workers share the sections if there are many, and else the tiles of each.
  const int64_t sections = counts[0] * counts[1] * counts[2];
  const bool many = sections > 1 && sections >= 4 * WorkersFor(plan.cycles);
  ParallelFor(sections, many ? plan.cycles : 0, [&](int64_t begin, int64_t end) {
    for (int64_t section = begin; section < end; ++section) {
      Range targets[kWindowAxes];
      int64_t rest = section;
      for (int axis = kWindowAxes - 1; axis >= 0; rest /= counts[axis--]) {
        targets[axis] = EvenPart(sizes[axis], counts[axis], rest % counts[axis]);
      }
      RunSection(plan, targets);
    }
  });
}

}  // namespace

void RunMaxPooling(const WindowProblem& problem, const void* x, void* y, Numbering numbering,
                   void* indices) {
  Run(problem, {indices ? WindowOp::kArgMax : WindowOp::kMax, false, x, y, numbering, indices});
}

void RunMaxPoolingBackward(const WindowProblem& problem, const void* dy, Numbering numbering,
                           const void* indices, void* dx) {
  Run(problem, {WindowOp::kSelect, true, dy, dx, numbering, indices});
}

void RunSumPooling(const WindowProblem& problem, const void* x, void* y) {
  Run(problem, {WindowOp::kSum, false, x, y});
}

void RunResize(const WindowProblem& problem, const void* x, void* y) {
  if (problem.axes[2].kind == AxisMap::Kind::kLinear) {
    return Run(problem, {WindowOp::kWeighted, false, x, y});
  }
  // The maximum of one tap is a copy, and wide pixels of any type are copied as bytes.
  WindowProblem copy = problem;
  const int64_t pixel_bytes = problem.channels * ElementBytes(problem.dtype);
  if (problem.channels_last && pixel_bytes >= 4 * kMostLanes) {
    copy.dtype = kUint8;
    copy.channels = pixel_bytes;
  }
  Run(copy, {WindowOp::kMax, false, x, y});
}

void RunWindowsTransposed(const WindowProblem& problem, const void* dy, void* dx) {
  Run(problem, {WindowOp::kWeighted, true, dy, dx});
}

}  // namespace dnnl_ops
