// How the rows and columns of one phase are cut into strips, with a kernel for each.
#pragma once

#include <vector>

#include "kernels/conv/correlation.h"
#include "kernels/conv/depthwise/strip.h"

namespace dnnl_ops::conv::depthwise {

// One axis in strips.
struct Cut {
  // Equal strips, one after another.
  struct Stretch {
    size_t kind;
    int64_t first_output;
    int64_t count;
  };

  Cut() = default;
  // `axis` is what AxisOf gives.
  Cut(const Sweep& sweep, StripAxis axis, int64_t in_size, int64_t most_outputs);
  size_t bytes() const {
    return kinds.capacity() * sizeof(StripAxis) + stretches.capacity() * sizeof(Stretch);
  }

  // Between the outputs of a strip. Those a dilation apart share inputs, as neighbours do without.
  int64_t spacing = 1;
  int64_t strips = 0;
  std::vector<StripAxis> kinds;
  std::vector<Stretch> stretches;
};

class Plane {
 public:
  // A row of strips.
  struct Band {
    size_t kind;
    int64_t first_output;
    int64_t outputs;
  };

  // `shape` gives all but the axes.
  Plane(const Correlation& correlation, const Phase& phase, StripShape shape, Target target);

  bool generated() const { return generated_; }
  // Whether a block is a whole plane of the filter, and not a row.
  bool tall() const { return tall_; }
  int64_t bands() const { return rows_.strips; }
  Band BandAt(int64_t index) const;
  // For StripArgs, where rows lie as in an array.
  const int64_t* row_offsets() const { return row_offsets_.data(); }

  // Runs part `part` of `parts` of a band. `args.in` and `args.out` are the starts of rows, and
  // `args.channels` may be only some of a pixel's.
  void Run(StripArgs args, Band band, int64_t part, int64_t parts) const;
  size_t bytes() const {
    return sizeof(*this) + rows_.bytes() + columns_.bytes() + kernels_.capacity() * sizeof(Kernel) +
           row_offsets_.capacity() * sizeof(int64_t);
  }

 private:
  struct Kernel {
    StripShape shape;
    StripFunction run;
  };

  template <typename Find>
  bool Plan(const Correlation& correlation, const Phase& phase, StripShape shape, StripSize most,
            const Find& find);

  Sweep width_;
  int64_t pixel_bytes_;
  int64_t in_row_bytes_;
  // Between the phase's rows.
  int64_t out_row_bytes_;
  bool generated_ = false;
  bool tall_ = false;
  Cut rows_;
  Cut columns_;
  std::vector<int64_t> row_offsets_;
  // For each kind of rows and each of columns.
  std::vector<Kernel> kernels_;
};

}  // namespace dnnl_ops::conv::depthwise
