#include "primitive/quantization/quantize.h"

#include <algorithm>

#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

using int8::ConvertKernels;
using int8::Extremes;
using int8::Mapping;

// Shorter runs with one scale are not worth a call each.
constexpr int64_t kLeastRun = 128;
constexpr int64_t kTileFloats = 2048;

// An entry for each of `count` elements.
Mapping Spread(Scratch& scratch, const Mapping& mapping, const AxisShape& shape, int64_t count) {
  auto* scales = scratch.Take<float>(count);
  auto* zeros = scratch.Take<int32_t>(count);
  for (int64_t at = 0; at < count;) {
    for (int64_t channel = 0; channel < shape.axis; ++channel, at += shape.inner) {
      std::fill_n(scales + at, shape.inner, mapping.scales[channel]);
      std::fill_n(zeros + at, shape.inner, mapping.zeros[channel]);
    }
  }
  return {scales, zeros, mapping.origin};
}

Mapping From(const Mapping& mapping, int64_t entry) {
  return {mapping.scales + entry, mapping.zeros + entry, mapping.origin};
}

void ConvertRun(const ConvertKernels& kernels, const Conversion& conversion, const void* src,
                void* dst, int64_t count, int64_t entry, bool per_element) {
  const auto dequantize = [&](int64_t at, int64_t size, int dtype, void* to) {
    kernels.dequantize({conversion.src_dtype, Advance(src, at * ElementBytes(conversion.src_dtype)),
                        dtype, to, size, From(*conversion.src, entry + (per_element ? at : 0)),
                        per_element});
  };
  const auto quantize = [&](int64_t at, int64_t size, int dtype, const void* from) {
    kernels.quantize({dtype, from, conversion.dst_dtype, Advance(dst, at), size,
                      From(*conversion.dst, entry + (per_element ? at : 0)), per_element},
                     conversion.rounding);
  };
  if (!conversion.dst) return dequantize(0, count, conversion.dst_dtype, dst);
  if (!conversion.src) return quantize(0, count, conversion.src_dtype, src);
  alignas(64) float tile[kTileFloats];
  ForEachPiece({0, count}, kTileFloats, [&](Range piece) {
    dequantize(piece.begin, piece.size(), kFloat32, tile);
    quantize(piece.begin, piece.size(), kFloat32, tile);
  });
}

}  // namespace

void RunConversion(const Conversion& conversion, const void* src, void* dst) {
  const ConvertKernels& kernels = GetKernels<ConvertKernels>();
  const AxisShape& shape = conversion.shape;
  Conversion own = conversion;
  Scratch scratch;
  int64_t run = shape.axis == 1 ? shape.size() : shape.inner;
  const bool per_element = shape.axis > 1 && run < kLeastRun;
  if (per_element) {
    const int64_t period = shape.axis * shape.inner;
    run = period * Min(shape.outer, CeilDiv(4 * kLeastRun, period));
    if (own.src) own.src = Spread(scratch, *own.src, shape, run);
    if (own.dst) own.dst = Spread(scratch, *own.dst, shape, run);
  }
  const int64_t src_bytes = ElementBytes(own.src_dtype);
  const int64_t dst_bytes = ElementBytes(own.dst_dtype);
  const int64_t cycles = KernelCycles(kFloat32, shape.size(), 3);
  ParallelForElements(shape.size(), cycles, [&](int64_t begin, int64_t end) {
    ForEachOuter(begin, end, run, [&](int64_t row, Range part) {
      const int64_t at = row * run + part.begin;
      ConvertRun(kernels, own, Advance(src, at * src_bytes), Advance(dst, at * dst_bytes),
                 part.size(), per_element ? part.begin : row % shape.axis, per_element);
    });
  });
}

