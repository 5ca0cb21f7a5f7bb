#include "primitive/window/pass.h"

#include <algorithm>
#include <limits>

#include "primitive/elements.h"
#include "primitive/kernel_table.h"

namespace dnnl_ops {
namespace {

// Up to here float32 holds a sum of bytes exactly, and tells a tie from its neighbours.
constexpr int64_t kMostExactTaps = 32768;
// Longer sums are taken down the columns first, which keeps their rounding errors small.
constexpr int64_t kMostTapsInOneChain = 1024;
// What kLongRows spends on each column, counted in taps. Measured on Zen 5.
constexpr double kLongWindowCost = 14;
// From this many outputs on, a table of a row's windows costs more than listing a few for each
// tile.
constexpr int64_t kLeastLongRow = 24;

bool IsByte(int dtype) { return dtype == kInt8 || dtype == kUint8; }

double LowestFinite(int dtype) {
  switch (dtype) {
    case kFloat64:
      return std::numeric_limits<double>::lowest();
    case kFloat32:
      return std::numeric_limits<float>::lowest();
    case kBfloat16:
      return -0x1.fep127;
    case kFloat16:
      return -65504;
    case kFloat8E5M2:
      return -57344;
    case kFloat8E4M3:
      return -448;
    default:
      return dtype == kInt8 ? -128 : 0;
  }
}

Images Side(const WindowProblem& problem, bool outputs, const void* data, int dtype) {
  const bool channels_last = problem.channels_last && problem.channels > 1;
  Images images = {const_cast<void*>(data),
                   dtype,
                   channels_last ? problem.channels : problem.batch * problem.channels,
                   {},
                   channels_last};
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    images.sizes[axis] = outputs ? problem.axes[axis].output : problem.axes[axis].input;
  }
  return images;
}

template <typename Test>
bool OnEveryAxis(const WindowProblem& problem, const Test& test) {
  return std::all_of(std::begin(problem.axes), std::end(problem.axes), test);
}

bool CoversInput(const AxisMap& map) {
  return map.kind == AxisMap::Kind::kSliding && map.output == 1 && map.kernel == map.input &&
         map.dilation == 1 && map.pad_begin == 0;
}

bool SlidesWithinInput(const AxisMap& map) {
  return map.kind == AxisMap::Kind::kSliding && map.dilation == 1 && map.pad_begin < map.kernel &&
         map.kernel <= 2 * map.input + 8 &&
         (map.output - 1) * map.stride - map.pad_begin < map.input;
}

bool HasLongWindows(const WindowProblem& problem) {
  const AxisMap& width = problem.axes[2];
  return OnEveryAxis(problem, SlidesWithinInput) &&
         static_cast<double>(width.kernel) * static_cast<double>(width.output) >
             kLongWindowCost * static_cast<double>(width.input + width.kernel);
}

// Short rows would leave lanes idle, and are better transposed if there are planes enough.
WindowPlan::Method PlainMethod(const WindowProblem& problem, int64_t lanes) {
  using Method = WindowPlan::Method;
  if (OnEveryAxis(problem, CoversInput)) return Method::kWholePlanes;
  const AxisMap& width = problem.axes[2];
  if (width.output < 3 * lanes && problem.batch * problem.channels >= lanes) return Method::kLines;
  if (OnEveryAxis(problem, SlidesWithinInput) && width.stride <= 2) return Method::kSlidingRows;
  // Each output must take one or two adjacent inputs, which never go backward along the row.
  const bool resizes = width.kind != AxisMap::Kind::kSliding &&
                       width.kind != AxisMap::Kind::kAdaptive &&
                       width.kind != AxisMap::Kind::kFiltered && width.coordinates.numerator >= 0;
  const bool has_pairs = width.input >= 2 && width.input <= std::numeric_limits<int32_t>::max();
  return resizes && has_pairs ? Method::kResizedRows : Method::kLines;
}

// Whether a resizing leaves out so much that no input counts for more than two outputs.
bool Thins(const AxisMap& map) {
  if (map.input == 1 && map.output == 1) return true;
  if (map.kind != AxisMap::Kind::kLinear && map.kind != AxisMap::Kind::kFloor &&
      map.kind != AxisMap::Kind::kCeil) {
    return false;
  }
  // The margin and the limit allow for coordinates that are rounded to float32.
  const CoordinateMap& at = map.coordinates;
  return map.output > 1 && map.input <= 65536 && at.numerator / at.denominator >= 1.0625 &&
         at.At(0) > -0.5 && at.At(map.output - 1) < static_cast<double>(map.input) - 0.5;
}

BandKernel FindBandKernel(const WindowPlan& plan) {
  const auto& [depth, height, width] = plan.problem.axes;
  const auto slides = [](const AxisMap& map) { return map.kind == AxisMap::Kind::kSliding; };
  const auto is_dense = [](const AxisMap& map) { return map.dilation == 1; };
  if (plan.target.sizes[1] == 1 || !OnEveryAxis(plan.problem, is_dense)) return {};
  int64_t taps = height.MostTaps();
  int64_t stride = slides(height) ? height.stride : height.Enlarges() ? 0 : taps;
  int64_t columns = width.MostTaps();
  if (plan.transposed) {
    if (!OnEveryAxis(plan.problem, slides) || depth.kernel > depth.stride) return {};
    taps = height.kernel;
    columns = CeilDiv(width.kernel, width.stride);
  } else if (slides(width) && !SlidesWithinInput(width)) {
    return {};
  } else if (depth.MostTaps() > 1) {
    taps *= depth.MostTaps();
    if (stride > 0) stride = taps;
  }
  const BandKernel kernel = GetKernels<BandKernels>().find(
      plan.op, plan.transposed, taps, stride, plan.source.channels, plan.label_dtype != kUint8);
  return columns <= kernel.shape.columns ? kernel : BandKernel{};
}

}  // namespace

