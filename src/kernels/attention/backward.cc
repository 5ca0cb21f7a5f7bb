// Loops, outermost first: groups, blocks of queries, blocks of keys, panels of queries.
//
// Each block of probabilities P is computed again from the log-sum-exp, transposed as in the
// forward pass. With dS = P * (out_grad value^T - rowsum(out_grad * output)):
//
//   query_grad += dS key,   key_grad += dS^T query,   value_grad += P^T out_grad
//
// One thread takes a group's queries in order, which fixes the order of the last two sums. With few
// groups the queries are dealt into parts, by the shape alone, each with sums of its own. If the
// queries are a single block the keys are dealt instead, and each block of them is finished at
// once.
//
// In fast math, bfloat16 may be multiplied in pairs for the scores and for out_grad value^T. The
// other products stay float32, since P and dS would lose digits.
//
// Queries that fill no more than half a vector are not transposed, and have keys in the lanes.
#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/attention/attention.h"
#include "kernels/attention/scorer.h"
#include "kernels/attention/sums.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace dnnl_ops::attention {
namespace {

// With heads of size 128, all that a block needs just fits 512 KiB of L2.
constexpr int64_t kMostBlockRows = 128;
constexpr int64_t kMostBlockKeys = 64;

// Of the keys and of the values.
using KeySums = std::array<Sums, 2>;

// A worker's part of a group: every `row_parts`-th block of queries, which is even work under a
// causal mask too, with some of the keys.
struct Task {
  int64_t group;
  int64_t row_part;
  int64_t row_parts;
  Range keys;
  // Where the gradient of the queries goes.
  Rows query_grad;
};

void Zero(Buffer buffer, Range rows, Range columns) {
  if (columns.size() == 0) return;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    std::fill_n(buffer.Row(row) + columns.begin, columns.size(), 0.0f);
  }
}

bool MultipliesPairs(const Toolkit& tools, const Problem& problem) {
  const int64_t sizes = problem.key_size | problem.value_size | problem.key.rows.position_stride |
                        problem.value.rows.position_stride;
  return tools.has_pairs() && sizes % 2 == 0 && problem.key_size > 0 && problem.value_size > 0;
}

class Worker {
 public:
  Worker(const Toolkit& tools, const Problem& problem, Scratch& scratch, int64_t block_rows,
         const KeySums& sums)
      : tools_(tools),
        problem_(problem),
        sums_(sums),
        few_rows_(problem.rows() <= tools.lanes() / 2),
        pairs_(MultipliesPairs(tools, problem)),
        one_block_(problem.rows() <= block_rows),
        outgrows_caches_(tools.tuning().OutgrowsCaches(
            2 * problem.groups * problem.keys * (problem.key_size + problem.value_size) * 4)),
        width_(tools.panel_width()),
        block_rows_(block_rows),
        block_keys_(few_rows_ ? kMostBlockKeys : EvenChunk(Max(1, problem.keys), kMostBlockKeys)),
        scorer_(tools, problem, scratch, block_keys_),
        ahead_(problem),
        queries_(TakeRows(scratch, problem.key_size)),
        out_grads_(TakeRows(scratch, problem.value_size)),
        packed_queries_(scratch, tools, block_rows, problem.key_size),
        packed_out_grads_(scratch, tools, block_rows, problem.value_size),
        query_grads_(TakeRows(scratch, problem.key_size)),
        log_sums_(scratch.Take<float>(block_rows)),
        mean_gradients_(scratch.Take<float>(block_rows)),
        factors_(scratch.Take<float>(block_rows)),
        upright_(TakeBuffer(scratch, width_, Max(problem.key_size, problem.value_size))),
        staged_keys_(
            TakeStage(scratch, problem.key, block_keys_, problem.key_size, Walk::kVectors)),
        staged_values_(
            TakeStage(scratch, problem.value, block_keys_, problem.value_size, Walk::kRows)),
        probabilities_(TakeScores(scratch, block_rows)),
        score_grads_(TakeScores(scratch, block_rows)),
        slopes_(TakeScores(scratch, width_)) {}

