#include "primitive/slabs.h"

#include "primitive/elements.h"

namespace dnnl_ops {
namespace {

// The sizes in this file were measured on Zen 3.
// A part has at most this much of a channel, which also bounds the rounding error of its totals.
constexpr int64_t kPartElements = 16384;
// Adjacent channels, and runs, are cut only at multiples of this, to keep cache lines whole.
constexpr int64_t kGrain = 64;

int64_t Cycles(const SlabJob& job, int64_t elements) {
  return KernelCycles(TotalType(job.dtype), elements, job.cycles_per_vector);
}

// Only whole cache lines gain from streaming stores.
bool Streams(const SlabJob& job, const ChannelBox& box) {
  const int64_t run = box.inner == 1 ? box.channels | box.outer_stride : box.inner;
  if (box.output == nullptr || job.dtype != kFloat32 || run % 16 != 0) return false;
  if (reinterpret_cast<uintptr_t>(box.output) % 64 != 0) return false;
  int64_t arrays = 1;
  for (const void* input : job.inputs) {
    if (input == job.output) return false;
    arrays += input != nullptr ? 1 : 0;
  }
  return CurrentTuning().OutgrowsCaches(arrays * job.samples * job.shape.size() * 4);
}

int64_t SlabChannels(const SlabJob& job) {
  // Their terms and totals stay in the second-level cache.
  constexpr int64_t kMostChannels = 4096;
  // Shorter runs of memory are slow to fetch.
  constexpr int64_t kLeastRun = 4096;
  const auto [outer, channels, inner] = job.shape;
  const int64_t wanted =
      inner == 1 ? RoundUp(EvenChunk(channels, kMostChannels), kGrain)
                 : Clamp(kPartElements / (outer * inner), CeilDiv(kLeastRun, inner), kMostChannels);
  return Min(channels, RoundUp(wanted, job.group));
}

}  // namespace

Slab::Slab(const SlabJob& job, int64_t sample, Range channels)
    : sample_(sample),
      first_channel_(channels.begin),
      sample_bytes_(job.shape.size() * ElementBytes(job.dtype)),
      cycles_(Cycles(job, job.shape.rows() * channels.size())),
      part_rows_(job.shape.outer),
      part_run_(job.shape.inner) {
  const auto [outer, all_channels, inner] = job.shape;
  const int64_t offset = sample * sample_bytes_ + channels.begin * inner * ElementBytes(job.dtype);
  box = {job.dtype, outer, channels.size(), inner, all_channels * inner, inner};
  for (int i = 0; i < 2; ++i) box.inputs[i] = Advance(job.inputs[i], offset);
  box.output = Advance(job.output, offset);
  box.stream = Streams(job, box);
  if (inner > kPartElements) {
    part_run_ = RoundUp(EvenChunk(inner, kPartElements), kGrain);
    run_parts_ = CeilDiv(inner, part_run_);
  }
  // A part has enough rows to pay for merging its totals.
  const int64_t most_rows = inner == 1
                                ? Clamp(Max(outer / 16, kPartElements / all_channels), 128, 2048)
                                : Clamp(kPartElements / inner, 1, 512);
  if (outer > most_rows) {
    part_rows_ = EvenChunk(outer, most_rows);
    row_parts_ = CeilDiv(outer, part_rows_);
  }
  whole_ = parts() == 1 && WorkersFor(cycles_) == 1;
}

void Slab::NextSample() {
  ++sample_;
  for (const void*& input : box.inputs) input = Advance(input, sample_bytes_);
  box.output = Advance(box.output, sample_bytes_);
}

ChannelBox Slab::Piece(int64_t part, Range channels) const {
  const int64_t row = part / run_parts_ * part_rows_;
  const int64_t start = part % run_parts_ * part_run_;
  const int64_t offset = (row * box.outer_stride + channels.begin * box.channel_stride + start) *
                         ElementBytes(box.dtype);
  const int64_t total_bytes = ElementBytes(TotalType(box.dtype));
  ChannelBox piece = box;
  piece.outer = Min(part_rows_, box.outer - row);
  piece.channels = channels.size();
  piece.inner = Min(part_run_, box.inner - start);
  for (const void*& input : piece.inputs) input = Advance(input, offset);
  piece.output = Advance(box.output, offset);
  for (const void*& term : piece.terms) term = Advance(term, channels.begin * total_bytes);
  for (void*& total : piece.totals) {
    total = Advance(total, (part * box.channels + channels.begin) * total_bytes);
  }
  return piece;
}

void Slab::Run(Kernel kernel, bool reversed) const {
  if (whole_) return kernel(box);
  const int64_t grain = box.channel_stride == 1 ? kGrain : 1;
  const int64_t grains = CeilDiv(box.channels, grain);
  ParallelFor(parts() * grains, cycles_, [&](int64_t begin, int64_t end) {
    const int64_t first = begin / grains;
    const int64_t last = (end - 1) / grains;
    for (int64_t step = 0; step <= last - first; ++step) {
      const int64_t part = reversed ? last - step : first + step;
      kernel(Piece(part, {Max(0, begin - part * grains) * grain,
                          Min((end - part * grains) * grain, box.channels)}));
    }
  });
}

void ForEachSlab(const SlabJob& job, FunctionRef<void(Slab&)> body) {
  const int64_t channels = job.shape.axis;
  const int64_t width = SlabChannels(job);
  const int64_t per_sample = CeilDiv(channels, width);
  const auto run = [&](int64_t begin, int64_t end) {
    if (per_sample == 1) {
      // Samples may be so small that planning each would take longer than its work.
      Slab next(job, begin, {0, channels});
      for (int64_t sample = begin; sample < end; ++sample, next.NextSample()) {
        Slab slab = next;
        body(slab);
      }
      return;
    }
    ForEachOuter(begin, end, per_sample, [&](int64_t sample, Range range) {
      for (int64_t index = range.begin; index < range.end; ++index) {
        Slab slab(job, sample, {index * width, Min((index + 1) * width, channels)});
        body(slab);
      }
    });
  };
  const int64_t slabs = job.samples * per_sample;
  const int64_t cycles = Cycles(job, job.samples * job.shape.size());
  const int workers = WorkersFor(cycles);
  // Threads take whole slabs, unless that is uneven and each slab has work for them all.
  const bool uneven = slabs % workers != 0 && slabs < int64_t{4} * workers;
  if (uneven && 2 * WorkersFor(cycles / slabs) > workers) return run(0, slabs);
  BalancedFor(slabs, cycles, 1, run);
}

}  // namespace dnnl_ops
