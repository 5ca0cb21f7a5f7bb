#include "primitive/window/indices.h"

#include <algorithm>
#include <atomic>

#include "primitive/elements.h"
#include "primitive/kernel_table.h"

namespace dnnl_ops {

namespace {

int64_t ColumnMajor(const WindowProblem& problem, int64_t offset) {
  const auto& [depth, height, width] = problem.axes;
  const int64_t row = offset / width.input;
  return (offset % width.input * height.input + row % height.input) * depth.input +
         row / height.input;
}

}  // namespace

void NumberThroughArray(const WindowProblem& problem, bool column_major, int64_t* indices) {
  const int64_t plane = problem.InputPixels();
  const int64_t pixels = problem.OutputPixels();
  const int64_t channels = problem.channels;
  // A run is a pixel's channels, or a plane.
  const int64_t run = problem.channels_last ? channels : pixels;
  const int64_t step = problem.channels_last ? plane : 0;
  ParallelForEach(problem.OutputSize() / run, problem.OutputSize(), [&](int64_t i) {
    int64_t start = (step > 0 ? i / pixels * channels : i) * plane;
    for (int64_t* index = indices + i * run; index != indices + (i + 1) * run; ++index) {
      if (*index >= 0) *index = start + (column_major ? ColumnMajor(problem, *index) : *index);
      start += step;
    }
  });
}

std::optional<int64_t> FindStrayIndex(const WindowProblem& problem, const int64_t* indices) {
  const PlaneKernels& kernels = GetKernels<PlaneKernels>();
  const int64_t plane = problem.InputPixels();
  const int64_t count = problem.OutputSize();
  std::atomic<bool> found{false};
  ParallelForElements(count, TrafficCycles(8 * count), [&](int64_t begin, int64_t end) {
    if (!kernels.are_in_plane(indices + begin, end - begin, plane)) found = true;
  });
  if (!found) return std::nullopt;
  return *std::find_if(indices, indices + count, [&](int64_t i) { return i < -1 || i >= plane; });
}

}  // namespace dnnl_ops
