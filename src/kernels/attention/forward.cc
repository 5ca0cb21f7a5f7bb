// Loops, outermost first: groups, blocks of queries, blocks of keys, panels of queries.
//
// Both products are transposed, so that queries are in the lanes: scores^T = key * query^T, and
// output^T = value^T * powers^T. Keys and values are then the operand that the microkernel
// broadcasts, which needs no packing, and a panel of scores never leaves L1.
//
// Blocks of keys stand at fixed positions. Each has a softmax of its own, and these are merged in
// order. Hidden keys add exact zeros. So a query's bits depend neither on the other queries, nor on
// the keys that it does not see, nor on how threads share the work.
#include <algorithm>
#include <utility>

#include "kernels/attention/attention.h"
#include "kernels/attention/scorer.h"
#include "runtime/partition.h"

namespace dnnl_ops::attention {
namespace {

// A panel of scores takes a quarter of L1, unless that would make a block of keys too shallow.
constexpr int64_t kPanelFloats = 2048;
constexpr int64_t kLeastBlockKeys = 64;

Partial TakePartial(Scratch& scratch, int64_t rows, int64_t value_size) {
  return {scratch.Take<float>(rows), scratch.Take<float>(rows),
          TakeBuffer(scratch, rows, value_size)};
}

// What all threads know. A task takes one part of a group's keys: all of them, or where panels are
// too few for the threads one block. The parts' results are then kept until all can be merged.
class Pass {
 public:
  Pass(const Toolkit& toolkit, const Problem& given, Scratch& scratch)
      : tools(toolkit),
        problem(given),
        block_keys(Max(kLeastBlockKeys, kPanelFloats / tools.panel_width())) {
    const int64_t panels = problem.groups * CeilDiv(problem.rows(), tools.panel_width());
    const int workers = WorkersFor(problem.Cycles());
    if (panels % workers == 0 || panels >= 4 * workers) return;
    Range seen{problem.keys, 0};
    for (int64_t group = 0; group < problem.groups; ++group) {
      const Range own = problem.BandOf(group).KeysSeenBy({0, problem.rows()});
      seen = {Min(seen.begin, own.begin), Max(seen.end, own.end)};
    }
    first_block_ = seen.begin / block_keys;
    parts = Max(1, CeilDiv(seen.end, block_keys) - first_block_);
    if (parts == 1) return;
    // Each task has cache lines of its own.
    kept_rows_ = RoundUp(problem.rows(), 16);
    kept_ = TakePartial(scratch, problem.groups * parts * kept_rows_, problem.value_size);
  }

  // The blocks of a part in which any of the rows sees a key.
  Range Keys(int64_t part, const Band& band, Range rows) const {
    const int64_t first = (first_block_ + part) * block_keys;
    const Range seen = Within(band.KeysSeenBy(rows), parts > 1 ? Range{first, first + block_keys}
                                                               : Range{0, problem.keys});
    return seen.size() == 0 ? seen : Range{seen.begin - seen.begin % block_keys, seen.end};
  }

  // `result` has a row of weighted values for each query, and is used up.
  void Take(int64_t group, int64_t part, Range rows, const Partial& result) const {
    if (parts == 1) return Write(group, rows, result);
    const Partial kept = Kept(group, part, rows.begin);
    std::copy_n(result.largest, rows.size(), kept.largest);
    std::copy_n(result.sums, rows.size(), kept.sums);
    std::copy_n(result.weighted.data, rows.size() * kept.weighted.stride, kept.weighted.data);
  }

  void MergeParts() const {
    if (parts == 1) return;
    const int64_t cycles = problem.groups * problem.rows() * parts * (problem.value_size / 4 + 30);
    ParallelForOuter(problem.groups, problem.rows(), cycles, [&](int64_t group, Range rows) {
      if (!problem.Takes(group)) return;
      const Partial total = Kept(group, 0, rows.begin);
      for (int64_t part = 1; part < parts; ++part)
        tools.decode().merge(total, Kept(group, part, rows.begin), rows.size(), problem.value_size);
      Write(group, rows, total);
    });
  }

  const Toolkit& tools;
  const Problem& problem;
  const int64_t block_keys;
  int64_t parts = 1;

 private:
  Partial Kept(int64_t group, int64_t part, int64_t row) const {
    const int64_t at = (group * parts + part) * kept_rows_ + row;
    return {kept_.largest + at, kept_.sums + at, kept_.weighted.From(at)};
  }

  void Write(int64_t group, Range rows, const Partial& total) const {
    tools.panel().finish(total, rows.size());
    const Rows log_sums = problem.RowsOf(problem.log_sum_exp, group);
    for (int64_t row = 0; row < rows.size() && log_sums.data != nullptr; ++row) {
      static_cast<float*>(log_sums.data)[log_sums.Offset(rows.begin + row)] = total.largest[row];
    }
    if (!problem.output) return;
    tools.panel().write(total.weighted, total.sums, problem.RowsOf(problem.output, group), rows,
                        problem.value_size);
  }

