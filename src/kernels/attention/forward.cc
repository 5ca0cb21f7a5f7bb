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
#include "runtime/read_ahead.h"

namespace dnnl_ops::attention {
namespace {

// A panel of scores takes a quarter of L1, unless that would make a block of keys too shallow.
constexpr int64_t kPanelFloats = 2048;
constexpr int64_t kLeastBlockKeys = 64;

Partial TakePartial(Scratch& scratch, int64_t rows, int64_t value_size) {
  return {scratch.Take<float>(rows), scratch.Take<float>(rows),
          TakeBuffer(scratch, rows, value_size)};
}

// What all threads know. Where panels are too few to share out, the workers divide the blocks of
// keys. One that has a group's first block merges as it goes. The others keep each block's result
// until all can be merged.
class Pass {
 public:
  Pass(const Toolkit& toolkit, const Problem& given, Scratch& scratch)
      : tools(toolkit),
        problem(given),
        block_keys(Max(kLeastBlockKeys, kPanelFloats / tools.panel_width())),
        keys_{0, problem.keys} {
    const int64_t panels = problem.groups * CeilDiv(problem.rows(), tools.panel_width());
    const int workers = WorkersFor(problem.Cycles());
    if (panels % workers == 0 || panels >= 4 * workers) return;
    Range seen{problem.keys, 0};
    for (int64_t group = 0; group < problem.groups; ++group) {
      const Range own = problem.BandOf(group).KeysSeenBy({0, problem.rows()});
      seen = {Min(seen.begin, own.begin - own.begin % block_keys), Max(seen.end, own.end)};
    }
    if (seen.size() <= block_keys) return;
    keys_ = seen;
    blocks_ = CeilDiv(seen.size(), block_keys);
    // Each block has cache lines of its own.
    kept_rows_ = RoundUp(problem.rows(), 16);
    kept_ = TakePartial(scratch, problem.groups * blocks_ * kept_rows_, problem.value_size);
    merged_ends_ = scratch.Take<int64_t>(problem.groups);
  }

  bool divides_keys() const { return blocks_ > 1; }
  Range all_keys() const { return keys_; }

  // For a worker's range of the keys of all groups, calls body(group, keys) with what it merges at
  // once. A block goes to the range that has its middle.
  template <typename Body>
  void ForEachTask(int64_t begin, int64_t end, const Body& body) const {
    const auto block_at = [&](int64_t at) {
      const int64_t key = at % keys_.size();
      const int64_t start = key - key % block_keys;
      const bool is_past_middle = 2 * (key - start) > Min(block_keys, keys_.size() - start);
      return at / keys_.size() * blocks_ + key / block_keys + (is_past_middle ? 1 : 0);
    };
    ForEachOuter(block_at(begin), block_at(end), blocks_, [&](int64_t group, Range own) {
      if (own.size() == 0) return;
      if (own.begin == 0) merged_ends_[group] = own.end;
      ForEachPiece(own, own.begin == 0 ? own.end : 1, [&](Range blocks) {
        body(group, Range{keys_.begin + blocks.begin * block_keys,
                          Min(keys_.end, keys_.begin + blocks.end * block_keys)});
      });
    });
  }

  // The blocks of a task in which any of the rows sees a key.
  Range Seen(Range keys, const Band& band, Range rows) const {
    const Range seen = Within(band.KeysSeenBy(rows), keys);
    return seen.size() == 0 ? seen : Range{seen.begin - seen.begin % block_keys, seen.end};
  }

  // `result` has a row of weighted values for each query, and is used up.
  void Take(int64_t group, Range keys, Range rows, const Partial& result) const {
    if (keys.size() == keys_.size()) return Write(group, rows, result);
    const Partial kept = Kept(group, (keys.begin - keys_.begin) / block_keys, rows.begin);
    std::copy_n(result.largest, rows.size(), kept.largest);
    std::copy_n(result.sums, rows.size(), kept.sums);
    std::copy_n(result.weighted.data, rows.size() * kept.weighted.stride, kept.weighted.data);
  }

  void MergeBlocks() const {
    int64_t left = 0;
    for (int64_t group = 0; group < problem.groups; ++group) left += blocks_ - merged_ends_[group];
    const int64_t cycles = left * problem.rows() * (problem.value_size / 4 + 30);
    ParallelForOuter(problem.groups, problem.rows(), cycles, [&](int64_t group, Range rows) {
      if (!problem.Takes(group) || merged_ends_[group] == blocks_) return;
      const Partial total = Kept(group, 0, rows.begin);
      for (int64_t block = merged_ends_[group]; block < blocks_; ++block)
        tools.decode().merge(total, Kept(group, block, rows.begin), rows.size(),
                             problem.value_size);
      Write(group, rows, total);
    });
  }

  const Toolkit& tools;
  const Problem& problem;
  const int64_t block_keys;

