// Loops, outermost first: groups, blocks of queries, blocks of keys, panels of queries.
//
// Both products are transposed, so that queries are in the lanes: scores^T = key * query^T, and
// output^T = value^T * powers^T. Keys and values are then the operand that the microkernel
// broadcasts, which needs no packing, and a panel of scores never leaves L1.
//
// Panels, blocks of keys and parts follow from the shape alone. Threads only share out the panels.
#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/attention/attention.h"
#include "kernels/attention/scorer.h"
#include "runtime/partition.h"

namespace dnnl_ops::attention {
namespace {

// A panel of scores takes a quarter of L1, unless that would make a block of keys too shallow.
constexpr int64_t kPanelFloats = 2048;
constexpr int64_t kLeastBlockKeys = 64;
constexpr int64_t kDecodedKeys = 512;

// Takes finished rows. With too few panels for the threads the keys are cut into parts, and it
// keeps each part's result until all can be merged.
class Results {
 public:
  Results(const Toolkit& tools, const Problem& problem, Scratch& scratch, int64_t parts)
      : tools_(tools), problem_(problem), parts_(parts) {
    if (parts == 1) return;
    const int64_t rows = problem.groups * parts * problem.rows();
    partial_ = {scratch.Take<float>(rows), scratch.Take<float>(rows),
                TakeBuffer(scratch, rows, problem.value_size)};
  }

  // `running` has a row of weighted values for each query, and is used up.
  void Take(int64_t group, int64_t part, Range rows, const Running& running) const {
    if (parts_ == 1) return Write(group, rows, running);
    const Running kept = Partial(group, part, rows.begin);
    std::copy_n(running.largest, rows.size(), kept.largest);
    std::copy_n(running.sums, rows.size(), kept.sums);
    for (int64_t row = 0; row < rows.size(); ++row) {
      std::copy_n(running.weighted.Row(row), problem_.value_size, kept.weighted.Row(row));
    }
  }

  void Merge() const {
    if (parts_ == 1) return;
    const int64_t rows = problem_.groups * problem_.rows();
    ParallelForEach(rows, rows * parts_ * (problem_.value_size + 20),
                    [&](int64_t at) { MergeRow(at / problem_.rows(), at % problem_.rows()); });
  }

 private:
  Running Partial(int64_t group, int64_t part, int64_t row) const {
    const int64_t at = (group * parts_ + part) * problem_.rows() + row;
    return {partial_.largest + at, partial_.sums + at, partial_.weighted.From(at)};
  }

  void MergeRow(int64_t group, int64_t row) const {
    if (!problem_.Takes(group)) return;
    const Running total = Partial(group, 0, row);
    for (int64_t part = 1; part < parts_; ++part) {
      const Running next = Partial(group, part, row);
      const float largest = std::max(*total.largest, *next.largest);
      const float shrink = std::exp(*total.largest - largest);
      const float weight = std::exp(*next.largest - largest);
      *total.largest = largest;
      *total.sums = *total.sums * shrink + *next.sums * weight;
      for (int64_t i = 0; i < problem_.value_size; ++i) {
        total.weighted.data[i] = total.weighted.data[i] * shrink + next.weighted.data[i] * weight;
      }
    }
    Write(group, {row, row + 1}, total);
  }

  void Write(int64_t group, Range rows, const Running& running) const {
    tools_.panel().finish(running, rows.size());
    const Rows log_sums = problem_.RowsOf(problem_.log_sum_exp, group);
    for (int64_t row = 0; row < rows.size() && log_sums.data != nullptr; ++row) {
      static_cast<float*>(log_sums.data)[log_sums.Offset(rows.begin + row)] = running.largest[row];
    }
    if (!problem_.output) return;
    tools_.panel().write(running.weighted, running.sums, problem_.RowsOf(problem_.output, group),
                         rows, problem_.value_size);
  }

  const Toolkit& tools_;
  const Problem& problem_;
  int64_t parts_;
  Running partial_{};
};

// What all threads know.
struct Pass {
  const Toolkit& tools;
  const Problem& problem;
  const Results& results;
  int64_t parts;
  int64_t block_keys;

