// The three innermost loops of a job are cut into tiles, which threads share out. A kernel takes a
// tile as rows of adjacent elements, or as one long row where those would be short. An array that
// does not lie so, or has another type, is staged: its part of the tile passes through a buffer in
// the L1 cache. A buffer is kept for as long as the tiles need the same part, so a short vector
// that is broadcast down the rows is repeated only once.
#include "primitive/elementwise/map_tiles.h"

#include <cstring>

#include "base/element_type.h"
#include "kernels/simd/stream.h"
#include "primitive/kernel_table.h"
#include "primitive/movement/reorder.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

constexpr int kColumns = MapNest::kColumns, kRows = MapNest::kRows, kPlanes = MapNest::kPlanes;

struct Extent {
  int64_t sizes[kPlanes + 1];

  int64_t volume() const { return sizes[kColumns] * sizes[kRows] * sizes[kPlanes]; }
  bool operator==(const Extent& other) const {
    return sizes[kColumns] == other.sizes[kColumns] && sizes[kRows] == other.sizes[kRows] &&
           sizes[kPlanes] == other.sizes[kPlanes];
  }
};

class Mapper {
 public:
  Mapper(const MapJob& job, const MapNest& nest) : job_(job), nest_(nest) {
    int64_t elements = 1;
    for (int at = 0; at < nest.count(); ++at) elements *= nest[at].size;
    flat_ = PrefersFlat();
    // A flat tile is planned as if it were the largest, whose arrays are the hardest to take.
    if (flat_) CutTile(kStagedElements / 2);
    int staged = 0;
    int64_t traffic = 0;
    for (int i = 0; i < kMapArrays; ++i) {
      if (!Has(i)) continue;
      Plan(i);
      staged += arrays_[i].staged ? 1 : 0;
      traffic += DistinctElements(i) * arrays_[i].bytes;
    }
    stream_ = !arrays_[kMapOutput].staged && MapStreams(job, traffic);
    cycles_ = MapCycles(job, elements, staged);
    if (staged > 0) FetchStagingKernels();
    if (flat_) return;
    // Without buffers, tiles only have to be small enough to come out even among the threads.
    const int workers = WorkersFor(cycles_);
    CutTile(staged > 0     ? kStagedElements / (nest.transposes() ? 1 : staged + 1)
            : workers == 1 ? elements
                           : Max(elements / (workers * 16), 1024));
  }

  void Run() const {
    int64_t tiles = 1;
    for (int at = 0; at < nest_.count(); ++at) tiles *= CeilDiv(nest_[at].size, Step(at));
    ParallelFor(tiles, cycles_, [&](int64_t begin, int64_t end) { RunTiles(begin, end); });
  }

 private:
  // What the buffers of a tile hold together.
  static constexpr int64_t kStagedElements = 4096;

  struct Array {
    int dtype;
    int kernel_dtype;
    int64_t bytes;
    int64_t kernel_bytes;
    bool staged;
  };

  struct Stage {
    void* buffer;
    // The part that it holds.
    const void* source;
    Extent extent;
  };

  // A worker's buffers.
  struct Stages {
    Stage of[kMapArrays];
    void* gathered;
    void* converted;
  };

  bool Has(int array) const { return array == kMapOutput || job_.inputs[array].data != nullptr; }
  int64_t Stride(int array, int loop) const { return nest_[loop].strides[array]; }
  int64_t Step(int loop) const { return loop <= kPlanes ? tile_.sizes[loop] : 1; }
  bool IsRowScalar(int array) const { return array == 1 && row_scalars_; }

  int64_t DistinctElements(int array) const {
    int64_t count = 1;
    for (int at = 0; at < nest_.count(); ++at) count *= Stride(array, at) != 0 ? nest_[at].size : 1;
    return count;
  }

  bool IsDense(int array, const Extent& extent) const {
    int64_t expected = 1;
    for (int loop = kColumns; loop <= kPlanes; ++loop) {
      if (extent.sizes[loop] > 1 && Stride(array, loop) != expected) return false;
      expected *= extent.sizes[loop];
    }
    return true;
  }

  // Very short rows always make one long one. Longer ones do where that copies nothing but a row
  // that all the rows share.
  bool PrefersFlat() const {
    constexpr int64_t kShortRow = 16, kLongRow = 128;
    const int64_t columns = nest_[kColumns].size, rows = nest_[kRows].size;
    if (rows == 1 || columns >= kLongRow) return false;
    if (columns < kShortRow) return true;
    for (int i = 0; i < kMapArrays; ++i) {
      if (Has(i) && Stride(i, kRows) != 0 && !IsDense(i, {{columns, rows, 1}})) return false;
    }
    return columns % 32 != 0 && columns * rows >= 4 * kStagedElements;
  }