WindowPlan::WindowPlan(const WindowProblem& given, const WindowPass& wanted)
    : problem(given),
      op(wanted.op),
      transposed(wanted.transposed),
      source(Side(given, transposed, wanted.source, given.dtype)),
      target(Side(given, !transposed, wanted.target, given.dtype)),
      indices(Side(given, true, wanted.indices, IndexType(wanted.numbering))),
      images(source.channels_last ? given.batch : 1),
      rounds(IsByte(given.dtype)),
      lowest(LowestFinite(given.dtype)) {
  const bool labelled = op == WindowOp::kArgMax || op == WindowOp::kSelect;
  const bool within_window = wanted.numbering == Numbering::kWindow;
  int64_t pitch = 1;
  int64_t taps = 1;
  for (int axis = kWindowAxes - 1; axis >= 0; --axis) {
    const AxisMap& map = problem.axes[axis];
    labels[axis] = {labelled ? pitch : 0, within_window};
    pitch *= within_window ? map.kernel : map.input;
    taps *= map.MostTaps();
  }

  const bool wide = problem.dtype == kFloat64 ||
                    (labelled && pitch > std::numeric_limits<int32_t>::max()) ||
                    (op == WindowOp::kSum && rounds && taps > kMostExactTaps);
  dtype = wide ? kFloat64 : kFloat32;
  const WindowKernels& kernels = GetKernels<WindowKernels>(dtype);
  lanes = kernels.lanes;
  const bool plain_op = op == WindowOp::kMax || op == WindowOp::kSum;
  const AxisMap& width = problem.axes[2];
  const bool plain = !source.channels_last;
  if (!wide && !labelled && HasLongWindows(problem)) {
    method = Method::kLongRows;
    by_planes = plain && source.channels < lanes;
    reorder = &GetKernels<ReorderKernels>();
    plane = &GetKernels<PlaneKernels>();
  } else if (problem.dtype == kFloat32 && op == WindowOp::kWeighted && transposed && plain &&
             OnEveryAxis(problem, CoversInput)) {
    method = Method::kWholePlanes;
    by_planes = true;
    plane = &GetKernels<PlaneKernels>();
  } else if (!wide && !labelled && transposed && plain && width.input >= 3 * lanes &&
             OnEveryAxis(problem, Thins)) {
    method = Method::kResizedRows;
    by_planes = true;
    plane = &GetKernels<PlaneKernels>();
  } else if (!wide && !labelled && !transposed && plain) {
    method = PlainMethod(problem, lanes);
    by_planes = method != Method::kLines;
    if (by_planes) plane = &GetKernels<PlaneKernels>();
  } else if (!wide && plain_op && rounds && !plain && source.channels >= 4 * lanes) {
    dtype = problem.dtype;
  } else if (problem.dtype == kFloat32 && plain_op && !plain && source.channels > 8 * lanes &&
             taps <= kMostTapsInOneChain && OnEveryAxis(problem, CoversInput)) {
    // A line kernel would go over the image once for every eight vectors.
    method = Method::kWholeImages;
    plane = &GetKernels<PlaneKernels>();
  }

  copies_source = copies_target =
      dtype != problem.dtype || (plain && source.channels > 1 && !by_planes);
  label_dtype = wide ? kInt64 : kInt32;
  if (labelled) {
    bool& copies = transposed ? copies_source : copies_target;
    if (!copies && !wide) label_dtype = indices.dtype;
    copies |= label_dtype != indices.dtype;
  }
  if (copies_source || copies_target) copier.emplace();
  line = kernels.line(op, dtype, label_dtype, taps);
  if (method == Method::kLines && dtype == kFloat32 && !rounds) band = FindBandKernel(*this);

  // Loads and stores for a line of one vector of channels.
  const auto per_target = [&](int axis) {
    const AxisMap& map = problem.axes[axis];
    return static_cast<double>(map.MostTaps()) * static_cast<double>(map.output) /
           static_cast<double>(target.sizes[axis]);
  };
  const double rows = per_target(0) * per_target(1);
  const double columns = (method == Method::kLongRows ? kLongWindowCost : per_target(2)) *
                         static_cast<double>(target.sizes[2]);
  const double in_two_steps = (rows + 2) * static_cast<double>(source.sizes[2]) + columns;
  const bool long_sum = op == WindowOp::kSum && taps > kMostTapsInOneChain && rows > 1;
  separates = !labelled && method == Method::kLines && !band.run &&
              (op == WindowOp::kMax || !IsByte(dtype)) &&
              (long_sum || 1.3 * in_two_steps < rows * columns);

  const int64_t planes = images * source.channels;
  const int64_t bytes =
      planes * (problem.InputPixels() + problem.OutputPixels()) * ElementBytes(problem.dtype);
  const double vectors = static_cast<double>(planes * target.sizes[0] * target.sizes[1]) *
                         static_cast<double>(ElementBytes(dtype)) / (wide ? 8 : 32);
  const double arithmetic =
      vectors * (separates || method == Method::kLongRows ? in_two_steps : rows * columns);
  cycles =
      TrafficCycles(bytes) * (copier ? 3 : 1) + static_cast<int64_t>(std::min(arithmetic, 1e14));
  // These are cycles of AVX2. With two full-width units a small job ends before a thread has woken.
  if (lanes == 16 && CurrentTuning().wide_fmas_per_cycle == 2) cycles /= 2;
  prefetches = method != Method::kLongRows && !copies_source && !transposed && width.stride <= 2 &&
               problem.axes[1].stride <= 2 && width.output > 1 &&
               width.kind == AxisMap::Kind::kSliding && bytes > CurrentTuning().l3_bytes / 3;
  streams = target.data != nullptr && !copies_target && target.channels_last &&
            CurrentTuning().OutgrowsCaches(bytes) &&
            target.channels * ElementBytes(dtype) % 64 == 0 &&
            reinterpret_cast<uintptr_t>(target.data) % 64 == 0;
  const int64_t period = transposed ? width.stride : 1;
  lists_few_columns = method == Method::kLines && !band.run && SlidesWithinInput(width) &&
                      width.output >= kLeastLongRow && GainsFromRuns(period);
}

