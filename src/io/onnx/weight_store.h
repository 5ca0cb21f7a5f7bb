// Holds a model's large external weights in a temporary file that has no name.
//
// Most weights are read once, to be packed or folded, and again only for a plan that wants another
// pack. In memory they would double the model's size, and in the user's file any program could
// change them. Nothing else can open this file, and the system drops its pages as it needs to.
#pragma once

#include <cstddef>

#include "dnnl_ops/ndarray.h"
#include "io/input.h"

namespace dnnl_ops::io::onnx {

class WeightStore {
 public:
  WeightStore() = default;
  WeightStore(const WeightStore&) = delete;
  WeightStore& operator=(const WeightStore&) = delete;
  // The file lives on until the last of its arrays ends.
  ~WeightStore();

  // A constant array of the bytes at `offset` in `file`, which must have them. It is NDArray() if
  // the weight is better off in memory, or the temporary folder cannot take it.
  NDArray Copy(const Input& file, size_t offset, const TShape& shape, int dtype);

 private:
  bool HasRoomFor(size_t bytes) const;
  bool Append(const Input& file, size_t offset, size_t bytes) const;

  int descriptor_ = -1;
  // A multiple of the page size.
  size_t end_ = 0;
};

}  // namespace dnnl_ops::io::onnx
