// Greedy non-maximum suppression (NMS).
#pragma once

#include <cstdint>

namespace dnnl_ops {

// What a box's four numbers are.
enum class BoxFormat {
  // The low corner and the high one. A box that has them the other way round overlaps nothing.
  kOrderedCorners,
  // Any two opposite corners.
  kCorners,
  // The centre and the two sizes.
  kCenter,
};

struct Suppression {
  // float32 or float64.
  int dtype;
  BoxFormat format;
  // Box i starts at element i * stride.
  const void* boxes;
  int64_t stride;
  // The largest intersection over union (IoU) that two kept boxes may have. It is not negative.
  double threshold;
  int64_t most_kept;
  // If it is not null, only boxes of one class suppress each other. It has an entry per candidate.
  const int64_t* classes = nullptr;
};

// Takes the numbers of `count` boxes, best first, and moves those that are kept to the front.
// Returns how many they are. It runs on the calling thread.
int64_t SuppressBoxes(const Suppression& problem, int64_t* candidates, int64_t count);

}  // namespace dnnl_ops
