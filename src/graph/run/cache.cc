#include "graph/run/cache.h"

#include <utility>

#include "base/integer.h"
#include "graph/program/size_limit.h"
#include "ndarray/array.h"
#include "runtime/out_of_memory.h"

namespace dnnl_ops::graph {
namespace {

using detail::ArrayBridge;

constexpr dim_t kLeastSparePositions = 64;

Layout StartOf(const TShape& room, const TShape& shape) {
  return Layout::Strided(shape, Layout::Plain(room).strides());
}

}  // namespace

const NDArray& Cache::Lengthen(const TShape& shape, int axis) {
  const int dtype = array_.dtype();
  bool fits = room_.buffer.data() != nullptr && room_.shape.ndim() == shape.ndim();
  for (int i = 0; fits && i < shape.ndim(); ++i)
    fits = i == axis ? shape[i] <= room_.shape[i] : shape[i] == room_.shape[i];
  if (!fits) {
    // Growing by a half copies each position twice at most.
    new_room_.shape = shape;
    new_room_.shape[axis] += Max(kLeastSparePositions, shape[axis] / 2);
    const auto bytes = static_cast<size_t>(CheckedBytes(new_room_.shape, dtype, "a cache"));
    new_room_.buffer = AllocateFor(
        bytes, [&] { return Buffer(bytes, Buffer::Fill::kZeros); }, "a stream's cache");
    if (array_.shape().Size() > 0) {
      ArrayBridge::Find(array_)->Gather(new_room_.buffer.data(),
                                        StartOf(new_room_.shape, array_.shape()));
    }
  }
  const Room& room = fits ? room_ : new_room_;
  if (lengthened_.is_none()) lengthened_ = NDArray::Wrap(room.buffer.data(), TShape());
  ArrayBridge::Redefine(lengthened_, StartOf(room.shape, shape), dtype);
  ArrayBridge::Find(lengthened_)->storage().Repoint(static_cast<char*>(room.buffer.data()));
  is_lengthened_ = true;
  return lengthened_;
}

bool Cache::IsLengthened(const NDArray& result) const {
  return is_lengthened_ && ArrayBridge::Find(result) == ArrayBridge::Find(lengthened_);
}

void Cache::Keep(const NDArray& next) {
  if (IsLengthened(next)) {
    const bool wrapped = room_.buffer.data() != nullptr;
    std::swap(array_, lengthened_);
    if (!wrapped) lengthened_ = NDArray();
    if (new_room_.buffer.data() != nullptr) std::swap(room_, new_room_);
  } else {
    array_ = next;
    room_ = {};
  }
  Abandon();
}

void Cache::Abandon() {
  new_room_.buffer = Buffer();
  is_lengthened_ = false;
}

void Cache::Truncate(int axis, dim_t length) {
  TShape shape = array_.shape();
  shape[axis] = length;
  if (room_.buffer.data() != nullptr) {
    ArrayBridge::Redefine(array_, StartOf(room_.shape, shape), array_.dtype());
  } else {
    array_ = length > 0 ? array_.SliceAxis(axis, 0, length) : NDArray(shape, array_.dtype());
  }
}

}  // namespace dnnl_ops::graph
