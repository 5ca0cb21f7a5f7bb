// Which inputs each output of a pooling or a resizing takes, along one axis.
#pragma once

#include <cstdint>

#include "kernels/window/kernels.h"
#include "runtime/scratch.h"

namespace dnnl_ops {

// Output i stands at input coordinate (i + shift) * numerator / denominator + offset.
struct CoordinateMap {
  double shift = 0;
  double numerator = 1;
  double denominator = 1;
  double offset = 0;
  // What is rounded to float32 before the offset is added.
  enum class Rounded { kNothing, kProduct, kRatioAndProduct };
  Rounded rounded = Rounded::kNothing;

  double At(int64_t output) const;
};

// Weights by the distance from an output's coordinate, which are scaled to a sum of 1.
struct Filter {
  // Keys' cubic with this coefficient, or else the triangle.
  bool is_cubic = false;
  double coefficient = 0;
  // At least 1. Antialiasing widens the filter by this factor.
  double stretch = 1;
  // Whether taps outside the input have no weight. Otherwise they take the nearest input.
  bool excludes_outside = false;

  double Reach() const { return (is_cubic ? 2 : 1) * stretch; }
};

struct AxisMap {
  enum class Kind {
    kSliding,
    // Output i takes inputs floor(i * input / output) to ceil((i + 1) * input / output) - 1.
    kAdaptive,
    kLinear,
    kFiltered,
    // The one input at the coordinate, rounded down or up.
    kFloor,
    kCeil,
  };
  // What a window's sum is divided by.
  enum class Divisor { kOne, kTapsInside, kTapsWithPadding };

  // The widest that a window can be within the input.
  int64_t MostTaps() const;
  // Whether most outputs take the same inputs as a neighbour.
  bool Enlarges() const { return 2 * output >= 3 * input; }
  bool HasWeights() const { return kind == Kind::kLinear || kind == Kind::kFiltered; }

  Kind kind = Kind::kSliding;
  int64_t input = 1;
  int64_t output = 1;
  Divisor divisor = Divisor::kOne;

  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  CoordinateMap coordinates = {};
  Filter filter = {};
};

// A tap's label is `pitch` times its place in the input, or in its window with the padding.
struct AxisLabels {
  int64_t pitch;
  bool within_window;
};

// The windows of a range of targets.
struct AxisTable {
  const Window& operator[](int64_t target) const { return windows[target - targets.begin]; }
  // From the first source to the last that some of the targets take.
  Range Sources(Range some) const;

  Range targets;
  const Window* windows;
  int64_t step;
  int64_t label_step;
  int64_t most_taps;
};

// For sliding windows without dilation: the columns of the padded input that some outputs cover.
// For a gradient, output i stands at column i * stride, and these are what some inputs take.
Range CoveredColumns(const AxisMap& map, bool transposed, Range targets);
// The sources among them.
Range SlidingSources(const AxisMap& map, bool transposed, Range targets);
// The targets whose windows no edge changes. The range may be empty, but is within the axis.
Range InnerTargets(const AxisMap& map, bool transposed);

// The targets are outputs. Weights are there only if the map has any.
AxisTable ForwardTable(const AxisMap& map, AxisLabels labels, Range outputs, Scratch& scratch);
// The divisor of one output.
double DivisorOf(const AxisMap& map, int64_t output);
// The targets are inputs, and each one's window is the outputs that take it. Weights hold the
// divisors.
AxisTable BackwardTable(const AxisMap& map, AxisLabels labels, Range inputs, Scratch& scratch);

}  // namespace dnnl_ops
