// An input that a stream owns, and that a run may lengthen where it lies: a cache of keys or
// values. A run writes past the end that the stream knows, so one that fails has changed nothing.
#pragma once

#include "dnnl_ops/ndarray.h"
#include "runtime/memory.h"

namespace dnnl_ops::graph {

class Cache {
 public:
  // It is none until the first Keep.
  const NDArray& array() const { return array_; }

  // For a run. The result is `array()` with the size of `shape` along the axis, in the same memory
  // if that has room. If `array()` is empty its other sizes may differ too.
  const NDArray& Lengthen(const TShape& shape, int axis);
  // Whether this run has done that.
  bool is_lengthened() const { return is_lengthened_; }
  bool IsLengthened(const NDArray& result) const;

  // Each ends a run. `next` is what Lengthen gave, or an array that nothing else will change
  // while it is kept.
  void Keep(const NDArray& next);
  void Abandon();

  void Truncate(int axis, dim_t length);

 private:
  // Memory for a plain array, of which the cache is the start along one axis.
  struct Room {
    Buffer buffer;
    TShape shape;
  };

  NDArray array_;
  // It is empty unless the array wraps it.
  Room room_;
  // What Lengthen gives, and its memory if that is new. Handles are used again, so that a run
  // allocates none.
  NDArray lengthened_;
  Room new_room_;
  bool is_lengthened_ = false;
};

}  // namespace dnnl_ops::graph