  // A part's keys that any of the rows sees. They start where a block of the whole part would, so
  // that a row's sums do not depend on which other rows its thread has.
  Range Keys(int64_t part, const Band& band, Range rows) const {
    const Range all = EvenPart(problem.keys, parts, part);
    const Range seen = Within(band.KeysSeenBy(rows), all);
    if (seen.size() == 0) return seen;
    return {seen.begin - (seen.begin - all.begin) % block_keys, seen.end};
  }
};

class PanelWorker {
 public:
  PanelWorker(const Pass& pass, Scratch& scratch, int64_t most_rows)
      : pass_(pass),
        tools_(pass.tools),
        problem_(pass.problem),
        width_(tools_.panel_width()),
        scorer_(tools_, problem_, scratch, pass.block_keys),
        ahead_(problem_),
        queries_(scratch, tools_, most_rows, problem_.key_size),
        weighted_(scratch, tools_, most_rows, problem_.value_size),
        largest_(scratch.Take<float>(most_rows)),
        sums_(scratch.Take<float>(most_rows)),
        started_(scratch.Take<bool>(most_rows / width_)),
        scores_(TakeBuffer(scratch, pass.block_keys, width_)),
        upright_(TakeBuffer(scratch, width_, Max(problem_.key_size, problem_.value_size))),
        staged_keys_(
            TakeStage(scratch, problem_.key, pass.block_keys, problem_.key_size, Walk::kRows)),
        staged_values_(TakeStage(scratch, problem_.value, pass.block_keys, problem_.value_size,
                                 Walk::kColumns)) {}

  void Run(int64_t group, int64_t part, Range rows) {
    if (!problem_.Takes(group)) return;
    Start(group, rows);
    const Rows key = problem_.RowsOf(problem_.key, group);
    const Rows value = problem_.RowsOf(problem_.value, group);
    const Range all_keys = pass_.Keys(part, scorer_.band(), rows);
    ForEachPiece(all_keys, pass_.block_keys, [&](Range block) {
      ahead_.Plan(group, rows, block, all_keys.end);
      const MatrixView keys = tools_.Stage(key, block, problem_.key_size, staged_keys_);
      const MatrixView values = tools_.Stage(value, block, problem_.value_size, staged_values_);
      ForEachPiece(rows, width_, [&](Range panel) {
        const Range seen = scorer_.Select(panel, block);
        if (seen.size() == 0) return;
        const int64_t skipped = seen.begin - block.begin;
        Attend(panel.begin - rows.begin, panel.size(), keys.From(skipped, 0),
               values.From(skipped, 0), seen.size());
      });
    });
    ForEachPiece(rows, width_, [&](Range panel) {
      const int64_t at = panel.begin - rows.begin;
      const Buffer weighted = weighted_.At(at);
      if (!started_[at / width_]) std::fill_n(weighted.data, problem_.value_size * width_, 0.0f);
      tools_.Transpose(weighted, problem_.value_size, panel.size(), upright_);
      pass_.results.Take(group, part, panel, {largest_ + at, sums_ + at, upright_});
    });
  }

 private:
  void Start(int64_t group, Range rows) {
    scorer_.SelectGroup(group);
    const Rows query = problem_.RowsOf(problem_.query, group);
    ForEachPiece(rows, width_, [&](Range panel) {
      const int64_t at = panel.begin - rows.begin;
      tools_.panel().read(query, panel, {0, problem_.key_size}, static_cast<float>(problem_.scale),
                          upright_);
      tools_.Transpose(upright_, panel.size(), problem_.key_size, queries_.At(at));
      std::fill_n(largest_ + at, width_, kLowestScore);
      std::fill_n(sums_ + at, width_, 0.0f);
      started_[at / width_] = false;
    });
  }

  // Takes `count` keys into the panel that starts at row `at` of the block.
  void Attend(int64_t at, int64_t width, const MatrixView& keys, const MatrixView& values,
              int64_t count) {
    const bool started = std::exchange(started_[at / width_], true);
    const Running running{largest_ + at, sums_ + at, weighted_.At(at)};
    scorer_.ScorePanel(keys, queries_.At(at), scores_, ahead_);
    tools_.panel().soften(scores_, count, width, running, started ? problem_.value_size : 0);
    tools_.Multiply(values.Transposed(), scores_, running.weighted, problem_.value_size, width,
                    count, started, ahead_);
  }

