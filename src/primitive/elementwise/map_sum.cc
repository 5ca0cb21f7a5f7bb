// The terms are made and summed a slab at a time, in the L2 cache. Slabs follow from the shape
// alone, and their sums are added up at the end.
#include "primitive/elementwise/map_sum.h"

#include "base/axes.h"
#include "primitive/elements.h"
#include "primitive/reduction/reduce.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

constexpr int64_t kSlabElements = 32768;

void SumSlab(const MapFunction& map, const MapInputs& inputs, const Layout& terms, int dtype,
             void* sums, const TShape& sums_shape) {
  Scratch scratch;
  void* values = scratch.TakeBytes(terms.Size() * ElementBytes(dtype));
  map(inputs, {values, dtype, &terms});
  RunReduceSum(dtype, values, terms, dtype, sums, sums_shape);
}

// What broadcasts to the box `sizes` that begins at `firsts`. `layout` receives its layout.
MapInput PartOf(const MapInput& input, const TShape& firsts, const TShape& sizes, Layout* layout) {
  if (input.data == nullptr) return input;
  TShape shape = input.layout->shape();
  const int missing = sizes.ndim() - shape.ndim();
  int64_t offset = 0;
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (shape[axis] == 1) continue;
    shape[axis] = sizes[axis + missing];
    offset += firsts[axis + missing] * input.layout->strides()[axis];
  }
  *layout = Layout::Strided(shape, input.layout->strides());
  return {Advance(input.data, offset * ElementBytes(input.dtype)), input.dtype, layout};
}

}  // namespace

void RunMapSum(const MapFunction& map, const MapInputs& inputs, const Layout& terms, int dtype,
               void* sums, const TShape& sums_shape) {
  const TShape& shape = terms.shape();
  const TShape order = StorageOrder(terms);
  TShape slab = shape;
  // The sums of all the slabs, side by side.
  TShape partial_shape = sums_shape;
  int64_t slabs = 1;
  int64_t room = kSlabElements;
  for (int place = shape.ndim() - 1; place >= 0; --place) {
    const auto axis = static_cast<int>(order[place]);
    slab[axis] = EvenChunk(shape[axis], room);
    room = slab[axis] < shape[axis] ? 1 : room / slab[axis];
    slabs *= CeilDiv(shape[axis], slab[axis]);
    if (sums_shape[axis] == 1) partial_shape[axis] = CeilDiv(shape[axis], slab[axis]);
  }
  const bool sums_twice = partial_shape != sums_shape;
  bool whole = slabs == 1 || (sums_twice && 2 * partial_shape.Size() > terms.Size());
  for (const MapInput& input : inputs) whole |= input.data != nullptr && input.layout->block() > 1;
  if (whole) return SumSlab(map, inputs, terms, dtype, sums, sums_shape);

  Scratch scratch;
  const Layout partial = Layout::Permuted(partial_shape, order);
  void* partial_sums = sums_twice ? scratch.TakeBytes(partial.Size() * ElementBytes(dtype)) : sums;
  ParallelForEach(slabs, static_cast<int64_t>(terms.Size()), [&](int64_t index) {
    TShape firsts = shape, sizes = shape, kept = sums_shape;
    int64_t rest = index, offset = 0;
    for (int place = shape.ndim() - 1; place >= 0; --place) {
      const auto axis = static_cast<int>(order[place]);
      const int64_t parts = CeilDiv(shape[axis], slab[axis]);
      firsts[axis] = rest % parts * slab[axis];
      sizes[axis] = Min(slab[axis], shape[axis] - firsts[axis]);
      if (sums_shape[axis] > 1) kept[axis] = sizes[axis];
      offset += (sums_shape[axis] > 1 ? firsts[axis] : rest % parts) * partial.strides()[axis];
      rest /= parts;
    }
    Layout layouts[kMostMapInputs];
    MapInputs part;
    for (int i = 0; i < kMostMapInputs; ++i)
      part[i] = PartOf(inputs[i], firsts, sizes, &layouts[i]);
    SumSlab(map, part, Layout::Permuted(sizes, order), dtype,
            Advance(partial_sums, offset * ElementBytes(dtype)), kept);
  });
  if (sums_twice) RunReduceSum(dtype, partial_sums, partial, dtype, sums, sums_shape);
}

}  // namespace dnnl_ops
