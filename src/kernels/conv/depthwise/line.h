// How one sweep along the width is cut into strips, with a kernel for each.
#pragma once

#include <vector>

#include "kernels/conv/correlation.h"
#include "kernels/conv/depthwise/strip.h"

namespace dnnl_ops::conv::depthwise {

class Line {
 public:
  // `shape` gives what all lines have in common.
  Line(const Correlation& correlation, const Sweep& sweep, StripShape shape, Target target);

  bool generated() const { return generated_; }

  // Runs part `part` of `parts` of the strips. `args.in` and `args.out` are the starts of rows, and
  // `args.prefetch` the offsets of rows. `args.channels` may be only some of a pixel's.
  void Run(StripArgs args, int64_t part, int64_t parts) const;
  size_t bytes() const { return sizeof(*this) + stretches_.capacity() * sizeof(Stretch); }

 private:
  // Equal strips, one after another.
  struct Stretch {
    StripShape shape;
    StripFunction kernel;
    int64_t first_output;
    int64_t count;
  };

  template <typename Find>
  bool Plan(StripShape shape, int64_t most_width, int64_t in_size, const Find& find);

  Sweep sweep_;
  int64_t pixel_floats_;
  bool generated_ = false;
  // Between the outputs of a strip. Those a dilation apart share inputs, as neighbours do without.
  int64_t spacing_;
  int64_t strips_ = 0;
  std::vector<Stretch> stretches_;
};

}  // namespace dnnl_ops::conv::depthwise