  const Pass& pass_;
  const Toolkit& tools_;
  const Problem& problem_;
  int64_t width_;
  Scorer scorer_;
  Lookahead ahead_;
  PanelStack queries_;
  PanelStack weighted_;
  float* largest_;
  float* sums_;
  // Whether a panel's weighted values hold anything yet.
  bool* started_;
  Buffer scores_;
  // A panel of queries or outputs, a row each.
  Buffer upright_;
  Buffer staged_keys_;
  Buffer staged_values_;
};

void RunPanels(const Pass& pass) {
  const Problem& problem = pass.problem;
  const int64_t width = pass.tools.panel_width();
  const int64_t panels = CeilDiv(problem.rows(), width);
  // A block's queries and outputs stay in L2, beside a block of keys and values.
  const int64_t panel_bytes = width * (problem.key_size + problem.value_size + 1) * 4;
  const int64_t most_panels = Min(panels, Max(4, pass.tools.tuning().l2_bytes / 3 / panel_bytes));
  // Each task reads all the keys and values of its part.
  Work work{problem.groups * pass.parts, panels, 1, problem.Cycles()};
  work.column_cost = 0.3;
  ParallelGrid(work, [&](int64_t task, Range own, Range /*columns*/) {
    Scratch scratch;
    PanelWorker worker(pass, scratch, most_panels * width);
    ForEachPiece({own.begin * width, Min(problem.rows(), own.end * width)},
                 EvenChunk(own.size(), most_panels) * width,
                 [&](Range rows) { worker.Run(task / pass.parts, task % pass.parts, rows); });
  });
}

void Decode(const Pass& pass, int64_t group, int64_t part) {
  const Toolkit& tools = pass.tools;
  const Problem& problem = pass.problem;
  if (!problem.Takes(group)) return;
  const Range rows{0, problem.rows()};
  const int64_t room = tools.lanes() / 2;
  Scratch scratch;
  const auto zeros = [&](int64_t columns) {
    const Buffer buffer = TakeBuffer(scratch, room, columns);
    std::fill_n(buffer.data, room * buffer.stride, 0.0f);
    return buffer;
  };
  const Buffer queries = zeros(problem.key_size);
  const Buffer scores = zeros(pass.block_keys);
  const Running running{scratch.Take<float>(room), zeros(1).data, zeros(problem.value_size)};
  std::fill_n(running.largest, room, kLowestScore);
  Scorer scorer(tools, problem, scratch, pass.block_keys);
  scorer.SelectGroup(group);

  tools.panel().read(problem.RowsOf(problem.query, group), rows, {0, problem.key_size},
                     static_cast<float>(problem.scale), queries);
  const Rows key = problem.RowsOf(problem.key, group);
  const Rows value = problem.RowsOf(problem.value, group);
  ForEachPiece(pass.Keys(part, scorer.band(), rows), pass.block_keys, [&](Range block) {
    const Range seen = scorer.Select(rows, block);
    if (seen.size() == 0) return;
    scorer.ScoreFewRows(key, queries, scores);
    tools.decode().soften(scores, rows.size(), seen.size(), running, problem.value_size);
    tools.decode().weigh(scores, rows.size(), value, seen, problem.value_size, running.weighted);
  });
  pass.results.Take(group, part, rows, running);
}

}  // namespace

void Forward(const Toolkit& tools, const Problem& problem) {
  if (problem.groups == 0 || problem.rows() == 0) return;
  constexpr int64_t kEnoughTasks = 16;
  constexpr int64_t kLeastKeysPerPart = 512;
  const int64_t tasks = problem.groups * CeilDiv(problem.rows(), tools.panel_width());
  const int64_t parts = Max(1, Min(kEnoughTasks / tasks, problem.keys / kLeastKeysPerPart));
  const bool decodes = problem.rows() <= tools.lanes() / 2;
  const int64_t most_keys =
      decodes ? kDecodedKeys : Max(kLeastBlockKeys, kPanelFloats / tools.panel_width());

  Scratch scratch;
  const Results results(tools, problem, scratch, parts);
  const Pass pass{tools, problem, results, parts,
                  EvenChunk(Max(1, CeilDiv(problem.keys, parts)), most_keys)};
  if (decodes) {
    BalancedForEach(problem.groups * parts, problem.Cycles(), 1,
                    [&](int64_t task) { Decode(pass, task / parts, task % parts); });
  } else {
    RunPanels(pass);
  }
  results.Merge();
}

}  // namespace dnnl_ops::attention
