#include "runtime/partition.h"

#include <algorithm>

#include "base/error.h"
#include "dnnl_ops/settings.h"
#include "runtime/log.h"

namespace dnnl_ops {
namespace {

double Real(int64_t count) { return static_cast<double>(count); }

// The costs of one way to cut the work into strips.
struct Cut {
  Cut(const Work& work, bool rows_are_lines, int64_t strips_across)
      : along_rows(rows_are_lines),
        across(strips_across),
        strips(work.batches * across),
        lines(along_rows ? work.rows : work.columns),
        breadth(CeilDiv(along_rows ? work.columns : work.rows, across)) {}

  // Of a task that has `count` lines, from so many strips.
  double Cost(const Work& work, int64_t count, int64_t touched) const {
    const bool shares_rows = along_rows ? across > 1 : count % lines != 0;
    const int64_t cells = along_rows ? Max(count, touched * work.least_rows) * breadth
                                     : count * Max(breadth, work.least_rows);
    return Real(cells) * (1 + (shares_rows ? work.shared_row_cost : 0)) +
           Real(count) * (along_rows ? work.row_cost : work.column_cost) +
           Real(touched) * CostOfAStrip(work);
  }
  double CostOfAStrip(const Work& work) const {
    return Real(breadth) * (along_rows ? work.column_cost : work.row_cost);
  }

  bool along_rows;
  int64_t across;
  int64_t strips;
  int64_t lines;
  int64_t breadth;
};

// A share that another worker takes over must be worth the call, and paying for its strip again.
void ChooseShares(const Work& work, Partition* partition) {
  constexpr int64_t kLeastCycles = 20000;
  constexpr double kLeastCellsPerFixedCost = 12;
  constexpr int64_t kMostShares = 64;
  const Cut cut(work, partition->along_rows, partition->strips);
  const int64_t most = Clamp(work.cycles / partition->workers / kLeastCycles, 1, kMostShares);
  const auto least_lines = Max(
      static_cast<int64_t>(kLeastCellsPerFixedCost * cut.CostOfAStrip(work) / Real(cut.breadth)),
      cut.along_rows ? work.least_rows * work.least_rows : 1);
  const int64_t strips = cut.strips / partition->workers;
  int64_t shares = Clamp(cut.strips * cut.lines / partition->workers / least_lines, 1, most);
  if (partition->whole_strips) {
    // Where every worker has as many strips, each of those can be cut alike.
    partition->whole_strips = shares < 2 * strips || cut.strips % partition->workers != 0;
    shares = partition->whole_strips ? Min(shares, strips) : shares / strips * strips;
  }
  partition->shares_per_worker = shares;
}

}  // namespace

Partition Divide(const Work& work, int workers) {
  const double whole_cost = Cut(work, true, 1).Cost(work, work.batches * work.rows, work.batches);
  const Partition alone{1, true, 1, true, 1, whole_cost};
  Partition best = alone;
  const auto consider = [&](const Cut& cut, int64_t used, int64_t count, int64_t touched,
                            bool whole) {
    const double cost = cut.Cost(work, count, touched);
    if (cost < best.cost || (cost == best.cost && used < best.workers)) {
      best = {static_cast<int>(used), cut.along_rows, cut.across, whole, 1, cost};
    }
  };
  // One side of any grid is no longer than the root of its size.
  for (int64_t across = 1; across * across <= workers; ++across) {
    for (const bool along_rows : {true, false}) {
      if (across > (along_rows ? work.columns : work.rows)) continue;
      const Cut cut(work, along_rows, across);
      if (cut.strips > workers) {
        const int64_t each = CeilDiv(cut.strips, workers);
        consider(cut, CeilDiv(cut.strips, each), each * cut.lines, each, true);
      } else {
        const int64_t count = CeilDiv(cut.lines, workers / cut.strips);
        consider(cut, cut.strips * CeilDiv(cut.lines, count), count, 1, false);
      }
      // Shares that run on from one strip into the next can occupy any number of workers.
      const int64_t count = CeilDiv(cut.strips * cut.lines, workers);
      consider(cut, CeilDiv(cut.strips * cut.lines, count), count,
               CeilDiv(count - 1, cut.lines) + 1, false);
    }
  }
  // What is saved must pay for waking the others.
  constexpr double kLeastCyclesSaved = 3000;
  if ((whole_cost - best.cost) * Real(work.cycles) <= kLeastCyclesSaved * whole_cost) return alone;
  ChooseShares(work, &best);
  return best;
}

void Partition::ForEachStrip(const Work& work, Range shares, Body body) const {
  const Cut cut(work, along_rows, strips);
  const int64_t step = whole_strips ? cut.lines : 1;
  const int64_t steps = cut.strips * cut.lines / step;
  const int64_t all_shares = workers * shares_per_worker;
  const auto line_of = [&](int64_t share) { return ShareOf(steps, share, all_shares) * step; };
  ForEachOuter(
      line_of(shares.begin), line_of(shares.end), cut.lines, [&](int64_t strip, Range own) {
        if (own.size() == 0) return;
        const Range other = EvenPart(along_rows ? work.columns : work.rows, strips, strip % strips);
        body(strip / strips, along_rows ? own : other, along_rows ? other : own);
      });
}

std::string Partition::Describe(const Work& work) const {
  return StrCat(work.batches, " x ", work.rows, " x ", work.columns, " cells on ", workers,
                " workers, along the ", along_rows ? "rows" : "columns", " of ", strips,
                strips == 1 ? " strip" : " strips");
}

void RunPartition(const Work& work, const Partition& partition, Partition::Body body) {
  if (GetVerbose() >= 2) Log("partition: " + partition.Describe(work));
  const auto run = [&](int64_t begin, int64_t end) {
    partition.ForEachStrip(work, {begin, end}, body);
  };
  if (partition.workers == 1) return run(0, 1);
  BalanceErased(
      partition.workers * partition.shares_per_worker, partition.workers, 1,
      [](const void* erased, int64_t begin, int64_t end) {
        (*static_cast<decltype(&run)>(erased))(begin, end);
      },
      &run);
}

}  // namespace dnnl_ops
