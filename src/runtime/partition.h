// The one way in which heavy kernels divide their work among threads.
//
// Work is a batch of grids of cells, such as the rows and panels of a product. It is cut evenly one
// way into strips, and the workers share the lines of all strips, one strip after another:
//
//          strip 0     strip 1
//        +-----------+-----------+
//        | worker 0  | worker 2  |   Here the lines are rows. A worker pays once for each row and
//        |           +-----------+   each column that it touches, so compact shares are cheap, and
//        +-----------+           |   one that would save nobody any time is left idle.
//        | worker 1  | worker 3  |
//        +-----------+           |
//        | worker 2  |           |
//        +-----------+-----------+
//
// The division decides only who computes a cell, never the order of a sum.
#pragma once

#include <cstdint>
#include <string>

#include "base/function_ref.h"
#include "runtime/parallel.h"

namespace dnnl_ops {

// total * part / parts, where that product could overflow.
inline int64_t ShareOf(int64_t total, int64_t part, int64_t parts) {
  return static_cast<int64_t>(static_cast<__int128_t>(total) * part / parts);
}

// Costs count cells.
struct Work {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  // Of the whole, on one core.
  int64_t cycles;
  // What a task pays for each of its rows and columns: reading, copying or transforming an operand.
  double row_cost = 0;
  double column_cost = 0;
  // What a cell costs more where tasks share a row, which the next layer must then put together.
  double shared_row_cost = 0;
  // Fewer rows than this take as long.
  int64_t least_rows = 1;
};

struct Partition {
  // Calls body(batch, rows, columns) for each strip that a range of the shares touches.
  using Body = FunctionRef<void(int64_t batch, Range rows, Range columns)>;
  void ForEachStrip(const Work& work, Range shares, Body body) const;
  std::string Describe(const Work& work) const;

  int workers;
  // Whether the lines are rows, and how many strips lie across them in each matrix.
  bool along_rows;
  int64_t strips;
  // Whether shares end only where strips do.
  bool whole_strips;
  // Each worker starts with so many, and may take over others' when it is done.
  int64_t shares_per_worker;
  // Of the longest task.
  double cost;
};

// A pure function. It uses at most `workers`, and more of them never make the longest task longer.
Partition Divide(const Work& work, int workers);

void RunPartition(const Work& work, const Partition& partition, Partition::Body body);

// Calls body(batch, rows, columns) for pieces that cover the work once, on the threads it deserves.
template <typename Body>
void ParallelGrid(const Work& work, const Body& body) {
  if (const int workers = WorkersFor(work.cycles); workers > 1) {
    return RunPartition(work, Divide(work, workers), body);
  }
  for (int64_t batch = 0; batch < work.batches; ++batch) {
    body(batch, Range{0, work.rows}, Range{0, work.columns});
  }
}

}  // namespace dnnl_ops