  void Run(const Task& task) {
    task_ = task;
    scorer_.SelectGroup(task.group);
    mask_grad_ = problem_.RowsOf(problem_.mask_grad, task.group);
    key_ = problem_.RowsOf(problem_.key, task.group);
    value_ = problem_.RowsOf(problem_.value, task.group);
    keys_written_ = task.keys.begin;
    for (int64_t first = task.row_part * block_rows_; first < problem_.rows();
         first += task.row_parts * block_rows_) {
      rows_ = {first, Min(problem_.rows(), first + block_rows_)};
      ReadQueries();
      const Range seen = Within(scorer_.band().KeysSeenBy(rows_), task.keys);
      ForEachPiece(seen, block_keys_, [&](Range block) {
        if (few_rows_) return RunFewRows(block);
        ahead_.Plan(task.group, rows_, block, seen.end);
        RunPanels(block);
      });
      if (problem_.query_grad)
        tools_.panel().write(query_grads_, factors_, task.query_grad, rows_, problem_.key_size);
    }
    ZeroSumsUpTo(task.keys.end);
    if (few_rows_ && outgrows_caches_) tools_.few_gradients().end_streaming();
  }

 private:
  // The kernels for few rows may take one more than there are, which must be zeros.
  Buffer TakeRows(Scratch& scratch, int64_t columns) const {
    return few_rows_ ? TakeZeros(scratch, tools_.lanes() / 2, columns)
                     : TakeBuffer(scratch, block_rows_, columns);
  }
  Buffer TakeScores(Scratch& scratch, int64_t queries) const {
    return few_rows_ ? TakeRows(scratch, block_keys_) : TakeBuffer(scratch, block_keys_, queries);
  }

  void ReadQueries() {
    const int64_t group = task_.group;
    const PanelKernels& kernels = tools_.panel();
    const auto scale = static_cast<float>(problem_.scale);
    const Range value_columns{0, problem_.value_size};
    kernels.read(problem_.RowsOf(problem_.query, group), rows_, {0, problem_.key_size}, scale,
                 queries_);
    kernels.read(problem_.RowsOf(problem_.out_grad, group), rows_, value_columns, 1, out_grads_);
    std::fill_n(log_sums_, block_rows_, 0.0f);
    std::fill_n(mean_gradients_, block_rows_, 0.0f);
    const Rows log_sums = problem_.RowsOf(problem_.log_sum_exp, group);
    for (int64_t at = 0; at < rows_.size(); ++at) {
      log_sums_[at] = static_cast<const float*>(log_sums.data)[log_sums.Offset(rows_.begin + at)];
      factors_[at] = log_sums_[at] == kHiddenScore ? 0 : scale;
    }
    const Rows output = problem_.RowsOf(problem_.output, group);
    ForEachPiece(rows_, width_, [&](Range panel) {
      const int64_t at = panel.begin - rows_.begin;
      kernels.read(output, panel, value_columns, 1, upright_);
      kernels.dot_rows(upright_, out_grads_.From(at), panel.size(), problem_.value_size,
                       mean_gradients_ + at);
      if (few_rows_) return;
      if (pairs_) {
        PackPairs(problem_.query, panel, problem_.key_size, packed_queries_.At(at));
        PackPairs(problem_.out_grad, panel, problem_.value_size, packed_out_grads_.At(at));
        return;
      }
      tools_.Transpose(queries_.From(at), panel.size(), problem_.key_size, packed_queries_.At(at));
      tools_.Transpose(out_grads_.From(at), panel.size(), problem_.value_size,
                       packed_out_grads_.At(at));
    });
    std::fill_n(query_grads_.data, rows_.size() * query_grads_.stride, 0.0f);
  }

  void PackPairs(const Operand& operand, Range panel, int64_t size, Buffer to) const {
    const Rows array = problem_.RowsOf(operand, task_.group);
    for (int64_t row = 0; row < panel.size(); ++row) {
      std::memcpy(upright_.Row(row),
                  static_cast<const uint16_t*>(array.data) + array.Offset(panel.begin + row),
                  size * sizeof(uint16_t));
    }
    tools_.Transpose(upright_, panel.size(), size / 2, to);
  }

