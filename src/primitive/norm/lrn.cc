#include "primitive/norm/lrn.h"

#include <cstring>

#include "base/element_type.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "runtime/scratch.h"

namespace dnnl_ops {

// A tile is some pixels as rows where the channels adjoin, and else the channels as rows.
void RunLrn(int dtype, const AxisShape& shape, LrnFormula formula, const void* x, const void* dy,
            void* result) {
  constexpr int64_t kMostLanes = VectorLanes(Isa::kAvx512);
  const LrnKernels& kernels = GetKernels<LrnKernels>(ComputeType(dtype));
  const int64_t channels = shape.axis;
  formula.before = Min(formula.before, channels - 1);
  formula.after = Min(formula.after, channels - 1);
  const int64_t margin = Max(formula.before, formula.after);

  const bool adjoin = shape.inner == 1;
  const int64_t images = adjoin ? 1 : shape.outer;
  const int64_t pixels = adjoin ? shape.outer : shape.inner;
  const int64_t tile_pixels = Min(pixels, adjoin ? RoundUp(CeilDiv(1024, channels), 4)
                                                 : RoundUp(CeilDiv(32768, channels), kMostLanes));
  const int64_t tiles = CeilDiv(pixels, tile_pixels);
  const int64_t buffer_pitch = RoundUp(adjoin ? channels + margin : tile_pixels, kMostLanes);
  const int64_t lead = adjoin ? RoundUp(margin, kMostLanes) : margin * buffer_pitch;
  const int64_t buffer_size = (adjoin ? tile_pixels : channels) * buffer_pitch + 2 * lead;
  const int64_t bytes = ElementBytes(dtype);
  const int64_t buffer_bytes = ElementBytes(ComputeType(dtype));

  const int64_t cycles = KernelCycles(ComputeType(dtype), shape.rows() * channels,
                                      (dy ? 20 : 10) + formula.before + formula.after);
  ParallelFor(images * tiles, cycles, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    const auto take_zeros = [&] {
      void* buffer = scratch.TakeBytes(buffer_size * buffer_bytes);
      return Advance(std::memset(buffer, 0, buffer_size * buffer_bytes), lead * buffer_bytes);
    };
    LrnTile tile = {};
    tile.dtype = dtype;
    tile.pitch = adjoin ? channels : pixels;
    tile.next = adjoin ? tile_pixels * channels : tile_pixels;
    tile.squares = take_zeros();
    tile.shares = dy ? take_zeros() : nullptr;
    tile.direct = dy ? take_zeros() : nullptr;
    tile.buffer_pitch = buffer_pitch;
    tile.channel_pitch = adjoin ? 1 : buffer_pitch;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i % tiles * tile_pixels;
      const int64_t count = Min(tile_pixels, pixels - first);
      const int64_t offset = adjoin ? first * channels : i / tiles * channels * pixels + first;
      tile.x = Advance(x, offset * bytes);
      tile.dy = Advance(dy, offset * bytes);
      tile.result = Advance(result, offset * bytes);
      tile.rows = adjoin ? count : channels;
      tile.columns = adjoin ? channels : count;
      kernels.run(formula, tile);
    }
  });
}

}  // namespace dnnl_ops