// A wide pixel pays for its own taps, so it gains only where the order of memory can be kept.
bool WindowPlan::GainsFromRuns(int64_t period) const {
  const bool is_wide = source.channels * ElementBytes(dtype) >= 32 * lanes;
  return !is_wide || (period == 1 && !prefetches && !streams);
}

Tiling::Tiling(const WindowPlan& plan, const AxisTable (&tables)[kWindowAxes], int workers)
    : images_(plan.images),
      image_parts_(plan.images),
      channels_(plan.source.channels),
      channel_unit_(plan.by_planes              ? 1
                    : plan.source.channels_last ? 64
                                                : 32) {
  // Copies should stay in L2, and the partial rows of a plane in L1.
  const int64_t most_elements = plan.method == WindowPlan::Method::kSlidingRows ? 8192 : 32768;
  const bool bounded = plan.copier || plan.method != WindowPlan::Method::kLines;

  const int64_t elements = plan.problem.InputSize() + plan.problem.OutputSize();
  const int64_t bands = RoundUp(CeilDiv(elements, kBandElements), workers);
  const int64_t least_count = workers == 1 ? 1 : Min(16 * workers, bands);
  if (!bounded && !plan.separates && !plan.prefetches) {
    image_parts_ = Min(images_, bands);
  }
  const int64_t units = Max(1, channels_ / channel_unit_);
  if (plan.by_planes) channel_parts_ = units;
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    targets_[axis] = tables[axis].targets;
    extents_[axis] = targets_[axis].size();
  }
  if (!bounded && workers == 1) return;

  // About how many sources a tile's targets move over, and how many more their windows reach.
  const auto advance = [&](int axis) {
    const double ratio =
        static_cast<double>(plan.source.sizes[axis]) / static_cast<double>(plan.target.sizes[axis]);
    return static_cast<int64_t>(ratio * static_cast<double>(extents_[axis]));
  };
  const auto overlap = [&](int axis) { return (tables[axis].most_taps - 1) * tables[axis].step; };
  const auto too_large = [&] {
    int64_t sources = 1;
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      sources *= Clamp(advance(axis) + overlap(axis), 1, plan.source.sizes[axis]);
    }
    const int64_t pixels = sources + extents_[0] * extents_[1] * extents_[2];
    return bounded && channels_ / channel_parts_ * pixels > most_elements;
  };
  const auto cut_axis = [&](int axis, int64_t enough) {
    // Where tiles overlap, a copy is made twice, and all the work on a long row is done twice.
    const bool long_row = axis == 2 && plan.method == WindowPlan::Method::kLongRows;
    const int64_t least_advance = (long_row ? 8 : plan.copies_source ? 4 : 0) * overlap(axis);
    const int64_t unit = axis == 1 && plan.band.run ? plan.band.shape.lines : 1;
    while (extents_[axis] > unit && (Count() < enough || too_large()) &&
           advance(axis) >= least_advance) {
      extents_[axis] = RoundUp(CeilDiv(extents_[axis], 2), unit);
      counts_[axis] = CeilDiv(targets_[axis].size(), extents_[axis]);
    }
  };
  const auto cut_channels = [&](int64_t enough) {
    while (channel_parts_ < units && (Count() < enough || too_large())) {
      channel_parts_ = Min(2 * channel_parts_, units);
    }
  };

  // Outermost in memory first. The innermost are cut for the workers' sake only as a last resort.
  if (!plan.source.channels_last) cut_channels(least_count);
  cut_axis(0, least_count);
  cut_axis(1, least_count);
  // Workers that shared pixels would fetch each other's cache lines.
  if (!bounded) cut_axis(2, workers);
  // Where only the channels can be cut, as in global pooling, halving might leave the parts uneven.
  if (Count() == 1) channel_parts_ = Min(workers, units);
  cut_channels(workers);
  cut_axis(2, workers);
}

int64_t Tiling::Count() const {
  return image_parts_ * channel_parts_ * counts_[0] * counts_[1] * counts_[2];
}

// The last part also takes the channels that fill no unit.
Box Tiling::At(int64_t index) const {
  Box box;
  for (int axis = kWindowAxes - 1; axis >= 0; --axis) {
    box.axes[axis] = targets_[axis];
    if (counts_[axis] == 1) continue;
    const int64_t begin = targets_[axis].begin + index % counts_[axis] * extents_[axis];
    box.axes[axis] = {begin, Min(begin + extents_[axis], targets_[axis].end)};
    index /= counts_[axis];
  }
  const int64_t part = index % channel_parts_;
  const Range units = EvenPart(channels_ / channel_unit_, channel_parts_, part);
  const Range images = EvenPart(images_, image_parts_, index / channel_parts_);
  box.image = images.begin;
  box.image_count = images.size();
  box.channels = {units.begin * channel_unit_,
                  part + 1 == channel_parts_ ? channels_ : units.end * channel_unit_};
  return box;
}

}  // namespace dnnl_ops