  void CutTile(int64_t budget) {
    // Even parts leave no sliver at the end, and multiples of 64 split no cache line.
    const auto cut = [&](int loop, int64_t limit, int64_t grain) {
      const int64_t size = nest_[loop].size;
      limit = Max(limit, 1);
      tile_.sizes[loop] =
          size <= limit ? size
                        : Min(RoundUp(EvenChunk(size, limit), limit >= grain ? grain : 1), size);
    };
    constexpr int64_t kSide = 64;
    const bool square = nest_.transposes() && !flat_;
    cut(kColumns, square ? Max(kSide, budget / nest_[kRows].size) : budget, kSide);
    cut(kRows, budget / tile_.sizes[kColumns], flat_ || square ? 16 : 1);
    cut(kPlanes, flat_ ? budget / (tile_.sizes[kColumns] * tile_.sizes[kRows]) : 1, 1);
  }

  // The part of a tile in which an array's elements may differ. The rest repeats it.
  Extent Distinct(int array, Extent extent) const {
    if (!flat_) {
      for (const int loop : {kColumns, kRows}) {
        if (Stride(array, loop) == 0) extent.sizes[loop] = 1;
      }
      return extent;
    }
    for (int loop = kColumns; loop <= kPlanes && Stride(array, loop) == 0; ++loop) {
      extent.sizes[loop] = 1;
    }
    return extent;
  }

  void Plan(int i) {
    Array& array = arrays_[i];
    array.dtype = i == kMapOutput ? job_.output.dtype : job_.inputs[i].dtype;
    array.kernel_dtype = KernelType(job_, i);
    if (i == 1 && job_.takes_row_scalars) {
      row_scalars_ = flat_ ? Distinct(i, tile_).volume() == 1 : Stride(i, kColumns) == 0;
      if (row_scalars_) array.kernel_dtype = ComputeType(job_.dtype);
    }
    array.bytes = ElementBytes(array.dtype);
    array.kernel_bytes = ElementBytes(array.kernel_dtype);
    const bool lies_right = flat_ ? IsDense(i, tile_) : Stride(i, kColumns) == 1;
    array.staged = array.dtype != array.kernel_dtype || !(lies_right || IsRowScalar(i));
  }

  void FetchStagingKernels() {
    for (int i = 0; i < kMapArrays; ++i) {
      if (!Has(i) || !arrays_[i].staged) continue;
      if (!cast_ && arrays_[i].dtype != arrays_[i].kernel_dtype) cast_ = &GetKernels<CastKernels>();
      if (!pick_ && Stride(i, kColumns) == 0) pick_ = &GetKernels<PickKernels>();
      if (!reorder_ && (nest_[kRows].size > 1 || Stride(i, kColumns) > 1)) {
        reorder_ = &GetKernels<ReorderKernels>();
      }
    }
    stages_ = true;
  }

  void RunTiles(int64_t begin, int64_t end) const {
    Scratch scratch;
    Stages stages{};
    if (stages_) {
      const auto take = [&](int64_t bytes) {
        return scratch.TakeBytes(tile_.volume() * bytes + PickKernels::kSlackBytes);
      };
      for (int i = 0; i < kMapArrays; ++i) {
        if (arrays_[i].staged) stages.of[i].buffer = take(arrays_[i].kernel_bytes);
      }
      stages.gathered = take(sizeof(double));
      stages.converted = take(sizeof(double));
    }

    // The first index of the tile along each loop, and its offset in each array.
    int64_t firsts[TShape::kMaxRank + 2];
    int64_t offsets[kMapArrays] = {};
    const auto move = [&](int at, int64_t distance) {
      firsts[at] += distance;
      for (int i = 0; i < kMapArrays; ++i) offsets[i] += distance * Stride(i, at);
    };
    int64_t rest = begin;
    for (int at = 0; at < nest_.count(); ++at) {
      firsts[at] = 0;
      if (rest == 0) continue;
      const int64_t parts = CeilDiv(nest_[at].size, Step(at));
      move(at, rest % parts * Step(at));
      rest /= parts;
    }
    for (int64_t index = begin;;) {
      Extent extent;
      for (int loop = kColumns; loop <= kPlanes; ++loop) {
        extent.sizes[loop] = Min(Step(loop), nest_[loop].size - firsts[loop]);
      }
      RunTile(extent, offsets, stages);
      if (++index == end) break;
      int at = 0;
      for (; firsts[at] + Step(at) >= nest_[at].size; ++at) move(at, -firsts[at]);
      move(at, Step(at));
    }
    if (stream_) simd::EndStreaming();
  }