 private:
  Partial Kept(int64_t group, int64_t block, int64_t row) const {
    const int64_t at = (group * blocks_ + block) * kept_rows_ + row;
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

  Range keys_;
  int64_t blocks_ = 1;
  int64_t kept_rows_ = 0;
  Partial kept_{};
  // For each group, the end of the blocks whose result is kept as that of the first.
  int64_t* merged_ends_ = nullptr;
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

  void Run(int64_t group, Range task_keys, Range rows) {
    if (!problem_.Takes(group)) return;
    Start(group, rows);
    const Rows key = problem_.RowsOf(problem_.key, group);
    const Rows value = problem_.RowsOf(problem_.value, group);
    const Range all_keys = pass_.Seen(task_keys, scorer_.band(), rows);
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
      pass_.Take(group, task_keys, panel, {largest_ + at, sums_ + at, upright_values_});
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
    tools_.Multiply(keys, queries_.At(at), scores_, count, width, problem_.key_size, false, ahead_);
    scorer_.FinishPanel(scores_);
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

// For queries that fill no more than half a vector.
class FewRowsWorker {
 public:
  FewRowsWorker(const Pass& pass, Scratch& scratch, int64_t /*most_rows*/)
      : pass_(pass),
        tools_(pass.tools),
        problem_(pass.problem),
        scorer_(tools_, problem_, scratch, pass.block_keys),
        queries_(TakeZeros(scratch, tools_.lanes() / 2, problem_.key_size)),
        scores_(TakeZeros(scratch, tools_.lanes() / 2, pass.block_keys)),
        staged_keys_(TakeBuffer(scratch, Toolkit::kStagedKeys, problem_.key_size)),
        total_(TakePartial(scratch, tools_.lanes() / 2, problem_.value_size)),
        block_(TakePartial(scratch, tools_.lanes() / 2, problem_.value_size)) {}

  void Run(int64_t group, Range task_keys, Range rows) {
    if (!problem_.Takes(group)) return;
    scorer_.SelectGroup(group);
    tools_.panel().read(problem_.RowsOf(problem_.query, group), rows, {0, problem_.key_size},
                        static_cast<float>(problem_.scale), queries_);
    const Rows key = problem_.RowsOf(problem_.key, group);
    const Rows value = problem_.RowsOf(problem_.value, group);
    const DecodeKernels& kernels = tools_.decode();
    const auto attend = [&](Range seen, const Partial& own) {
      kernels.soften(scores_, rows.size(), seen.size(), own);
      kernels.weigh(scores_, rows.size(), value, seen, problem_.value_size, own.weighted, false);
    };
    bool started = false;
    ForEachPiece(pass_.Seen(task_keys, scorer_.band(), rows), pass_.block_keys, [&](Range block) {
      const Range seen = scorer_.Select(rows, block);
      if (seen.size() == 0) return;
      tools_.ScoreFewRows(queries_, rows.size(), key, seen, problem_.key_size, scores_,
                          staged_keys_);
      scorer_.FinishFewRows(scores_);
      if (!std::exchange(started, true)) return attend(seen, total_);
      attend(seen, block_);
      kernels.merge(total_, block_, rows.size(), problem_.value_size);
    });
    if (!started) attend({0, 0}, total_);
    pass_.Take(group, task_keys, rows, total_);
  }

 private:
  const Pass& pass_;
  const Toolkit& tools_;
  const Problem& problem_;
  Scorer scorer_;
  Buffer queries_;
  Buffer scores_;
  Buffer staged_keys_;
  Partial total_;
  Partial block_;
};

void NoteReads(const Problem& problem, int64_t group, Range keys) {
  const Range seen = Within(problem.BandOf(group).KeysSeenBy({0, problem.rows()}), keys);
  for (const auto& [operand, size] :
       {std::pair(&problem.key, problem.key_size), {&problem.value, problem.value_size}}) {
    const Rows array = problem.RowsOf(*operand, group);
    const auto bytes = size * static_cast<int64_t>(TypeSize(array.dtype));
    if (array.position_stride == size)
      NoteStreamedRead(static_cast<const char*>(array.data) + seen.begin * bytes,
                       seen.size() * bytes);
  }
}

template <typename Worker>
void Run(const Pass& pass) {
  const Problem& problem = pass.problem;
  const int64_t width = pass.tools.panel_width();
  const int64_t panels = CeilDiv(problem.rows(), width);
  // A block's queries and outputs stay in L2, beside a block of keys and values.
  const int64_t panel_bytes = width * (problem.key_size + problem.value_size + 1) * 4;
  const int64_t most_panels = Min(panels, Max(4, pass.tools.tuning().l2_bytes / 3 / panel_bytes));
  const auto run = [&](Worker& worker, int64_t group, Range keys, Range own) {
    if (panels == 1) NoteReads(problem, group, keys);
    ForEachPiece({own.begin * width, Min(problem.rows(), own.end * width)},
                 EvenChunk(own.size(), most_panels) * width,
                 [&](Range rows) { worker.Run(group, keys, rows); });
  };
  if (pass.divides_keys()) {
    BalancedFor(problem.groups * pass.all_keys().size(), problem.Cycles(), 2 * pass.block_keys,
                [&](int64_t begin, int64_t end) {
                  Scratch scratch;
                  Worker worker(pass, scratch, most_panels * width);
                  pass.ForEachTask(begin, end, [&](int64_t group, Range keys) {
                    run(worker, group, keys, {0, panels});
                  });
                });
    return pass.MergeBlocks();
  }
  // Each task reads all the keys and values of its group.
  Work work{problem.groups, panels, 1, problem.Cycles()};
  work.column_cost = 0.3;
  ParallelGrid(work, [&](int64_t group, Range own, Range /*columns*/) {
    Scratch scratch;
    Worker worker(pass, scratch, most_panels * width);
    run(worker, group, pass.all_keys(), own);
  });
}

}  // namespace

void Forward(const Toolkit& tools, const Problem& problem) {
  if (problem.groups == 0 || problem.rows() == 0) return;
  Scratch scratch;
  const Pass pass(tools, problem, scratch);
  problem.rows() <= tools.lanes() / 2 ? Run<FewRowsWorker>(pass) : Run<PanelWorker>(pass);
}

}  // namespace dnnl_ops::attention
