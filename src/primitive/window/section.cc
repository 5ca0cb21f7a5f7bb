#include "primitive/window/section.h"

#include <numeric>
#include <utility>

#include "primitive/elements.h"
#include "primitive/window/bands.h"
#include "primitive/window/long_rows.h"
#include "runtime/balance.h"

namespace dnnl_ops {
namespace {

using Method = WindowPlan::Method;

constexpr Repetition kNoRepetition = {nullptr, 1, 0, 0};

// What the tiles of a section share.
struct Section {
  AxisTable tables[kWindowAxes];
  // For kLines.
  Repetition line_repetition;
  Repetition pixel_repetition;
  // For kSlidingRows, whose last table has no windows.
  float* column_divisors;
  // For kResizedRows.
  ColumnPairs pairs;
};

AxisTable SlideColumns(const WindowPlan& plan, Range columns, Section& section, Scratch& scratch) {
  const AxisMap& map = plan.problem.axes[2];
  const int64_t count = columns.size() + plan.lanes;
  section.column_divisors = scratch.Take<float>(count);
  for (int64_t i = 0; plan.op == WindowOp::kSum && i < count; ++i) {
    section.column_divisors[i] = static_cast<float>(DivisorOf(map, columns.begin + i));
  }
  return {columns, nullptr, 1, 0, map.MostTaps()};
}

Repetition FindRepetition(const WindowPlan& plan, int axis, const AxisTable& table,
                          Scratch& scratch) {
  const AxisMap& map = plan.problem.axes[axis];
  const bool slides = map.kind == AxisMap::Kind::kSliding && map.output > 1;
  const int64_t common = std::gcd(map.input, map.output);
  int64_t period = slides ? 1 : map.output / common;
  int64_t shift = slides ? map.stride : map.input / common;
  if (plan.transposed) std::swap(period, shift);
  if (map.output == 1 && plan.transposed) {  // Every input takes the same output.
    period = 1;
    shift = 0;
  }
  if (!plan.GainsFromRuns(period)) return kNoRepetition;
  const AxisLabels labels = plan.labels[axis];
  const int64_t label_shift =
      labels.within_window ? 0 : (plan.transposed ? period : shift) * labels.pitch;
  const auto repeats = [&](const Window& a, const Window& b) {
    if (a.count == 0) return b.count == 0;
    bool same = a.count == b.count && a.first + shift == b.first &&
                a.label + label_shift == b.label && a.divisor == b.divisor;
    for (int64_t tap = 0; plan.op == WindowOp::kWeighted && same && tap < a.count; ++tap) {
      same = a.weights[tap * table.step] == b.weights[tap * table.step];
    }
    return same;
  };
  const int64_t size = table.targets.size();
  auto* lengths = scratch.Take<int64_t>(size);
  int64_t runs = 0;
  for (int64_t i = size - 1; i >= 0; --i) {
    const bool goes_on = i + period < size && repeats(table.windows[i], table.windows[i + period]);
    lengths[i] = goes_on ? lengths[i + period] + 1 : 1;
    runs += goes_on ? 0 : 1;
  }
  if ((slides ? 2 : 8) * runs > size) return kNoRepetition;
  return {lengths, period, shift, label_shift};
}

// The last source is the right one of its pair.
ColumnPairs PairColumns(const WindowPlan& plan, const AxisTable& table, Scratch& scratch) {
  const int64_t width = table.targets.size();
  auto* places = scratch.Take<int32_t>(width + plan.lanes);
  auto* left = scratch.Take<float>(width + plan.lanes);
  auto* right = scratch.Take<float>(width + plan.lanes);
  for (int64_t i = 0; i < width + plan.lanes; ++i) {
    const Window& window = table.windows[Min(i, width - 1)];
    const int64_t place = Min(window.first, plan.source.sizes[2] - 2);
    const auto weight = [&](int64_t source) {
      const int64_t tap = source - window.first;
      return tap >= 0 && tap < window.count ? static_cast<float>(window.weights[tap]) : 0;
    };
    places[i] = static_cast<int32_t>(place);
    left[i] = weight(place);
    right[i] = weight(place + 1);
  }
  return {places, left, right, width};
}

// Computes one tile of targets.
class TileRun {
 public:
  TileRun(const WindowPlan& plan, const Section& section, const Box& targets)
      : plan_(plan),
        section_(section),
        tables_(section.tables),
        targets_(targets),
        sources_(targets) {
    if (plan.copies_source || plan.separates || plan.method != Method::kLines) {
      for (int axis = 0; axis < kWindowAxes; ++axis) sources_.axes[axis] = Sources(axis);
    }
    source_ = Place(plan.source, sources_, plan.copies_source, plan.dtype);
    target_ = Place(plan.target, targets_, plan.copies_target, plan.dtype);
    if (plan.target.data == nullptr) target_.data = nullptr;
    rows_ = scratch_.Take<SourceRow>(tables_[0].most_taps * tables_[1].most_taps);
  }

