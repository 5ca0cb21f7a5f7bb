// Kernels in which each output combines a box of inputs: pooling, resizing and their gradients.
// A gradient gathers too, from the outputs whose windows hold an input, so nothing is scattered.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "dnnl_ops/settings.h"

namespace dnnl_ops {

// What one output takes along one axis: `count` sources from `first` on, the axis' step apart.
// Over the axes of a box, labels add up, and divisors and weights multiply.
struct Window {
  int64_t first;
  int64_t count;
  // The first tap's. A label is the index by which a maximum names its tap.
  int64_t label;
  double divisor;
  // As far apart as the sources.
  const double* weights;
};

// A tap of the outer axes.
struct SourceRow {
  int64_t offset;
  int64_t label;
  double weight;
};

// How windows repeat along an axis. Targets x, x + period, ... make a run as long as each one's
// window is the one before, moved by `shift` sources and with labels higher by `label_shift`.
struct Repetition {
  // For each target, the length of the run from it on. Null if too few windows repeat.
  const int64_t* run_lengths;
  int64_t period;
  int64_t shift;
  int64_t label_shift;
};

// A loop over targets whose windows are alike, and what changes from one to the next.
struct WindowLoop {
  int64_t count;
  int64_t source_gap;
  int64_t target_gap;
  int64_t label_gap;
};

// Where a kernel reads and writes, and what it does with a result.
struct WindowArrays {
  const void* source;
  // Null if kArgMax is to give only labels.
  void* target;
  // Laid out as the target for kArgMax, and as the source for kSelect. They are uint8, int32 or
  // int64, and for float64 always int64.
  void* labels;
  int label_dtype;
  // For sums of bytes: whether they are int8.
  bool is_signed;
  // Whether quotients are rounded to integers.
  bool rounds;
  // Whether to store past the caches. Every pixel must then be whole cache lines.
  bool streams;
  // The maximum of a window without taps. Its label is -1.
  double lowest;
};

// Lines of output pixels with their channels adjacent. Offsets and pitches count elements.
struct WindowLine : WindowArrays {
  WindowLoop images;
  WindowLoop lines;
  // Those of the first line.
  const SourceRow* rows;
  int64_t row_count;
  const Window* windows;
  int64_t width;
  // Counted from the first window. Of a run's windows and lengths only the first is read.
  Repetition repetition;
  int64_t step;
  int64_t label_step;
  int64_t channels;
  int64_t source_pitch;
  int64_t target_pitch;
  double divisor;
  // Sources below this offset may be read, whether or not a window takes them.
  int64_t readable;
  // The sources that the next line adds, and their bytes for each element of this line's targets.
  const void* ahead;
  int64_t ahead_bytes;
  // For a band, which finds those sources itself.
  bool prefetches;
};

// Output rows of one plane, for windows that slide along a row by 1 or 2 and are never empty.
struct SlidingRows {
  const float* source;
  float* target;
  const SourceRow* slices;
  int64_t slice_count;
  // One for each output row. They are not dilated.
  const Window* windows;
  int64_t height;
  int64_t source_pitch;
  int64_t target_pitch;
  // The columns that the windows cover, padding included, and those of them that hold data.
  Range covered;
  Range inside;
  int64_t width;
  int64_t kernel;
  int64_t stride;
  double divisor;
  // One for each output column, and readable for a vector more.
  const float* column_divisors;
  bool rounds;
  // `height` rows, each two vectors longer than `covered`.
  float* partial;
  int64_t partial_pitch;
  // The sources of the next rows, and how many of them to fetch for each output.
  const float* ahead;
  int64_t ahead_count;
};

// Each of `width` outputs takes the two sources from its place on, with these weights. A source of
// weight 0 does not count. The arrays are readable for a vector more.
struct ColumnPairs {
  const int32_t* places;
  const float* left;
  const float* right;
  int64_t width;
};

enum class WindowOp {
  kMax,       // NaN wins.
  kArgMax,    // Also gives the label of the first maximum, or of the last NaN.
  kSum,       // Divided by the divisor.
  kWeighted,  // The sum of the taps times their weights.
  kSelect,    // The sum of the taps whose stored label is their own.
};

struct WindowKernels {
  static constexpr const char* kName = "window";
  template <Isa>
  static const WindowKernels& For();
  static const WindowKernels& Float64();

  using Line = void (*)(const WindowLine& line);
  // Beside the table's own type, `dtype` may be int8 or uint8 for kMax and kSum, given 4 * `lanes`
  // channels or more.
  Line (*line)(WindowOp op, int dtype, int label_dtype, int64_t most_taps);
  int64_t lanes;
};

struct PlaneKernels {
  static constexpr const char* kName = "window_plane";
  template <Isa>
  static const PlaneKernels& For();

  // These two take kMax and kSum.
  void (*slide)(WindowOp op, const SlidingRows& rows);
  void (*reduce)(WindowOp op, const float* source, int64_t planes, int64_t size, float divisor,
                 bool rounds, float* target);
  // The same for some channels of one channels-last image, whose pixels are `pitch` apart.
  void (*reduce_pixels)(WindowOp op, const float* source, int64_t channels, int64_t pixels,
                        int64_t pitch, float divisor, float* target);
  // The gradient of `reduce` with kSum.
  void (*spread)(const float* source, int64_t planes, int64_t size, float divisor, float* target);
  // Gives each of `count` pixels the maximum or the sum of `length` adjacent ones, from its own on.
  // The order of a sum follows from the pixel's place in a block of `length`. Both arrays are
  // dense.
  void (*scan)(WindowOp op, const float* source, int64_t channels, int64_t length, int64_t count,
               float* target);
  // Resizes one row. With kMax one weight of each pair is 0, and the other source is copied.
  void (*resize)(WindowOp op, const ColumnPairs& pairs, const float* source, float* target);
  // Adds up 0, 1, 2 or 4 weighted rows, which are readable to the end of a vector. One row of
  // weight 1 is copied.
  void (*blend)(const float* source, const SourceRow* rows, int64_t row_count, float* target,
                int64_t width);
  // Whether every index is -1 to size - 1.
  bool (*are_in_plane)(const int64_t* indices, int64_t count, int64_t size);
  // From int32 to uint8 or int64, or back. uint8 keeps the low bits.
  void (*convert_labels)(int from_dtype, const void* from, int to_dtype, void* to, int64_t count);
};

}  // namespace dnnl_ops
