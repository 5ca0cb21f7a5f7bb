// One pass of a window kernel over an array: how it is done, and how it is cut into tiles.
#pragma once

#include <optional>

#include "kernels/window/band.h"
#include "primitive/window/tile.h"

namespace dnnl_ops {

struct WindowPass {
  WindowOp op;
  // Whether the sources are the problem's outputs, and the targets its inputs.
  bool transposed;
  const void* source;
  // Null if kArgMax is to give only indices.
  void* target;
  Numbering numbering = Numbering::kPlane;
  // Written by kArgMax and read by kSelect.
  const void* indices = nullptr;
};

// It follows from the problem alone, since it decides the order of sums.
struct WindowPlan {
  // In kLines and kWholeImages the lanes are channels, and kLongRows takes either layout. In the
  // others the lanes run along the rows of one plain plane.
  enum class Method { kLines, kLongRows, kWholeImages, kWholePlanes, kSlidingRows, kResizedRows };

  WindowPlan(const WindowProblem& given, const WindowPass& wanted);

  bool HasColumnTable() const { return method != Method::kLongRows && !lists_few_columns; }
  // Whether runs of alike pixels are worth finding if they are `period` apart.
  bool GainsFromRuns(int64_t period) const;

  const WindowProblem& problem;
  WindowOp op;
  bool transposed;
  Images source;
  Images target;
  Images indices;
  int64_t images;
  AxisLabels labels[kWindowAxes];

  // The types that the kernel sees.
  int dtype;
  int label_dtype;
  // Whether a side goes through scratch, with the indices that belong to it.
  bool copies_source;
  bool copies_target;
  std::optional<TileCopier> copier;

  Method method = Method::kLines;
  // Whether a tile is part of one plain plane.
  bool by_planes = false;
  // Null for kLines.
  const PlaneKernels* plane = nullptr;
  // For kLongRows.
  const ReorderKernels* reorder = nullptr;
  WindowKernels::Line line = nullptr;
  // For kLines: what takes several lines at once, if anything does. `line` then gets only those
  // that it cannot do.
  BandKernel band = {};
  // For kLines: whether each tile lists only the windows at the ends of its rows and one period of
  // those between. Otherwise a table has them all.
  bool lists_few_columns = false;
  int64_t lanes;
  // Whether a line's source rows are combined first, and the windows then slide over the result.
  bool separates;
  bool rounds;
  bool streams;
  bool prefetches;
  double lowest;
  int64_t cycles;
};

// A kernel goes over a band of lines or of images once for each kind of window in it, so a band
// should stay in L2. Each kind costs about 45 ns to set up on Zen 3, so it should be no smaller.
constexpr int64_t kBandElements = 65536;

// The largest tile, and into how many parts the channels are cut.
struct Tiling {
  Tiling(const WindowPlan& plan, const AxisTable (&tables)[kWindowAxes], int workers);

  int64_t Count() const;
  // The targets of one tile.
  Box At(int64_t index) const;

 private:
  int64_t images_;
  int64_t image_parts_;
  int64_t channels_;
  int64_t channel_unit_;
  int64_t channel_parts_ = 1;
  Range targets_[kWindowAxes];
  int64_t extents_[kWindowAxes];
  int64_t counts_[kWindowAxes] = {1, 1, 1};
};

}  // namespace dnnl_ops