  void RunFewRows(Range block) {
    const Range seen = scorer_.Select(rows_, block);
    if (seen.size() == 0) return;
    const FewGradientKernels& kernels = tools_.few_gradients();
    const int64_t rows = rows_.size();
    kernels.dot(queries_, rows, key_, seen, problem_.key_size, probabilities_);
    scorer_.FinishFewRows(probabilities_, slopes_);
    kernels.dot(out_grads_, rows, value_, seen, problem_.value_size, score_grads_);
    kernels.differentiate(probabilities_, score_grads_, rows, seen.size(), log_sums_,
                          mean_gradients_);
    if (problem_.mask_grad) AddToMaskGradient(rows_, seen, ViewOf(score_grads_));
    ApplySlopes(score_grads_, rows, seen.size());
    if (problem_.query_grad) {
      tools_.decode().weigh(score_grads_, rows, key_, seen, problem_.key_size, query_grads_, true);
    }
    ZeroSumsUpTo(seen.begin);
    keys_written_ = seen.end;
    Spread(score_grads_, queries_, problem_.key_grad, key_, seen, problem_.key_size);
    Spread(probabilities_, out_grads_, problem_.value_grad, value_, seen, problem_.value_size);
  }

  // Memory is read and written at once, so the next block of `source` is fetched here.
  void Spread(Buffer factors, Buffer rows, const Operand& gradient, const Rows& source, Range keys,
              int64_t size) const {
    if (!gradient) return;
    constexpr int64_t kLineFloats = kCacheLineBytes / sizeof(float);
    const Rows to = problem_.RowsOf(gradient, task_.group);
    const bool has_whole_lines = to.dtype == kFloat32 &&
                                 (size | to.position_stride) % kLineFloats == 0 &&
                                 reinterpret_cast<uintptr_t>(to.data) % kCacheLineBytes == 0;
    const auto element_bytes = static_cast<int64_t>(TypeSize(source.dtype));
    tools_.few_gradients().spread(
        {factors, rows, rows_.size(), to, keys, size,
         static_cast<const char*>(source.data) + source.Offset(keys.end) * element_bytes,
         source.position_stride, outgrows_caches_ && has_whole_lines});
  }

  void RunPanels(Range block) {
    keys_ = tools_.Stage(key_, block, problem_.key_size, staged_keys_);
    if (!pairs_) values_ = tools_.Stage(value_, block, problem_.value_size, staged_values_);
    const auto hide = [&](Range keys, Range rows) {
      Zero(probabilities_, keys, rows);
      Zero(score_grads_, keys, rows);
    };
    // The rows of the block of queries from the first panel that sees a key to the last.
    Range active{0, 0};
    ForEachPiece(rows_, width_, [&](Range panel) {
      const Range seen = scorer_.Select(panel, block);
      const int64_t at = panel.begin - rows_.begin;
      if (seen.size() == 0) return;
      if (active.size() == 0) active = {at, at};
      hide({0, block.size()}, {active.end, at});
      hide({0, seen.begin - block.begin}, {at, at + width_});
      hide({seen.end - block.begin, block.size()}, {at, at + width_});
      active.end = at + panel.size();
      RunPanel(panel, seen, seen.begin - block.begin);
    });
    if (active.size() > 0) AddToSums(block, active);
  }

  void AddToSums(Range keys, Range active) {
    const bool overwrites = keys_written_ <= keys.begin;
    ZeroSumsUpTo(overwrites ? keys.begin : keys.end);
    keys_written_ = Max(keys_written_, keys.end);
    const auto add = [&](Buffer factors, Buffer rows, const Sums& sums) {
      if (!sums.wanted()) return;
      tools_.Multiply(ViewOf(factors.From(0, active.begin)), rows.From(active.begin),
                      sums.Of(task_.group, task_.row_part, keys.begin), keys.size(), sums.size(),
                      active.size(), !overwrites, ahead_);
      if (one_block_) sums.Finish(task_.group, keys);
    };
    add(score_grads_, queries_, sums_[0]);
    add(probabilities_, out_grads_, sums_[1]);
  }

  void ZeroSumsUpTo(int64_t end_key) {
    ForEachPiece({keys_written_, end_key}, block_keys_, [&](Range keys) {
      for (const Sums& sums : sums_) {
        sums.Zero(task_.group, task_.row_part, keys);
        if (one_block_) sums.Finish(task_.group, keys);
      }
    });
    keys_written_ = Max(keys_written_, end_key);
  }

