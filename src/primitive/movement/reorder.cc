// A reorder is a nest of loops with a stride on either side. The nest is sorted and merged, three
// of its loops are cut into boxes that suit the cache, and threads share the boxes out.
#include "primitive/movement/reorder.h"

#include <algorithm>
#include <cstdlib>

#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

// Loops by rising dst stride, without those of size 1.
class LoopNest {
 public:
  void Add(const CopyLoop& loop) {
    if (loop.size == 1) return;
    int at = count_++;
    for (; at > 0 && loops_[at - 1].dst_stride > loop.dst_stride; --at) loops_[at] = loops_[at - 1];
    loops_[at] = loop;
  }

  // Joins each loop that continues the one before it on both sides.
  void Merge() {
    for (int at = count_ - 1; at > 0; --at) {
      CopyLoop& inner = loops_[at - 1];
      if (loops_[at].src_stride == inner.size * inner.src_stride &&
          loops_[at].dst_stride == inner.size * inner.dst_stride) {
        inner.size *= Remove(at).size;
      }
    }
  }

  // These give a loop of size 1 when none is left.
  CopyLoop RemoveDensestInDst() { return count_ == 0 ? CopyLoop{1, 1, 1} : Remove(0); }
  CopyLoop RemoveDensestInSrc() {
    int best = 0;
    for (int at = 1; at < count_; ++at) {
      if (std::abs(loops_[at].src_stride) < std::abs(loops_[best].src_stride)) best = at;
    }
    return count_ == 0 ? CopyLoop{1, 1, 1} : Remove(best);
  }

  int count() const { return count_; }
  const CopyLoop& operator[](int at) const { return loops_[at]; }

 private:
  CopyLoop Remove(int at) {
    const CopyLoop removed = loops_[at];
    for (--count_; at < count_; ++at) loops_[at] = loops_[at + 1];
    return removed;
  }

  CopyLoop loops_[kMaxCopyLoops];
  int count_ = 0;
};

int64_t Volume(const CopyBox& box) { return box.planes.size * box.rows.size * box.columns.size; }

bool HasRuns(const CopyLoop& columns) { return columns.src_stride == 1 && columns.dst_stride == 1; }

// Takes the loops that are densest on either side, so that a box uses whole cache lines of both.
CopyBox RemoveBox(LoopNest& nest) {
  CopyBox box;
  box.columns = nest.RemoveDensestInDst();
  if (HasRuns(box.columns)) {
    box.rows = nest.RemoveDensestInDst();
    box.planes = nest.RemoveDensestInSrc();
  } else {
    box.rows = nest.RemoveDensestInSrc();
    box.planes = nest.RemoveDensestInDst();
  }
  return box;
}

// The part of `whole` that one kernel call copies: about `budget` elements.
CopyBox ChooseTile(const CopyBox& whole, int64_t budget) {
  constexpr int64_t kSide = 64;
  CopyBox tile = whole;
  if (Volume(whole) <= budget) return tile;
  const auto cut = [](CopyLoop& loop, int64_t limit) {
    if (loop.size <= limit) return;
    // Even parts leave no sliver at the end, and multiples of 16 split no vector.
    const int64_t part = EvenChunk(loop.size, Max(limit, 1));
    loop.size = limit >= 16 ? Min(RoundUp(part, 16), loop.size) : part;
  };
  if (HasRuns(whole.columns)) {
    cut(tile.columns, budget);
    cut(tile.rows, budget / (tile.columns.size * Min(whole.planes.size, 4)));
  } else {
    cut(tile.columns, budget / Min(whole.rows.size, kSide));
    cut(tile.rows, budget / tile.columns.size);
  }
  cut(tile.planes, budget / (tile.columns.size * tile.rows.size));
  return tile;
}

class Copier {
 public:
  Copier(int dtype, bool accumulate)
      : dtype_(dtype),
        bytes_(ElementBytes(dtype)),
        reorder_(GetKernels<ReorderKernels>()),
        sum_(accumulate ? &GetKernels<SumKernels>() : nullptr) {}

  int64_t element_bytes() const { return bytes_; }

  void Run(LoopNest& nest, const void* src, void* dst) const {
    constexpr int64_t kTileElements = 4096;
    nest.Merge();
    const CopyBox whole = RemoveBox(nest);
    if (nest.count() == 0 && Volume(whole) <= kTileElements) return RunBox(whole, src, dst);

    // A copy of runs of several cache lines reuses nothing, so its tiles need not fit the cache.
    const int64_t run_bytes = HasRuns(whole.columns) && !sum_ ? whole.columns.size * bytes_ : 0;
    // Nor does a transposition of floats, which goes by squares of whole lines.
    const bool by_squares = !sum_ && bytes_ == 4 && whole.columns.dst_stride == 1 &&
                            whole.rows.src_stride == 1 &&
                            Min(whole.rows.size, whole.columns.size) >= 16;
    const CopyBox tile = ChooseTile(whole, by_squares         ? 32768
                                           : run_bytes >= 256 ? (64 << 10) / bytes_
                                                              : kTileElements);
    int64_t traffic = 2 * Volume(whole) * bytes_;
    int64_t tiles = CeilDiv(whole.planes.size, tile.planes.size) *
                    CeilDiv(whole.rows.size, tile.rows.size) *
                    CeilDiv(whole.columns.size, tile.columns.size);
    for (int at = 0; at < nest.count(); ++at) {
      traffic *= nest[at].size;
      tiles *= nest[at].size;
    }
    const bool stream = run_bytes >= kLongRunBytes && CurrentTuning().OutgrowsCaches(traffic);
    ParallelForEach(tiles, TrafficCycles(traffic),
                    [&](int64_t index) { RunTile(nest, whole, tile, index, src, dst, stream); });
  }