  void RunTile(const Extent& extent, const int64_t* offsets, Stages& stages) const {
    MapBlock block;
    block.rows = flat_ ? 1 : extent.sizes[kRows];
    block.columns = flat_ ? extent.volume() : extent.sizes[kColumns];
    block.row_scalars = row_scalars_;
    block.stream = stream_;
    block.p = job_.p;
    block.q = job_.q;
    const auto row_stride = [&](int i) {
      const Array& array = arrays_[i];
      if (!array.staged || Stride(i, kRows) == 0) return Stride(i, kRows) * array.bytes;
      return (IsRowScalar(i) ? 1 : block.columns) * array.kernel_bytes;
    };
    for (int i = 0; i < kMostMapInputs; ++i) {
      const void* source = Advance(job_.inputs[i].data, offsets[i] * arrays_[i].bytes);
      block.inputs[i] = arrays_[i].staged ? StageIn(i, source, extent, stages) : source;
      block.input_strides[i] = row_stride(i);
    }
    const Array& output = arrays_[kMapOutput];
    void* target = Advance(job_.output.data, offsets[kMapOutput] * output.bytes);
    block.output = output.staged ? stages.of[kMapOutput].buffer : target;
    block.output_stride = row_stride(kMapOutput);
    job_.kernel(block);
    if (output.staged) StageOut(block.output, target, extent, stages);
  }

  // Gathers, converts and repeats, as far as each is needed. The last step fills the buffer.
  const void* StageIn(int i, const void* source, const Extent& extent, Stages& stages) const {
    Stage& stage = stages.of[i];
    if (stage.source == source && stage.extent == extent) return stage.buffer;
    stage.source = source;
    stage.extent = extent;

    const Array& array = arrays_[i];
    const Extent distinct = Distinct(i, extent);
    const int64_t repeats = IsRowScalar(i) ? 1
                            : flat_        ? extent.volume() / distinct.volume()
                                           : extent.sizes[kColumns] / distinct.sizes[kColumns];
    const bool converts = array.dtype != array.kernel_dtype;
    if (!IsDense(i, distinct) || (!converts && repeats == 1)) {
      void* gathered = converts || repeats > 1 ? stages.gathered : stage.buffer;
      Copy(i, distinct, source, gathered);
      source = gathered;
    }
    if (converts) {
      void* converted = repeats > 1 ? stages.converted : stage.buffer;
      Convert(array.dtype, source, array.kernel_dtype, converted, distinct.volume());
      source = converted;
    }
    if (repeats > 1) {
      pick_->spread[__builtin_ctzll(array.kernel_bytes)](source, distinct.volume(), repeats,
                                                         stage.buffer);
    }
    return stage.buffer;
  }

  void StageOut(const void* results, void* target, const Extent& extent, Stages& stages) const {
    const Array& array = arrays_[kMapOutput];
    if (array.dtype != array.kernel_dtype) {
      void* converted = IsDense(kMapOutput, extent) ? target : stages.converted;
      Convert(array.kernel_dtype, results, array.dtype, converted, extent.volume());
      if (converted == target) return;
      results = converted;
    }
    Copy(kMapOutput, extent, results, target);
  }

  // From an input to a dense buffer, or from one to the output.
  void Copy(int i, const Extent& extent, const void* src, void* dst) const {
    const int64_t bytes = arrays_[i].bytes;
    if (IsDense(i, extent))
      return static_cast<void>(std::memcpy(dst, src, extent.volume() * bytes));
    const auto loop = [&](int at, int64_t dense) {
      return i == kMapOutput ? CopyLoop{extent.sizes[at], dense, Stride(i, at)}
                             : CopyLoop{extent.sizes[at], Stride(i, at), dense};
    };
    const int64_t columns = extent.sizes[kColumns];
    reorder_->copy(
        {loop(kPlanes, columns * extent.sizes[kRows]), loop(kRows, columns), loop(kColumns, 1)},
        bytes, src, dst);
  }

  void Convert(int src_dtype, const void* src, int dst_dtype, void* dst, int64_t count) const {
    if (IsFloat(src_dtype) || IsFloat(dst_dtype)) {
      CastPart(*cast_, src_dtype, src, dst_dtype, dst, count);
    } else {
      ConvertIntegers(src_dtype, src, dst_dtype, dst, count);
    }
  }

  const MapJob& job_;
  const MapNest& nest_;
  Array arrays_[kMapArrays] = {};
  Extent tile_ = {};
  int64_t cycles_;
  bool flat_;
  bool stream_;
  bool row_scalars_ = false;
  bool stages_ = false;
  // Null unless the staging needs them.
  const CastKernels* cast_ = nullptr;
  const PickKernels* pick_ = nullptr;
  const ReorderKernels* reorder_ = nullptr;
};

}  // namespace

void RunMapTiles(const MapJob& job, const MapNest& nest) { Mapper(job, nest).Run(); }

}  // namespace dnnl_ops