  void Run() {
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
    const bool by_lines = plan_.method == Method::kLines || plan_.method == Method::kLongRows;
    if (by_lines && !(plan_.band.run && RunBands(labels.data))) RunLines(labels.data);
    if (plan_.method == Method::kSlidingRows) SlideRows();
    if (plan_.method == Method::kResizedRows) ResizeRows();
    if (plan_.copies_target) {
      if (target_.data) plan_.copier->Drain(plan_.target, targets_, target_);
      if (writes_labels) plan_.copier->Drain(plan_.indices, targets_, labels);
    }
  }

 private:
  Range Sources(int axis) const {
    const Range targets = targets_.axes[axis];
    if (tables_[axis].windows == nullptr) {
      return SlidingSources(plan_.problem.axes[axis], plan_.transposed, targets);
    }
    if (axis < 2 || plan_.method == Method::kLines) return tables_[axis].Sources(targets);
    // A vector's spare lanes read the pairs that follow.
    const int32_t* places = section_.pairs.places + FirstColumn();
    return {places[0], places[targets.size() + plan_.lanes - 1] + int64_t{2}};
  }

  // Within the section.
  int64_t FirstColumn() const { return targets_.axes[2].begin - tables_[2].targets.begin; }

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

  // All that a tile's lines have in common.
  WindowLine DescribeLines(void* labels) const {
    WindowLine line = {};
    line.source = source_.data;
    line.labels = labels;
    line.label_dtype = plan_.label_dtype;
    line.images = {targets_.image_count, source_.pitches[0] * plan_.source.sizes[0],
                   target_.pitches[0] * plan_.target.sizes[0], 0};
    line.rows = rows_;
    if (tables_[2].windows != nullptr) line.windows = tables_[2].windows + FirstColumn();
    line.width = targets_.axes[2].size();
    line.repetition = section_.pixel_repetition;
    if (line.repetition.run_lengths) line.repetition.run_lengths += FirstColumn();
    line.step = tables_[2].step;
    line.label_step = tables_[2].label_step;
    line.channels = targets_.channels.size();
    line.source_pitch = source_.pitches[2];
    line.target_pitch = target_.pitches[2];
    line.readable = plan_.copies_source ? source_.pitches[0] * sources_.axes[0].size()
                    : plan_.transposed  ? plan_.problem.OutputSize()
                                        : plan_.problem.InputSize();
    line.lowest = plan_.lowest;
    line.is_signed = plan_.dtype == kInt8;
    line.rounds = plan_.rounds;
    line.streams = plan_.streams;
    return line;
  }

  // Leaves out the windows that continue a run, which a line kernel does not read.
  void ListFewColumns(WindowLine& line) {
    const AxisMap& map = plan_.problem.axes[2];
    const AxisLabels labels = plan_.labels[2];
    const Range columns = targets_.axes[2];
    const Range whole = InnerTargets(map, plan_.transposed);
    const Range inner = {Clamp(whole.begin, columns.begin, columns.end),
                         Clamp(whole.end, columns.begin, columns.end)};
    const int64_t period = plan_.transposed ? map.stride : 1;
    auto* windows = scratch_.Take<Window>(columns.size());
    auto* lengths = scratch_.Take<int64_t>(columns.size());
    const auto make_table = plan_.transposed ? BackwardTable : ForwardTable;
    for (const Range some : {Range{columns.begin, Min(inner.begin + period, inner.end)},
                             Range{inner.end, columns.end}}) {
      if (some.size() == 0) continue;
      const AxisTable table = make_table(map, labels, some, scratch_);
      for (int64_t x = some.begin; x < some.end; ++x) {
        windows[x - columns.begin] = table[x];
        const bool is_inner = x >= inner.begin && x < inner.end;
        lengths[x - columns.begin] = is_inner ? CeilDiv(inner.end - x, period) : 1;
      }
      line.label_step = table.label_step;
    }
    line.windows = windows;
    line.repetition = {lengths, period, plan_.transposed ? 1 : map.stride,
                       labels.within_window ? 0 : map.stride * labels.pitch};
  }

  // Calls body(h, lines) for the runs of alike lines, band after band.
  template <typename Body>
  void ForEachRunOfLines(const Body& body) const {
    const Repetition& repetition = section_.line_repetition;
    const int64_t period = repetition.period;
    WindowLoop lines = {1, repetition.shift * source_.pitches[1], period * target_.pitches[1],
                        repetition.label_shift};
    const int64_t periods = Max(1, kBandElements / (lines.source_gap + lines.target_gap));
    ForEachPiece(targets_.axes[1], periods * period, [&](Range band) {
      for (int64_t first = band.begin; first < Min(band.begin + period, band.end); ++first) {
        for (int64_t h = first; h < band.end; h += lines.count * period) {
          if (repetition.run_lengths) {
            const int64_t length = repetition.run_lengths[h - tables_[1].targets.begin];
            lines.count = Min(length, CeilDiv(band.end - h, period));
          }
          body(h, lines);
        }
      }
    });
  }

