#include "primitive/elementwise/map_nest.h"

#include <algorithm>

namespace dnnl_ops {
namespace {

// How far `steps` along the output's `axis` take an array. In a blocked axis they are 1 or whole
// blocks of 8.
int64_t Distance(const Layout* layout, int rank, int axis, int64_t steps) {
  if (layout == nullptr) return 0;
  const int own_axis = axis - rank + layout->shape().ndim();
  if (own_axis < 0 || layout->shape()[own_axis] == 1) return 0;
  const int64_t stride = layout->strides()[own_axis];
  const int block = layout->block();
  return own_axis == 1 && block > 1 ? steps / block * stride + steps % block : steps * stride;
}

}  // namespace

MapNest::MapNest(const MapJob& job) {
  const Layout* layouts[kMapArrays] = {job.inputs[0].layout, job.inputs[1].layout,
                                       job.inputs[2].layout, job.output.layout};
  int64_t block = 1;
  for (const Layout* layout : layouts) {
    if (layout != nullptr) block = std::max<int64_t>(block, layout->block());
  }
  const TShape& shape = job.output.layout->shape();
  const auto add = [&](int axis, int64_t size, int64_t steps) {
    if (size == 1) return;
    MapLoop loop{size, {}};
    for (int i = 0; i < kMapArrays; ++i) {
      loop.strides[i] = Distance(layouts[i], shape.ndim(), axis, steps);
    }
    Add(loop);
  };
  for (int axis = shape.ndim() - 1; axis >= 0; --axis) {
    if (axis == 1 && block > 1) {
      constexpr int64_t kLeastBlock = 8;
      add(axis, kLeastBlock, 1);
      add(axis, block / kLeastBlock, kLeastBlock);
      add(axis, shape[axis] / block, block);
    } else {
      add(axis, shape[axis], 1);
    }
  }
  Merge();
  ChooseRows();
  Pad();
}

MapNest::MapNest(const MapLoop& only) {
  Add(only);
  Pad();
}

void MapNest::Add(const MapLoop& loop) {
  int at = count_++;
  for (; at > 0 && loops_[at - 1].strides[kMapOutput] > loop.strides[kMapOutput]; --at) {
    loops_[at] = loops_[at - 1];
  }
  loops_[at] = loop;
}

// Joins each loop that continues the one before it in every array.
void MapNest::Merge() {
  int last = 0;
  for (int at = 1; at < count_; ++at) {
    bool continues = true;
    for (int i = 0; i < kMapArrays; ++i) {
      continues &= loops_[at].strides[i] == loops_[last].size * loops_[last].strides[i];
    }
    if (continues) {
      loops_[last].size *= loops_[at].size;
    } else {
      loops_[++last] = loops_[at];
    }
  }
  count_ = std::min(count_, last + 1);
}

void MapNest::ChooseRows() {
  for (int input = 0; input < kMostMapInputs; ++input) {
    for (int at = kRows; at < count_; ++at) {
      if (loops_[kColumns].strides[input] <= 1 || loops_[at].strides[input] != 1) continue;
      std::rotate(loops_ + kRows, loops_ + at, loops_ + at + 1);
      transposes_ = true;
      return;
    }
  }
}

void MapNest::Pad() {
  if (count_ == 0) loops_[count_++] = {1, {1, 1, 1, 1}};
  while (count_ <= kPlanes) loops_[count_++] = {1, {}};
}

}  // namespace dnnl_ops
