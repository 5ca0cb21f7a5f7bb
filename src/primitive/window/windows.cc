#include "primitive/window/windows.h"

#include <utility>

#include "primitive/elements.h"
#include "primitive/window/section.h"

namespace dnnl_ops {
namespace {

// Tables are made for this many targets of an axis at a time.
constexpr int64_t kMostTableEntries = 4096;
constexpr int64_t kMostLanes = VectorLanes(Isa::kAvx512);

float DivisorOfWhole(const WindowProblem& problem) {
  const bool averages = problem.axes[2].divisor != AxisMap::Divisor::kOne;
  return static_cast<float>(averages ? problem.InputPixels() : problem.divisor);
}

void ReduceImages(const WindowPlan& plan) {
  const int64_t channels = plan.problem.channels;
  const int64_t pixels = plan.problem.InputPixels();
  const auto reduce = [&](int64_t image, Range vectors) {
    const int64_t first = vectors.begin * kMostLanes;
    plan.plane->reduce_pixels(
        plan.op, static_cast<const float*>(plan.source.data) + image * pixels * channels + first,
        Min(vectors.end * kMostLanes, channels) - first, pixels, channels,
        DivisorOfWhole(plan.problem),
        static_cast<float*>(plan.target.data) + image * channels + first);
  };
  ParallelForOuter(plan.images, CeilDiv(channels, kMostLanes), plan.cycles, reduce);
}

void SpreadOverPlanes(const WindowPlan& plan) {
  const int64_t size = plan.problem.InputPixels();
  ParallelFor(plan.source.channels, plan.cycles, [&](int64_t begin, int64_t end) {
    plan.plane->spread(static_cast<const float*>(plan.source.data) + begin, end - begin, size,
                       DivisorOfWhole(plan.problem),
                       static_cast<float*>(plan.target.data) + begin * size);
  });
}

void ReducePlanes(const WindowPlan& plan) {
  const WindowProblem& problem = plan.problem;
  const int64_t size = problem.InputPixels();
  const float divisor = DivisorOfWhole(problem);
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
    ForEachPiece({begin, end}, most_planes, [&](Range planes) {
      plan.copier->Convert(problem.dtype, source(planes.begin), kFloat32, x, planes.size() * size);
      reduce(x, planes.size(), y);
      plan.copier->Convert(kFloat32, y, problem.dtype, target(planes.begin), planes.size());
    });
  });
}

void Run(const WindowProblem& problem, const WindowPass& pass) {
  const WindowPlan plan(problem, pass);
  if (plan.method == WindowPlan::Method::kWholeImages) return ReduceImages(plan);
  if (plan.method == WindowPlan::Method::kWholePlanes) {
    return plan.transposed ? SpreadOverPlanes(plan) : ReducePlanes(plan);
  }
  const int64_t* sizes = plan.target.sizes;
  int64_t counts[kWindowAxes];
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    counts[axis] = CeilDiv(sizes[axis], kMostTableEntries);
  }
  if (plan.method == WindowPlan::Method::kLongRows) counts[2] = 1;
  // Workers share the sections if that comes out about even, and else the tiles of each.
  const int64_t sections = counts[0] * counts[1] * counts[2];
  const int workers = WorkersFor(plan.cycles);
  const bool many = sections > 1 && (sections >= 4 * workers || sections % workers == 0);
  ParallelForEach(sections, many ? plan.cycles : 0, [&](int64_t section) {
    Range targets[kWindowAxes];
    int64_t rest = section;
    for (int axis = kWindowAxes - 1; axis >= 0; rest /= counts[axis--]) {
      targets[axis] = EvenPart(sizes[axis], counts[axis], rest % counts[axis]);
    }
    RunSection(plan, targets);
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
  if (problem.axes[2].HasWeights()) {
    return Run(problem, {WindowOp::kWeighted, false, x, y});
  }
  // The maximum of one tap is a copy. Wide pixels, and types that have no kernel, are copied as
  // bytes.
  WindowProblem copy = problem;
  const bool has_kernel =
      problem.dtype != kInt32 && problem.dtype != kInt64 && problem.dtype != kBool;
  if (!has_kernel && !problem.channels_last) {
    copy.batch *= std::exchange(copy.channels, 1);
    copy.channels_last = true;
  }
  const int64_t pixel_bytes = copy.channels * ElementBytes(problem.dtype);
  const bool has_band = problem.dtype == kFloat32 && problem.axes[1].Enlarges();
  if (!has_kernel || (problem.channels_last && pixel_bytes >= 4 * kMostLanes && !has_band)) {
    copy.dtype = kUint8;
    copy.channels = pixel_bytes;
  }
  Run(copy, {WindowOp::kMax, false, x, y});
}

void RunWindowsTransposed(const WindowProblem& problem, const void* dy, void* dx) {
  Run(problem, {WindowOp::kWeighted, true, dy, dx});
}

}  // namespace dnnl_ops