  // `seen` starts `skipped` keys into the block of keys.
  void RunPanel(Range panel, Range seen, int64_t skipped) {
    const int64_t at = panel.begin - rows_.begin;
    const MatrixView keys = keys_.From(skipped, 0);
    const Buffer scores = probabilities_.From(skipped, at);
    const Buffer gradients = score_grads_.From(skipped, at);
    if (pairs_) {
      tools_.MultiplyPairs(key_, seen, problem_.key_size, packed_queries_.At(at), scores,
                           panel.size(), ahead_);
      tools_.panel().scale(scores, seen.size(), panel.size(), static_cast<float>(problem_.scale));
      tools_.MultiplyPairs(value_, seen, problem_.value_size, packed_out_grads_.At(at), gradients,
                           panel.size(), ahead_);
    } else {
      tools_.Multiply(keys, packed_queries_.At(at), scores, seen.size(), panel.size(),
                      problem_.key_size, false, ahead_);
      tools_.Multiply(values_.From(skipped, 0), packed_out_grads_.At(at), gradients, seen.size(),
                      panel.size(), problem_.value_size, false, ahead_);
    }
    scorer_.FinishPanel(scores, slopes_);
    tools_.panel().differentiate(scores, gradients, seen.size(), panel.size(), log_sums_ + at,
                                 mean_gradients_ + at);
    if (problem_.mask_grad) AddToMaskGradient(panel, seen, ViewOf(gradients).Transposed());
    ApplySlopes(gradients, seen.size(), panel.size());
    if (!problem_.query_grad) return;
    tools_.Multiply(ViewOf(gradients).Transposed(),
                    {const_cast<float*>(keys.data), keys.row_stride}, query_grads_.From(at),
                    panel.size(), problem_.key_size, seen.size(), true, ahead_);
  }

  // Takes the gradients back through the soft cap.
  void ApplySlopes(Buffer gradients, int64_t rows, int64_t columns) const {
    for (int64_t row = 0; row < rows && problem_.softcap != 0; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        gradients.Row(row)[column] *= slopes_.Row(row)[column];
      }
    }
  }

  // `gradients` has a row for each query.
  void AddToMaskGradient(Range rows, Range seen, const MatrixView& gradients) const {
    const int64_t step = problem_.mask_grad.column_stride;
    for (int64_t row = 0; row < rows.size(); ++row) {
      float* sums = static_cast<float*>(mask_grad_.data) + mask_grad_.Offset(rows.begin + row);
      for (int64_t key = 0; key < seen.size(); ++key) {
        sums[(seen.begin + key) * step] += *gradients.From(row, key).data;
      }
    }
  }

  const Toolkit& tools_;
  const Problem& problem_;
  const KeySums& sums_;
  bool few_rows_;
  bool pairs_;
  bool one_block_;
  bool outgrows_caches_;
  int64_t width_;
  int64_t block_rows_;
  int64_t block_keys_;
  Scorer scorer_;
  Lookahead ahead_;
  Task task_{};
  Rows key_{};
  Rows value_{};
  Rows mask_grad_{};
  // The sums of later keys hold nothing yet.
  int64_t keys_written_ = 0;

  // For the block of queries. They are scaled as they are read, and their gradients by `factors_`.
  Range rows_{};
  Buffer queries_;
  Buffer out_grads_;
  PanelStack packed_queries_;
  PanelStack packed_out_grads_;
  Buffer query_grads_;
  float* log_sums_;
  float* mean_gradients_;
  float* factors_;
  Buffer upright_;

  // For the block of keys. Scores have a row for each key, or for each of few queries.
  MatrixView keys_{};
  MatrixView values_{};
  Buffer staged_keys_;
  Buffer staged_values_;
  Buffer probabilities_;
  Buffer score_grads_;
  Buffer slopes_;
};

class Pass {
 public:
  Pass(const Toolkit& tools, const Problem& problem)
      : tools_(tools),
        problem_(problem),
        block_rows_(
            RoundUp(EvenChunk(Max(1, problem.rows()), kMostBlockRows), tools.panel_width())),
        blocks_(CeilDiv(problem.rows(), block_rows_)),
        cycles_(3 * problem.Cycles()) {}

