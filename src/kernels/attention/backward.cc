// Loops, outermost first: groups, blocks of queries, blocks of keys, panels of queries.
//
// Each block of probabilities P is computed again from the log-sum-exp, transposed as in the
// forward pass. With dS = P * (out_grad value^T - rowsum(out_grad * output)):
//
//   query_grad^T += key^T dS^T,   key_grad += dS^T query,   value_grad += P^T out_grad
//
// One thread takes a group's queries in order, which fixes the order of the last two sums. With few
// groups the queries are dealt into parts, by the shape alone, each with sums of its own.
#include <algorithm>

#include "kernels/attention/attention.h"
#include "kernels/attention/scorer.h"
#include "runtime/parallel.h"

namespace dnnl_ops::attention {
namespace {

// With heads of size 128, all that a block needs just fits 512 KiB of L2.
constexpr int64_t kMostBlockRows = 128;
constexpr int64_t kMostBlockKeys = 64;

// The gradients of one group's keys and values, as floats. An unwanted one has no data.
struct KeySums {
  KeySums(const Toolkit& tools, const Problem& problem, Scratch& scratch, int64_t count) {
    const auto take = [&](const Operand& gradient, int64_t size) {
      const int64_t stride = RoundUp(size, tools.lanes());
      return gradient ? Buffer{scratch.Take<float>(count * problem.keys * stride), stride}
                      : Buffer{};
    };
    keys = take(problem.key_grad, problem.key_size);
    values = take(problem.value_grad, problem.value_size);
  }

  KeySums From(int64_t row) const {
    KeySums rest = *this;
    rest.keys = keys.From(row);
    rest.values = values.From(row);
    return rest;
  }

  Buffer keys;
  Buffer values;
};

// Adds up the sums of a group's parts, which follow one another, and writes them out.
void WriteKeySums(const Toolkit& tools, const Problem& problem, const KeySums& sums, int64_t parts,
                  int64_t group, Range keys) {
  const auto write = [&](Buffer all, const Operand& gradient, int64_t size) {
    if (!gradient) return;
    const Buffer total = all.From(keys.begin);
    for (int64_t part = 1; part < parts; ++part) {
      tools.panel().add(total, 1, keys.size() * total.stride, total.From(part * problem.keys));
    }
    tools.panel().write(total, nullptr, problem.RowsOf(gradient, group), keys, size);
  };
  write(sums.keys, problem.key_grad, problem.key_size);
  write(sums.values, problem.value_grad, problem.value_size);
}

class Worker {
 public:
  Worker(const Toolkit& tools, const Problem& problem, Scratch& scratch, int64_t block_rows)
      : tools_(tools),
        problem_(problem),
        width_(tools.panel_width()),
        block_rows_(block_rows),
        block_keys_(EvenChunk(Max(1, problem.keys), kMostBlockKeys)),
        scorer_(tools, problem, scratch, block_keys_),
        ahead_(problem),
        queries_(TakeBuffer(scratch, block_rows, problem.key_size)),
        out_grads_(TakeBuffer(scratch, block_rows, problem.value_size)),
        packed_queries_(scratch, tools, block_rows, problem.key_size),
        packed_out_grads_(scratch, tools, block_rows, problem.value_size),
        query_grads_(scratch, tools, block_rows, problem.key_size),
        log_sums_(scratch.Take<float>(block_rows)),
        mean_gradients_(scratch.Take<float>(block_rows)),
        factors_(scratch.Take<float>(block_rows)),
        upright_(TakeBuffer(scratch, width_, Max(problem.key_size, problem.value_size))),
        staged_keys_(TakeBuffer(scratch, block_keys_, problem.key_size)),
        staged_values_(TakeBuffer(scratch, block_keys_, problem.value_size)),
        probabilities_(TakeBuffer(scratch, block_keys_, block_rows)),
        score_grads_(TakeBuffer(scratch, block_keys_, block_rows)),
        slopes_(TakeBuffer(scratch, block_keys_, width_)) {}

