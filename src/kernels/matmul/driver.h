// The one set of blocking loops under GEMM, direct and gathered convolutions, AMX, 8-bit layers and
// the RNN. They are the loops round the microkernel of Goto's and BLIS's GEMM: a chunk of the depth
// is KC, a block of rows MC, and a panel is NR wide. Start reading here, then block.h and tile.h.
//
//   for each strip of rows              so that partial sums and tables take bounded memory
//     for each matrix of the batch      or each group of a convolution
//       for each chunk of the depth
//         for each block of rows        source.Load      A, which stays in L2
//           for each block of panels    sink.Aim         where the sums start, and where they go
//                                       format.Multiply  B streams past, in tiles of MR x NR
//                                       sink.Finish      after the last chunk
//
// The loops know no type. A caller chooses three parts, which pass one another a value of their
// own:
//
//   Source of A   in place, staged, computed (im2col), a table of windows, a padded band
//   Format of B   a kept pack, widened, packed on the way or in place; floats, pairs, AMX or bytes
//   Sink of C     stored from registers, staged and rounded, or requantised
//
// Chunks follow from the shape alone and come in order, so no blocking or partition changes a sum.
#pragma once

#include <cstdint>

#include "runtime/parallel.h"

namespace dnnl_ops::brgemm {

// One worker's part of a product. A source may count its rows in larger units, such as lines.
struct Task {
  Range rows;
  // Counted through the batch.
  Range panels;
  Range chunks = {0, 1};
};

struct Blocking {
  int64_t panels_per_matrix;
  int64_t block_panels;
  int64_t strip_rows;
  int64_t block_rows = strip_rows;
  // Takes the blocks of panels from last to first.
  bool descending = false;
};

// Where the loops stand.
struct Step {
  bool first_rows() const { return rows.begin == strip.begin; }
  bool last_rows() const { return rows.end == strip.end; }

  Range strip;
  int64_t batch;
  // The task's, in this matrix.
  Range all_panels;
  int64_t chunk;
  bool first_chunk;
  bool last_chunk;
  Range rows;
  Range panels;
  bool first_panels;
  // What of B is read after this step. The chunk may be one past the last.
  int64_t next_panel;
  int64_t next_chunk;
};

template <typename Source, typename Format, typename Sink>
void Drive(const Task& task, const Blocking& blocking, Source&& source, Format&& format,
           Sink&& sink) {
  Step step{};
  const auto run_block_of_rows = [&](Range rows) {
    step.rows = rows;
    auto block = source.Load(step);
    const auto [begin, end] = step.all_panels;
    for (int64_t done = 0; done < end - begin; done += blocking.block_panels) {
      const int64_t after = Min(end - begin, done + blocking.block_panels);
      const int64_t next = after < end - begin ? after : 0;
      step.panels =
          blocking.descending ? Range{end - after, end - done} : Range{begin + done, begin + after};
      step.first_panels = done == 0;
      step.next_panel = blocking.descending ? end - 1 - next : begin + next;
      step.next_chunk = step.chunk + (next == 0 && step.last_rows() ? 1 : 0);
      sink.Aim(step, &block);
      format.Multiply(step, block);
      if (step.last_chunk) sink.Finish(step, block);
    }
  };
  const auto run_matrix = [&](int64_t batch, Range panels) {
    step.batch = batch;
    step.all_panels = panels;
    for (step.chunk = task.chunks.begin; step.chunk < task.chunks.end; ++step.chunk) {
      step.first_chunk = step.chunk == task.chunks.begin;
      step.last_chunk = step.chunk + 1 == task.chunks.end;
      ForEachPiece(step.strip, blocking.block_rows, run_block_of_rows);
    }
  };
  ForEachPiece(task.rows, blocking.strip_rows, [&](Range strip) {
    step.strip = strip;
    ForEachOuter(task.panels.begin, task.panels.end, blocking.panels_per_matrix, run_matrix);
  });
}

// A source that is one function of the step.
template <typename Function>
struct SourceOf {
  explicit SourceOf(Function load) : Load(load) {}
  Function Load;
};

}  // namespace dnnl_ops::brgemm