  double DivisorOf(const Window& deep, const Window& high) const {
    return static_cast<double>(plan_.problem.divisor) * deep.divisor * high.divisor;
  }

  void AimAt(int64_t d, int64_t h, void* labels, WindowLine& line) const {
    line.target = Advance(target_.data, TargetOffset(d, h) * ElementBytes(plan_.dtype));
    if (plan_.op == WindowOp::kArgMax) {
      line.labels = Advance(labels, TargetOffset(d, h) * ElementBytes(plan_.label_dtype));
    }
  }

  // Returns false if the tile must be done again, line by line.
  bool RunBands(void* labels) {
    WindowLine line = DescribeLines(labels);
    line.lines = {1, 0, target_.pitches[1], 0};
    line.divisor = 1;
    line.prefetches = plan_.prefetches;
    BandBuilder builder(plan_.band.shape);
    const Range lines = targets_.axes[1];
    for (int64_t d = targets_.axes[0].begin; d < targets_.axes[0].end; ++d) {
      const Window& deep = tables_[0][d];
      for (int64_t h = lines.begin; h < lines.end;) {
        AimAt(d, h, labels, line);
        const int64_t end = Min(lines.end, h + plan_.band.shape.lines);
        while (h < end &&
               builder.Add(rows_, ListRows(deep, tables_[1][h]), DivisorOf(deep, tables_[1][h]))) {
          ++h;
        }
        if (builder.empty()) {  // The line has no rows.
          plan_.line(line);
          ++h;
        } else if (!plan_.band.run(line, builder.Take())) {
          return false;
        }
      }
    }
    return true;
  }

  void RunLines(void* labels) {
    const int64_t bytes = ElementBytes(plan_.dtype);
    WindowLine line = DescribeLines(labels);
    if (plan_.lists_few_columns) ListFewColumns(line);
    void* partial = plan_.separates
                        ? scratch_.TakeBytes(sources_.axes[2].size() * line.channels * bytes)
                        : nullptr;
    std::optional<LongRows> long_rows;
    if (plan_.method == Method::kLongRows) {
      long_rows.emplace(plan_, targets_.axes[2], line.channels, scratch_);
    }

    for (int64_t d = targets_.axes[0].begin; d < targets_.axes[0].end; ++d) {
      ForEachRunOfLines([&](int64_t h, const WindowLoop& lines) {
        const Window& deep = tables_[0][d];
        const Window& high = tables_[1][h];
        line.lines = lines;
        line.row_count = ListRows(deep, high);
        line.divisor = DivisorOf(deep, high);
        AimAt(d, h, labels, line);
        if (plan_.prefetches && line.row_count > 0) {
          line.ahead =
              Advance(line.source, (rows_[line.row_count - 1].offset + source_.pitches[1]) * bytes);
          line.ahead_bytes = plan_.problem.axes[1].stride * plan_.problem.axes[2].stride * bytes;
        }
        if (long_rows) return long_rows->Run(line);
        plan_.separates ? RunSeparated(line, partial) : plan_.line(line);
      });
    }
  }

  // The rows are combined as if all that adjoins in them were the channels of one pixel.
  void RunSeparated(const WindowLine& line, void* partial) const {
    static constexpr double kWhole = 1;
    const Range columns = sources_.axes[2];
    const int64_t run = line.source_pitch == line.channels ? columns.size() : 1;
    WindowLine down = line;
    down.width = 1;
    down.repetition = {};
    down.channels = run * line.channels;
    down.divisor = 1;
    down.streams = false;
    down.ahead_bytes = 0;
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
    along.readable = columns.size() * line.channels;
    plan_.line(along);
  }