  // Does every `parts`-th block of a group's queries, which is even work under a causal mask too.
  void Run(int64_t group, int64_t part, int64_t parts, const KeySums& sums) {
    std::fill_n(sums.keys.data, problem_.keys * sums.keys.stride, 0.0f);
    std::fill_n(sums.values.data, problem_.keys * sums.values.stride, 0.0f);
    scorer_.SelectGroup(group);
    mask_grad_ = problem_.RowsOf(problem_.mask_grad, group);
    const Rows key = problem_.RowsOf(problem_.key, group);
    const Rows value = problem_.RowsOf(problem_.value, group);
    for (int64_t first = part * block_rows_; first < problem_.rows();
         first += parts * block_rows_) {
      rows_ = {first, Min(problem_.rows(), first + block_rows_)};
      ReadQueries(group);
      const int64_t end_key = problem_.KeysSeenBy(rows_.end - 1);
      ForEachPiece({0, end_key}, block_keys_, [&](Range block) {
        ahead_.Plan(group, rows_, block, end_key);
        tools_.Stage(key, block, problem_.key_size, staged_keys_);
        tools_.Stage(value, block, problem_.value_size, staged_values_);
        RunBlock(block, sums.From(block.begin));
      });
      if (problem_.query_grad) WriteQueryGradients(group);
    }
  }

 private:
  void ReadQueries(int64_t group) {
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
      tools_.Transpose(queries_.From(at), panel.size(), problem_.key_size, packed_queries_.At(at));
      tools_.Transpose(out_grads_.From(at), panel.size(), problem_.value_size,
                       packed_out_grads_.At(at));
      kernels.read(output, panel, value_columns, 1, upright_);
      kernels.dot_rows(upright_, out_grads_.From(at), panel.size(), problem_.value_size,
                       mean_gradients_ + at);
      std::fill_n(query_grads_.At(at).data, problem_.key_size * width_, 0.0f);
    });
  }

  void RunBlock(Range block, const KeySums& sums) {
    // The rows of the block of queries from the first panel that sees a key to the last.
    Range active{0, 0};
    ForEachPiece(rows_, width_, [&](Range panel) {
      const Range seen = scorer_.Select(panel, block);
      const int64_t at = panel.begin - rows_.begin;
      if (seen.size() == 0) return;
      if (active.size() == 0) active = {at, at};
      Clear({0, block.size()}, {active.end, at});
      Clear({0, seen.begin - block.begin}, {at, at + width_});
      Clear({seen.end - block.begin, block.size()}, {at, at + width_});
      active.end = at + panel.size();
      RunPanel(panel, seen, seen.begin - block.begin);
    });
    const auto add = [&](Buffer factors, Buffer rows, Buffer sum, int64_t size) {
      if (sum.data == nullptr || active.size() == 0) return;
      tools_.Multiply(ViewOf(factors.From(0, active.begin)), rows.From(active.begin), sum,
                      block.size(), size, active.size(), true, ahead_);
    };
    add(score_grads_, queries_, sums.keys, problem_.key_size);
    add(probabilities_, out_grads_, sums.values, problem_.value_size);
  }

  // For hidden scores that are not computed. Both ranges count from the start of their block.
  void Clear(Range keys, Range rows) const {
    for (int64_t key = keys.begin; key < keys.end && rows.size() > 0; ++key) {
      std::fill_n(probabilities_.Row(key) + rows.begin, rows.size(), 0.0f);
      std::fill_n(score_grads_.Row(key) + rows.begin, rows.size(), 0.0f);
    }
  }

  // `seen` starts `skipped` keys into the staged block.
  void RunPanel(Range panel, Range seen, int64_t skipped) {
    const int64_t at = panel.begin - rows_.begin;
    const MatrixView keys = ViewOf(staged_keys_.From(skipped));
    const Buffer scores = probabilities_.From(skipped, at);
    const Buffer gradients = score_grads_.From(skipped, at);
    scorer_.ScorePanel(keys, packed_queries_.At(at), scores, ahead_, slopes_);
    tools_.Multiply(ViewOf(staged_values_.From(skipped)), packed_out_grads_.At(at), gradients,
                    seen.size(), panel.size(), problem_.value_size, false, ahead_);
    tools_.panel().differentiate(scores, gradients, seen.size(), panel.size(), log_sums_ + at,
                                 mean_gradients_ + at);
    if (problem_.mask_grad) AddToMaskGradient(panel, seen, gradients);
    for (int64_t key = 0; key < seen.size() && problem_.softcap != 0; ++key) {
      for (int64_t row = 0; row < panel.size(); ++row) {
        gradients.Row(key)[row] *= slopes_.Row(key)[row];
      }
    }
    if (!problem_.query_grad) return;
    tools_.Multiply(keys.Transposed(), gradients, query_grads_.At(at), problem_.key_size,
                    panel.size(), seen.size(), true, ahead_);
  }

