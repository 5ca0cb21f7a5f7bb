#include "primitive/window/tile.h"

#include <utility>

#include "kernels/elementwise/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

int64_t PlaneSize(const Images& images) {
  return images.sizes[0] * images.sizes[1] * images.sizes[2];
}

int64_t Offset(const Tile& tile, int64_t d, int64_t h, int64_t w) {
  return tile.origin + d * tile.pitches[0] + h * tile.pitches[1] + w * tile.pitches[2];
}

}  // namespace

Tile TileInPlace(const Images& images, const Box& box) {
  const int64_t plane = PlaneSize(images);
  const int64_t pixel = images.channels_last ? images.channels : 1;
  const int64_t row = pixel * images.sizes[2];
  return {
      images.data,
      images.dtype,
      box.image * images.channels * plane + box.channels.begin * (images.channels_last ? 1 : plane),
      {row * images.sizes[1], row, pixel}};
}

Tile TileInScratch(int dtype, const Box& box, Scratch& scratch) {
  Tile tile = {nullptr, dtype, 0, {}};
  int64_t size = box.channels.size();
  for (int axis = kWindowAxes - 1; axis >= 0; --axis) {
    tile.pitches[axis] = size;
    tile.origin -= box.axes[axis].begin * size;
    size *= box.axes[axis].size();
  }
  tile.data = scratch.TakeBytes(size * ElementBytes(dtype));
  return tile;
}

TileCopier::TileCopier()
    : reorder_(GetKernels<ReorderKernels>()),
      cast_(GetKernels<CastKernels>()),
      plane_(GetKernels<PlaneKernels>()) {}

void TileCopier::Convert(int from_dtype, const void* from, int to_dtype, void* to,
                         int64_t count) const {
  if (from_dtype != to_dtype && (from_dtype == kInt32 || to_dtype == kInt32)) {
    plane_.convert_labels(from_dtype, from, to_dtype, to, count);
  } else if (from_dtype == kInt64 && to_dtype == kUint8) {
    // The label -1 must wrap, where a cast would saturate.
    ConvertIntegers(from_dtype, from, to_dtype, to, count);
  } else {
    CastPart(cast_, from_dtype, from, to_dtype, to, count);
  }
}

// The box goes in runs of pixels that adjoin in the array.
void TileCopier::Copy(const Images& images, const Box& box, const Tile& tile, bool fills) const {
  const auto [depths, rows, columns] = box.axes;
  const int64_t channels = box.channels.size();
  const int64_t rows_per_run = columns.size() == images.sizes[2] ? rows.size() : 1;
  const int64_t pixels = rows_per_run * columns.size();
  if (pixels == 0) return;
  const Tile array = TileInPlace(images, box);
  const int64_t array_bytes = ElementBytes(array.dtype);
  const int64_t tile_bytes = ElementBytes(tile.dtype);

  // Between `count` pieces of the array, `pitch` apart, and dense memory of the tile's type.
  const auto convert = [&](void* outer, int64_t pitch, void* inner, int64_t count, int64_t size) {
    if (pitch == size) size *= std::exchange(count, 1);
    for (int64_t i = 0; i < count; ++i) {
      void* there = Advance(outer, i * pitch * array_bytes);
      void* here = Advance(inner, i * size * tile_bytes);
      fills ? Convert(array.dtype, there, tile.dtype, here, size)
            : Convert(tile.dtype, here, array.dtype, there, size);
    }
  };
  const auto transpose = [&](void* planes, int64_t pitch, void* inner) {
    const CopyLoop once = {1, 0, 0};
    fills ? reorder_.copy({once, {pixels, 1, channels}, {channels, pitch, 1}}, tile_bytes, planes,
                          inner)
          : reorder_.copy({once, {channels, 1, pitch}, {pixels, channels, 1}}, tile_bytes, inner,
                          planes);
  };

  Scratch scratch;
  const int64_t plane = PlaneSize(images);
  const bool transposes = !images.channels_last && channels > 1;
  void* converted = transposes && array.dtype != tile.dtype
                        ? scratch.TakeBytes(channels * pixels * tile_bytes)
                        : nullptr;
  for (int64_t d = depths.begin; d < depths.end; ++d) {
    for (int64_t h = rows.begin; h < rows.end; h += rows_per_run) {
      void* outer = Advance(array.data, Offset(array, d, h, columns.begin) * array_bytes);
      void* inner = Advance(tile.data, Offset(tile, d, h, columns.begin) * tile_bytes);
      if (!transposes) {
        convert(outer, array.pitches[2], inner, pixels, channels);
      } else if (converted == nullptr) {
        transpose(outer, plane, inner);
      } else {
        if (fills) convert(outer, plane, converted, channels, pixels);
        transpose(converted, pixels, inner);
        if (!fills) convert(outer, plane, converted, channels, pixels);
      }
    }
  }
}

}  // namespace dnnl_ops