 private:
  void RunTile(const LoopNest& outer, const CopyBox& whole, const CopyBox& tile, int64_t index,
               const void* src, void* dst, bool stream) const {
    // Takes the next digit of `index`, moves to the part of `loop` that it names and returns that.
    const auto enter = [&](CopyLoop loop, int64_t step) {
      if (step == loop.size) return loop;
      const int64_t parts = CeilDiv(loop.size, step);
      const int64_t first = index % parts * step;
      index /= parts;
      src = Advance(src, first * loop.src_stride * bytes_);
      dst = Advance(dst, first * loop.dst_stride * bytes_);
      loop.size = Min(step, loop.size - first);
      return loop;
    };
    CopyBox box;
    box.columns = enter(whole.columns, tile.columns.size);
    box.rows = enter(whole.rows, tile.rows.size);
    box.planes = enter(whole.planes, tile.planes.size);
    for (int at = 0; at < outer.count(); ++at) enter(outer[at], 1);
    stream ? reorder_.stream(box, bytes_, src, dst) : RunBox(box, src, dst);
  }

  void RunBox(const CopyBox& box, const void* src, void* dst) const {
    if (sum_ == nullptr) return reorder_.copy(box, bytes_, src, dst);
    const int64_t count = Volume(box);
    if (HasRuns(box.columns) && count == box.columns.size) return Add(src, dst, count);

    // Both sides are gathered into dense arrays, which stay in the cache, and are added there.
    Scratch scratch;
    void* addend = scratch.TakeBytes(count * bytes_);
    void* total = scratch.TakeBytes(count * bytes_);
    CopyBox gather_src = box, gather_dst = box, scatter = box;
    int64_t dense_stride = 1;
    for (const auto loop : {&CopyBox::columns, &CopyBox::rows, &CopyBox::planes}) {
      const auto [size, src_stride, dst_stride] = box.*loop;
      gather_src.*loop = {size, src_stride, dense_stride};
      gather_dst.*loop = {size, dst_stride, dense_stride};
      scatter.*loop = {size, dense_stride, dst_stride};
      dense_stride *= size;
    }
    reorder_.copy(gather_src, bytes_, src, addend);
    reorder_.copy(gather_dst, bytes_, dst, total);
    Add(addend, total, count);
    reorder_.copy(scatter, bytes_, total, dst);
  }

  void Add(const void* addend, void* total, int64_t count) const {
    const void* sources[] = {total, addend};
    sum_->sum(dtype_, sources, 2, total, 0, count, false);
  }

  int dtype_;
  int64_t bytes_;
  const ReorderKernels& reorder_;
  const SumKernels* sum_;  // Null to overwrite.
};

int64_t ChannelOffset(const Layout& layout, int64_t channel) {
  return channel / layout.block() * layout.strides()[1] + channel % layout.block();
}

}  // namespace

void RunCopy(int dtype, const CopyLoop* loops, int count, const void* src, void* dst,
             bool accumulate) {
  const Copier copier(dtype, accumulate);
  LoopNest nest;
  for (int at = count - 1; at >= 0; --at) {
    CopyLoop loop = loops[at];
    if (loop.dst_stride < 0) {
      src = Advance(src, (loop.size - 1) * loop.src_stride * copier.element_bytes());
      dst = Advance(dst, (loop.size - 1) * loop.dst_stride * copier.element_bytes());
      loop = {loop.size, -loop.src_stride, -loop.dst_stride};
    }
    nest.Add(loop);
  }
  copier.Run(nest, src, dst);
}

void RunReorder(int dtype, const void* src, const Layout& src_layout, void* dst,
                const Layout& dst_layout, bool accumulate) {
  const TShape& shape = src_layout.shape();
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return;
  const Copier copier(dtype, accumulate);
  const bool blocked = src_layout.block() > 1 || dst_layout.block() > 1;
  LoopNest nest;
  for (int axis = shape.ndim() - 1; axis >= 0; --axis) {
    if (blocked && axis == 1) continue;
    nest.Add({shape[axis], src_layout.strides()[axis], dst_layout.strides()[axis]});
  }
  if (!blocked) return copier.Run(nest, src, dst);

  // Channels go in whole large blocks, then in whole small blocks, then one by one. Within each of
  // these parts both layouts have fixed strides.
  const int64_t steps[] = {Max(src_layout.block(), dst_layout.block()),
                           Min(src_layout.block(), dst_layout.block()), 1};
  const auto channel_loop = [&](int64_t size, int64_t step) {
    return CopyLoop{size, ChannelOffset(src_layout, step), ChannelOffset(dst_layout, step)};
  };
  int64_t done = 0;
  for (int level = 0; level < 3; ++level) {
    const int64_t count = (shape[1] - done) / steps[level];
    if (count == 0) continue;
    LoopNest part = nest;
    part.Add(channel_loop(count, steps[level]));
    for (int finer = level + 1; finer < 3; ++finer) {
      part.Add(channel_loop(steps[finer - 1] / steps[finer], steps[finer]));
    }
    copier.Run(part, Advance(src, ChannelOffset(src_layout, done) * copier.element_bytes()),
               Advance(dst, ChannelOffset(dst_layout, done) * copier.element_bytes()));
    done += count * steps[level];
  }
}

}  // namespace dnnl_ops