  void SlideRows() {
    const AxisMap& map = plan_.problem.axes[2];
    const auto [depths, rows, columns] = targets_.axes;
    SlidingRows job = {};
    job.source = static_cast<const float*>(source_.data);
    job.slices = rows_;
    job.windows = &tables_[1][rows.begin];
    job.height = rows.size();
    job.source_pitch = source_.pitches[1];
    job.target_pitch = target_.pitches[1];
    job.covered = CoveredColumns(map, false, columns);
    job.inside = sources_.axes[2];
    job.width = columns.size();
    job.kernel = map.kernel;
    job.stride = map.stride;
    job.column_divisors = section_.column_divisors + FirstColumn();
    job.rounds = plan_.rounds;
    job.partial_pitch = RoundUp(job.covered.size() + 2 * plan_.lanes, plan_.lanes);
    job.partial = scratch_.Take<float>(job.height * job.partial_pitch);
    for (int64_t d = depths.begin; d < depths.end; ++d) {
      job.slice_count = ListRows(tables_[0][d], {0, 1, 0, 1, nullptr});
      job.divisor = static_cast<double>(plan_.problem.divisor) * tables_[0][d].divisor;
      job.target = static_cast<float*>(target_.data) + TargetOffset(d, rows.begin);
      if (plan_.prefetches) {
        job.ahead = job.source +
                    (rows_[job.slice_count - 1].offset + sources_.axes[1].end * job.source_pitch);
        job.ahead_count = plan_.problem.axes[1].stride * map.stride;
      }
      plan_.plane->slide(plan_.op, job);
    }
  }

  // Source rows are resized along their length when first needed, and then blended. A line takes
  // two adjacent rows of two adjacent slices at most, so a row's place among the four that are kept
  // follows from the parities.
  void ResizeRows() {
    const int64_t width = targets_.axes[2].size();
    const int64_t pitch = RoundUp(width, plan_.lanes);
    const ColumnPairs& all = section_.pairs;
    const int64_t first = FirstColumn();
    const ColumnPairs pairs = {all.places + first, all.left + first, all.right + first, width};
    auto* kept = scratch_.Take<float>(4 * pitch);
    int64_t kept_offsets[4] = {INT64_MIN, INT64_MIN, INT64_MIN, INT64_MIN};

    for (int64_t d = targets_.axes[0].begin; d < targets_.axes[0].end; ++d) {
      for (int64_t h = targets_.axes[1].begin; h < targets_.axes[1].end; ++h) {
        const Window& deep = tables_[0][d];
        const Window& high = tables_[1][h];
        const int64_t row_count = ListRows(deep, high);
        SourceRow* row = rows_;
        for (int64_t i = deep.first; i < deep.first + deep.count; ++i) {
          for (int64_t j = high.first; j < high.first + high.count; ++j, ++row) {
            const int64_t slot = i % 2 * 2 + j % 2;
            if (std::exchange(kept_offsets[slot], row->offset) != row->offset) {
              plan_.plane->resize(plan_.op, pairs,
                                  static_cast<const float*>(source_.data) + row->offset,
                                  kept + slot * pitch);
            }
            row->offset = slot * pitch;
          }
        }
        plan_.plane->blend(kept, rows_, row_count,
                           static_cast<float*>(target_.data) + TargetOffset(d, h), width);
      }
    }
  }

  const WindowPlan& plan_;
  const Section& section_;
  const AxisTable* tables_;
  const Box& targets_;
  Box sources_;
  const double share_ = 1 / static_cast<double>(plan_.problem.divisor);
  Scratch scratch_;
  Tile source_;
  Tile target_;
  SourceRow* rows_;
};

Section MakeSection(const WindowPlan& plan, const Range (&targets)[kWindowAxes], Scratch& scratch) {
  Section section = {};
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    const auto make_table = plan.transposed ? BackwardTable : ForwardTable;
    const AxisMap& map = plan.problem.axes[axis];
    if (axis == 2 && plan.method == Method::kSlidingRows) {
      section.tables[axis] = SlideColumns(plan, targets[axis], section, scratch);
    } else if (axis == 2 && !plan.HasColumnTable()) {
      const int64_t taps = plan.transposed ? CeilDiv(map.kernel, map.stride) : map.MostTaps();
      section.tables[axis] = {targets[axis], nullptr, 1, 0, taps};
    } else {
      section.tables[axis] = make_table(map, plan.labels[axis], targets[axis], scratch);
    }
  }
  if (plan.method == Method::kResizedRows) {
    section.pairs = PairColumns(plan, section.tables[2], scratch);
  }
  section.line_repetition = kNoRepetition;
  if (plan.method == Method::kLines && !plan.band.run) {
    if (!plan.lists_few_columns) {
      section.pixel_repetition = FindRepetition(plan, 2, section.tables[2], scratch);
    }
    if (!plan.separates && (plan.lists_few_columns || section.pixel_repetition.run_lengths)) {
      section.line_repetition = FindRepetition(plan, 1, section.tables[1], scratch);
    }
  }
  return section;
}

}  // namespace

void RunSection(const WindowPlan& plan, const Range (&targets)[kWindowAxes]) {
  const int workers = WorkersFor(plan.cycles);
  BalancedWorkers(plan.cycles, [&](TakeParts take_parts) {
    Scratch scratch;
    const Section section = MakeSection(plan, targets, scratch);
    const Tiling tiling(plan, section.tables, workers);
    take_parts(tiling.Count(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) TileRun(plan, section, tiling.At(i)).Run();
    });
  });
}

}  // namespace dnnl_ops