Extremes FindExtremes(int dtype, const void* src, int64_t count) {
  const ConvertKernels& kernels = GetKernels<ConvertKernels>();
  const int workers = WorkersFor(KernelCycles(kFloat32, count, 1));
  Scratch scratch;
  auto* parts = scratch.Take<Extremes>(workers);
  RunWorkers(workers, [&](int worker) {
    const Range part = EvenPart(count, workers, worker);
    parts[worker] =
        kernels.extremes(dtype, Advance(src, part.begin * ElementBytes(dtype)), part.size());
  });
  Extremes all = parts[0];
  for (int i = 1; i < workers; ++i) {
    all = {std::min(all.least, parts[i].least), std::max(all.most, parts[i].most),
           all.has_nan || parts[i].has_nan};
  }
  if (all.least > all.most) return {0, 0, all.has_nan};
  // Adding 0 settles the sign of a zero, which would depend on the order.
  return {all.least + 0.0f, all.most + 0.0f, all.has_nan};
}

void RunByteAddition(const int8::ByteAddition& addition, const uint8_t* lhs, const uint8_t* rhs,
                     uint8_t* dst, int64_t count) {
  const auto& kernels = GetKernels<int8::EpilogueKernels>();
  ParallelForElements(count, KernelCycles(kFloat32, count, 3), [&](int64_t begin, int64_t end) {
    kernels.add(addition, lhs + begin, rhs + begin, dst + begin, end - begin);
  });
}

void RunByteAverages(const WindowProblem& problem, const uint8_t* src, int8::ByteTerm term,
                     const int8::ByteForm* form, void* dst) {
  constexpr int64_t kBlockChannels = 64;
  const auto& kernels = GetKernels<int8::EpilogueKernels>();
  Scratch scratch;
  AxisTable tables[kWindowAxes];
  int64_t taps = 1;
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    tables[axis] = ForwardTable(problem.axes[axis], {}, {0, problem.axes[axis].output}, scratch);
    taps *= Max(1, tables[axis].most_taps);
  }
  const int64_t channels = problem.channels;
  // The last block takes what is left too.
  const int64_t block_count = Max(1, channels / kBlockChannels);
  const int64_t width = problem.axes[2].output;
  // Moves the window to an output along an axis, whose inputs are `pitch` apart. Returns its
  // divisor.
  const auto place = [&](int axis, int64_t output, int64_t pitch, int8::ByteWindow& window) {
    const Window& along = tables[axis][output];
    window.first += along.first * pitch;
    window.counts[axis] = along.count;
    window.steps[axis] = along.count > 1 ? tables[axis].step * pitch : 0;
    return along.count > 0 ? along.divisor : 1;
  };
  const auto average = [&](int64_t line, Range cells) {
    const int64_t plane = line / problem.axes[1].output;
    const int64_t image = plane / problem.axes[0].output;
    const int64_t line_pitch = problem.axes[2].input * channels;
    int8::ByteWindow window{src + image * problem.InputPixels() * channels, {}, {}, 0, term};
    const double divisor =
        static_cast<double>(problem.divisor) *
        place(0, plane % problem.axes[0].output, problem.axes[1].input * line_pitch, window) *
        place(1, line % problem.axes[1].output, line_pitch, window);
    const uint8_t* const start = window.first;
    ForEachOuter(cells.begin, cells.end, block_count, [&](int64_t x, Range blocks) {
      const int64_t first = blocks.begin * kBlockChannels;
      window.first = start + first;
      window.channels =
          (blocks.end == block_count ? channels : blocks.end * kBlockChannels) - first;
      window.term.scale =
          static_cast<float>(term.scale / (divisor * place(2, x, channels, window)));
      const int64_t at = (line * width + x) * channels + first;
      kernels.sum_window(window, form, Advance(dst, form != nullptr ? at : at * 4));
    });
  };
  ParallelForOuter(problem.batch * problem.OutputPixels() / width, width * block_count,
                   KernelCycles(kFloat32, problem.OutputSize(), Min(taps, 1024) + 2), average);
}

}  // namespace dnnl_ops