  void Run() const {
    constexpr int64_t kEnoughTasks = 8;
    constexpr int64_t kLeastPartKeys = 4 * kMostBlockKeys;
    const int64_t most_parts = blocks_ == 1 ? problem_.keys / kLeastPartKeys : blocks_;
    const int64_t parts = Min(kEnoughTasks / problem_.groups, most_parts);
    if (parts <= 1 || problem_.mask_grad) return RunWholeGroups();
    blocks_ == 1 ? DivideKeys(parts) : DivideQueries(parts);
  }

 private:
  KeySums TakeKeySums(Scratch& scratch, int64_t groups = 1, int64_t parts = 1) const {
    const Sums::Room room = blocks_ > 1 ? Sums::Room{groups, parts, problem_.keys, true}
                                        : Sums::Room{1, 1, kMostBlockKeys, false};
    return {{{tools_, problem_, problem_.key_grad, problem_.key_size, room, scratch},
             {tools_, problem_, problem_.value_grad, problem_.value_size, room, scratch}}};
  }

  Task TaskOf(int64_t group, int64_t row_part = 0, int64_t row_parts = 1) const {
    return {group,
            row_part,
            row_parts,
            {0, problem_.keys},
            problem_.RowsOf(problem_.query_grad, group)};
  }

  void RunWholeGroups() const {
    const int64_t members = problem_.GroupsPerSet();
    BalancedFor(problem_.groups / members, cycles_, 1, [&](int64_t begin, int64_t end) {
      Scratch scratch;
      const KeySums sums = TakeKeySums(scratch);
      Worker worker(tools_, problem_, scratch, block_rows_, sums);
      for (int64_t at = begin * members; at < end * members; ++at) {
        const int64_t group = problem_.GroupOfSet(at / members, at % members);
        worker.Run(TaskOf(group));
        if (blocks_ <= 1) continue;
        for (const Sums& each : sums) each.Finish(group, {0, problem_.keys});
      }
    });
  }

  void DivideQueries(int64_t parts) const {
    Scratch shared;
    const KeySums sums = TakeKeySums(shared, problem_.groups, parts);
    BalancedFor(problem_.groups * parts, cycles_, 1, [&](int64_t begin, int64_t end) {
      Scratch scratch;
      Worker worker(tools_, problem_, scratch, block_rows_, sums);
      for (int64_t at = begin; at < end; ++at) worker.Run(TaskOf(at / parts, at % parts, parts));
    });
    const int64_t floats =
        problem_.groups * problem_.keys * parts * (problem_.key_size + problem_.value_size);
    ParallelForOuter(problem_.groups, problem_.keys, floats / 4, [&](int64_t group, Range own) {
      for (const Sums& each : sums) each.Finish(group, own);
    });
  }

  void DivideKeys(int64_t parts) const {
    Scratch shared;
    const Sums query_sums(tools_, problem_, problem_.query_grad, problem_.key_size,
                          {problem_.groups, parts, problem_.rows(), true}, shared);
    const int64_t key_blocks = CeilDiv(problem_.keys, kMostBlockKeys);
    BalancedFor(problem_.groups * parts, cycles_, 1, [&](int64_t begin, int64_t end) {
      Scratch scratch;
      const KeySums sums = TakeKeySums(scratch);
      Worker worker(tools_, problem_, scratch, block_rows_, sums);
      for (int64_t at = begin; at < end; ++at) {
        Task task = TaskOf(at / parts);
        const Range own = EvenPart(key_blocks, parts, at % parts);
        task.keys = {own.begin * kMostBlockKeys, Min(problem_.keys, own.end * kMostBlockKeys)};
        if (query_sums.wanted()) {
          query_sums.Zero(task.group, at % parts, {0, problem_.rows()});
          const Buffer floats = query_sums.Of(task.group, at % parts, 0);
          task.query_grad = {floats.data, kFloat32, 1, 0, floats.stride};
        }
        worker.Run(task);
      }
    });
    const int64_t floats = problem_.groups * problem_.rows() * parts * problem_.key_size;
    ParallelForOuter(problem_.groups, problem_.rows(), floats / 4,
                     [&](int64_t group, Range own) { query_sums.Finish(group, own); });
  }

  const Toolkit& tools_;
  const Problem& problem_;
  int64_t block_rows_;
  int64_t blocks_;
  int64_t cycles_;
};

}  // namespace

void Backward(const Toolkit& tools, const Problem& problem) {
  if (problem.groups > 0) Pass(tools, problem).Run();
}

}  // namespace dnnl_ops::attention