  int64_t first_block_ = 0;
  int64_t kept_rows_ = 0;
  Partial kept_{};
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
        block_{scratch.Take<float>(width_), scratch.Take<float>(width_),
               PanelStack(scratch, tools_, width_, problem_.value_size).At(0)},
        upright_queries_(TakeBuffer(scratch, width_, problem_.key_size)),
        upright_values_(TakeBuffer(scratch, width_, problem_.value_size)),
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
      tools_.Transpose(weighted, problem_.value_size, panel.size(), upright_values_);
      pass_.Take(group, part, panel, {largest_ + at, sums_ + at, upright_values_});
    });
  }

 private:
  void Start(int64_t group, Range rows) {
    scorer_.SelectGroup(group);
    const Rows query = problem_.RowsOf(problem_.query, group);
    ForEachPiece(rows, width_, [&](Range panel) {
      const int64_t at = panel.begin - rows.begin;
      tools_.panel().read(query, panel, {0, problem_.key_size}, static_cast<float>(problem_.scale),
                          upright_queries_);
      tools_.Transpose(upright_queries_, panel.size(), problem_.key_size, queries_.At(at));
      std::fill_n(largest_ + at, width_, kLowestScore);
      std::fill_n(sums_ + at, width_, 0.0f);
      started_[at / width_] = false;
    });
  }

  // Takes `count` keys into the panel that starts at row `at` of the block.
  void Attend(int64_t at, int64_t width, const MatrixView& keys, const MatrixView& values,
              int64_t count) {
    const bool started = std::exchange(started_[at / width_], true);
    const Partial total{largest_ + at, sums_ + at, weighted_.At(at)};
    const Partial& own = started ? block_ : total;
    scorer_.ScorePanel(keys, queries_.At(at), scores_, ahead_);
    tools_.panel().soften(scores_, count, width, own);
    tools_.Multiply(values.Transposed(), scores_, own.weighted, problem_.value_size, width, count,
                    false, ahead_);
    if (started) tools_.panel().merge(total, own, width, problem_.value_size);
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
  Partial block_;
  // A panel's queries and outputs, a row each.
  Buffer upright_queries_;
  Buffer upright_values_;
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

// For the tasks [begin, end), whose rows are few.
void Decode(const Pass& pass, int64_t begin, int64_t end) {
  const Toolkit& tools = pass.tools;
  const Problem& problem = pass.problem;
  const Range rows{0, problem.rows()};
  const int64_t room = tools.lanes() / 2;
  Scratch scratch;
  const auto zeros = [&](int64_t count, int64_t columns) {
    const Buffer buffer = TakeBuffer(scratch, count, columns);
    std::fill_n(buffer.data, count * buffer.stride, 0.0f);
    return buffer;
  };
  const Buffer queries = zeros(room, problem.key_size);
  const Buffer scores = zeros(room, pass.block_keys);
  const Buffer staged_keys = zeros(Scorer::kStagedKeys, problem.key_size);
  const Partial total = TakePartial(scratch, room, problem.value_size);
  const Partial next = TakePartial(scratch, room, problem.value_size);
  Scorer scorer(tools, problem, scratch, pass.block_keys);

  ForEachOuter(begin, end, pass.parts, [&](int64_t group, Range parts) {
    if (!problem.Takes(group)) return;
    scorer.SelectGroup(group);
    tools.panel().read(problem.RowsOf(problem.query, group), rows, {0, problem.key_size},
                       static_cast<float>(problem.scale), queries);
    const Rows key = problem.RowsOf(problem.key, group);
    const Rows value = problem.RowsOf(problem.value, group);
    const auto attend = [&](Range seen, const Partial& own) {
      tools.decode().soften(scores, rows.size(), seen.size(), own);
      tools.decode().weigh(scores, rows.size(), value, seen, problem.value_size, own.weighted);
    };
    for (int64_t part = parts.begin; part < parts.end; ++part) {
      bool started = false;
      ForEachPiece(pass.Keys(part, scorer.band(), rows), pass.block_keys, [&](Range block) {
        const Range seen = scorer.Select(rows, block);
        if (seen.size() == 0) return;
        scorer.ScoreFewRows(key, queries, scores, staged_keys);
        if (!std::exchange(started, true)) return attend(seen, total);
        attend(seen, next);
        tools.decode().merge(total, next, rows.size(), problem.value_size);
      });
      if (!started) attend({0, 0}, total);
      pass.Take(group, part, rows, total);
    }
  });
}

}  // namespace

void Forward(const Toolkit& tools, const Problem& problem) {
  if (problem.groups == 0 || problem.rows() == 0) return;
  Scratch scratch;
  const Pass pass(tools, problem, scratch);
  if (problem.rows() <= tools.lanes() / 2) {
    BalancedFor(problem.groups * pass.parts, problem.Cycles(), 1,
                [&](int64_t begin, int64_t end) { Decode(pass, begin, end); });
  } else {
    RunPanels(pass);
  }
  pass.MergeParts();
}

}  // namespace dnnl_ops::attention
