// The window kernels take channels-last floats. Plain data and other types reach them a tile at a
// time, through copies that stay in the cache.
#pragma once

#include "kernels/movement/kernels.h"
#include "primitive/window/windows.h"

namespace dnnl_ops {

// A dense array. A plain one is a single image whose channels are all its planes.
struct Images {
  void* data;
  int dtype;
  int64_t channels;
  int64_t sizes[kWindowAxes];
  bool channels_last;
};

struct Box {
  int64_t image;
  Range channels;
  Range axes[kWindowAxes];
  // From `image` on. Only boxes that are used in place have several.
  int64_t image_count = 1;
};

// A box with its channels adjacent. The first channel of the pixel (d, h, w) of the whole image is
// element `origin + d * pitches[0] + h * pitches[1] + w * pitches[2]` of `data`.
struct Tile {
  void* data;
  int dtype;
  int64_t origin;
  int64_t pitches[kWindowAxes];
};

// The box where it lies. In a plain array it must have one channel.
Tile TileInPlace(const Images& images, const Box& box);
// Room for a copy of the box.
Tile TileInScratch(int dtype, const Box& box, Scratch& scratch);

class TileCopier {
 public:
  TileCopier();

  void Fill(const Images& images, const Box& box, const Tile& tile) const {
    Copy(images, box, tile, true);
  }
  void Drain(const Images& images, const Box& box, const Tile& tile) const {
    Copy(images, box, tile, false);
  }
  void Convert(int from_dtype, const void* from, int to_dtype, void* to, int64_t count) const;

 private:
  void Copy(const Images& images, const Box& box, const Tile& tile, bool fills) const;

  const ReorderKernels& reorder_;
  const CastKernels& cast_;
  const PlaneKernels& plane_;
};

}  // namespace dnnl_ops