  void AddToMaskGradient(Range panel, Range seen, Buffer gradients) const {
    const int64_t step = problem_.mask_grad.column_stride;
    for (int64_t row = 0; row < panel.size(); ++row) {
      float* sums = static_cast<float*>(mask_grad_.data) + mask_grad_.Offset(panel.begin + row);
      for (int64_t key = 0; key < seen.size(); ++key) {
        sums[(seen.begin + key) * step] += gradients.Row(key)[row];
      }
    }
  }

  void WriteQueryGradients(int64_t group) const {
    const Rows query_grad = problem_.RowsOf(problem_.query_grad, group);
    ForEachPiece(rows_, width_, [&](Range panel) {
      const int64_t at = panel.begin - rows_.begin;
      tools_.Transpose(query_grads_.At(at), problem_.key_size, panel.size(), upright_);
      tools_.panel().write(upright_, factors_ + at, query_grad, panel, problem_.key_size);
    });
  }

  const Toolkit& tools_;
  const Problem& problem_;
  int64_t width_;
  int64_t block_rows_;
  int64_t block_keys_;
  Scorer scorer_;
  Lookahead ahead_;
  Rows mask_grad_{};

  // For the block of queries. They are scaled as they are read, and their gradients by `factors_`.
  Range rows_{};
  Buffer queries_;
  Buffer out_grads_;
  PanelStack packed_queries_;
  PanelStack packed_out_grads_;
  PanelStack query_grads_;
  float* log_sums_;
  float* mean_gradients_;
  float* factors_;
  Buffer upright_;

  // For the block of keys, a row each.
  Buffer staged_keys_;
  Buffer staged_values_;
  Buffer probabilities_;
  Buffer score_grads_;
  Buffer slopes_;
};

}  // namespace

void Backward(const Toolkit& tools, const Problem& problem) {
  if (problem.groups == 0) return;
  constexpr int64_t kEnoughTasks = 8;
  const int64_t block_rows =
      RoundUp(EvenChunk(Max(1, problem.rows()), kMostBlockRows), tools.panel_width());
  const int64_t blocks = CeilDiv(problem.rows(), block_rows);
  const int64_t parts = problem.mask_grad ? 1 : Max(1, Min(kEnoughTasks / problem.groups, blocks));
  const int64_t cycles = 3 * problem.Cycles();

  if (parts == 1) {
    const int64_t members = problem.GroupsPerSet();
    return BalancedFor(problem.groups / members, cycles, 1, [&](int64_t begin, int64_t end) {
      Scratch scratch;
      Worker worker(tools, problem, scratch, block_rows);
      const KeySums sums(tools, problem, scratch, 1);
      for (int64_t at = begin * members; at < end * members; ++at) {
        const int64_t group = problem.GroupOfSet(at / members, at % members);
        worker.Run(group, 0, 1, sums);
        WriteKeySums(tools, problem, sums, 1, group, {0, problem.keys});
      }
    });
  }

  Scratch shared;
  const KeySums sums(tools, problem, shared, problem.groups * parts);
  BalancedFor(problem.groups * parts, cycles, 1, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    Worker worker(tools, problem, scratch, block_rows);
    for (int64_t task = begin; task < end; ++task) {
      worker.Run(task / parts, task % parts, parts, sums.From(task * problem.keys));
    }
  });
  const int64_t keys = problem.groups * problem.keys;
  const int64_t floats = keys * parts * (problem.key_size + problem.value_size);
  ParallelFor(keys, floats / 4, [&](int64_t begin, int64_t end) {
    ForEachOuter(begin, end, problem.keys, [&](int64_t group, Range own) {
      WriteKeySums(tools, problem, sums.From(group * parts * problem.keys), parts, group, own);
    });
  });
}

}  // namespace dnnl_ops::attention
