// Shares arrays of samples, each (outer, channels, inner), out among threads, for kernels that fold
// or map a ChannelBox.
//
// A slab is all that some adjacent channels hold of one sample. It is cut to stay in a cache where
// the layout allows, so that a map finds there what a fold has just read. A fold takes a slab in
// parts, which follow from the shape alone, so results do not depend on the number of threads.
#pragma once

#include "base/element_type.h"
#include "base/function_ref.h"
#include "base/integer.h"
#include "kernels/axis_shape.h"
#include "kernels/channel/box.h"

namespace dnnl_ops {

// The type of the terms and totals beside arrays of `dtype`: float32, float64 or int64.
constexpr int TotalType(int dtype) { return IsFloat(dtype) ? ComputeType(dtype) : kInt64; }

struct SlabJob {
  int dtype;
  int64_t samples;
  AxisShape shape;  // Of a sample. No size is 0.
  // Slabs hold a multiple of this many channels.
  int64_t group;
  // What all the work costs for 8 elements, with AVX2.
  int64_t cycles_per_vector;
  const void* inputs[2];
  void* output;
};

class Slab {
 public:
  using Kernel = FunctionRef<void(const ChannelBox&)>;

  Slab(const SlabJob& job, int64_t sample, Range channels);

  int64_t sample() const { return sample_; }
  int64_t first_channel() const { return first_channel_; }
  int64_t channels() const { return box.channels; }
  int64_t parts() const { return row_parts_ * run_parts_; }

  // Calls `kernel` on boxes that cover the slab. Each of box.totals is a (parts, channels) array.
  void Run(Kernel kernel) const { Run(kernel, false); }
  // The same from the last part to the first, which begins with what Run has left in the caches.
  void Rerun(Kernel kernel) const { Run(kernel, true); }
  // Becomes the same channels of the next sample.
  void NextSample();

  // The caller fills in the terms and totals.
  ChannelBox box;

 private:
  void Run(Kernel kernel, bool reversed) const;
  ChannelBox Piece(int64_t part, Range channels) const;

  int64_t sample_;
  int64_t first_channel_;
  int64_t sample_bytes_;
  int64_t cycles_;
  // Whether Run takes no more than one call.
  bool whole_;
  int64_t part_rows_;
  int64_t part_run_;
  int64_t row_parts_ = 1;
  int64_t run_parts_ = 1;
};

void ForEachSlab(const SlabJob& job, FunctionRef<void(Slab&)> body);

}  // namespace dnnl_ops
