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
#include <array>

#include "kernels/attention/attention.h"
#include "kernels/attention/scorer.h"
#include "runtime/parallel.h"

namespace dnnl_ops::attention {
namespace {

// With heads of size 128, all that a block needs just fits 512 KiB of L2.
constexpr int64_t kMostBlockRows = 128;
constexpr int64_t kMostBlockKeys = 64;

// Where the gradient of the keys, or that of the values, is summed as floats.
class KeySums {
 public:
  // With room for `groups` at once, unless the gradient's own memory will do.
  KeySums(const Toolkit& tools, const Problem& problem, const Operand& gradient, int64_t size,
          Scratch& scratch, int64_t groups, int64_t parts)
      : tools_(tools),
        problem_(problem),
        gradient_(gradient),
        size_(size),
        groups_(groups),
        parts_(parts) {
    const int64_t stride = RoundUp(size, tools.lanes());
    if (!gradient || (gradient.rows.dtype == kFloat32 && stride == size && parts == 1)) return;
    room_ = {scratch.Take<float>(groups * parts * problem.keys * stride), stride};
  }

  // It has no data if the gradient is unwanted.
  Buffer Of(int64_t group, int64_t part) const {
    if (!gradient_) return {};
    if (room_.data != nullptr) return room_.From((group % groups_ * parts_ + part) * problem_.keys);
    return {static_cast<float*>(problem_.RowsOf(gradient_, group).data),
            gradient_.rows.position_stride};
  }

  // Adds up the parts, and writes the gradient.
  void Finish(int64_t group, Range keys) const {
    if (room_.data == nullptr) return;
    const Buffer total = Of(group, 0).From(keys.begin);
    for (int64_t part = 1; part < parts_; ++part) {
      tools_.panel().add(total, 1, keys.size() * total.stride, Of(group, part).From(keys.begin));
    }
    tools_.panel().write(total, nullptr, problem_.RowsOf(gradient_, group), keys, size_);
  }

 private:
  const Toolkit& tools_;
  const Problem& problem_;
  const Operand& gradient_;
  int64_t size_;
  int64_t groups_;
  int64_t parts_;
  Buffer room_{};
};

void Zero(Buffer buffer, Range rows, Range columns) {
  if (buffer.data == nullptr || columns.size() == 0) return;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    std::fill_n(buffer.Row(row) + columns.begin, columns.size(), 0.0f);
  }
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
        staged_keys_(
            TakeStage(scratch, problem.key, block_keys_, problem.key_size, Walk::kColumns)),
        staged_values_(
            TakeStage(scratch, problem.value, block_keys_, problem.value_size, Walk::kRows)),
        probabilities_(TakeBuffer(scratch, block_keys_, block_rows)),
        score_grads_(TakeBuffer(scratch, block_keys_, block_rows)),
        slopes_(TakeBuffer(scratch, block_keys_, width_)) {}

  // Does every `parts`-th block of a group's queries, which is even work under a causal mask too.
  void Run(int64_t group, int64_t part, int64_t parts, Buffer key_sums, Buffer value_sums) {
    scorer_.SelectGroup(group);
    mask_grad_ = problem_.RowsOf(problem_.mask_grad, group);
    key_sums_ = key_sums;
    value_sums_ = value_sums;
    keys_written_ = 0;
    const Rows key = problem_.RowsOf(problem_.key, group);
    const Rows value = problem_.RowsOf(problem_.value, group);
    for (int64_t first = part * block_rows_; first < problem_.rows();
         first += parts * block_rows_) {
      rows_ = {first, Min(problem_.rows(), first + block_rows_)};
      ReadQueries(group);
      const Range seen = scorer_.band().KeysSeenBy(rows_);
      ForEachPiece(seen, block_keys_, [&](Range block) {
        ahead_.Plan(group, rows_, block, seen.end);
        keys_ = tools_.Stage(key, block, problem_.key_size, staged_keys_);
        values_ = tools_.Stage(value, block, problem_.value_size, staged_values_);
        AddToSums(block, RunPanels(block));
      });
      if (problem_.query_grad) WriteQueryGradients(group);
    }
    ZeroSumsUpTo(problem_.keys);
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

  // Returns the rows of the block of queries from the first panel that sees a key to the last.
  Range RunPanels(Range block) {
    const auto hide = [&](Range keys, Range rows) {
      Zero(probabilities_, keys, rows);
      Zero(score_grads_, keys, rows);
    };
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
    return active;
  }

  void AddToSums(Range block, Range active) {
    if (active.size() == 0) return;
    const bool overwrites = keys_written_ <= block.begin;
    ZeroSumsUpTo(overwrites ? block.begin : block.end);
    keys_written_ = Max(keys_written_, block.end);
    const auto add = [&](Buffer factors, Buffer rows, Buffer sums, int64_t size) {
      if (sums.data == nullptr) return;
      tools_.Multiply(ViewOf(factors.From(0, active.begin)), rows.From(active.begin),
                      sums.From(block.begin), block.size(), size, active.size(), !overwrites,
                      ahead_);
    };
    add(score_grads_, queries_, key_sums_, problem_.key_size);
    add(probabilities_, out_grads_, value_sums_, problem_.value_size);
  }

  void ZeroSumsUpTo(int64_t end_key) {
    const Range keys{keys_written_, end_key};
    Zero(key_sums_, keys, {0, RoundUp(problem_.key_size, tools_.lanes())});
    Zero(value_sums_, keys, {0, RoundUp(problem_.value_size, tools_.lanes())});
    keys_written_ = Max(keys_written_, end_key);
  }

  // `seen` starts `skipped` keys into the block of keys.
  void RunPanel(Range panel, Range seen, int64_t skipped) {
    const int64_t at = panel.begin - rows_.begin;
    const MatrixView keys = keys_.From(skipped, 0);
    const Buffer scores = probabilities_.From(skipped, at);
    const Buffer gradients = score_grads_.From(skipped, at);
    scorer_.ScorePanel(keys, packed_queries_.At(at), scores, ahead_, slopes_);
    tools_.Multiply(values_.From(skipped, 0), packed_out_grads_.At(at), gradients, seen.size(),
                    panel.size(), problem_.value_size, false, ahead_);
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
  Buffer key_sums_{};
  Buffer value_sums_{};
  // The sums of later keys hold nothing yet.
  int64_t keys_written_ = 0;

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
  MatrixView keys_{};
  MatrixView values_{};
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

  const auto take_sums = [&](Scratch& scratch, int64_t groups) {
    return std::array<KeySums, 2>{
        {{tools, problem, problem.key_grad, problem.key_size, scratch, groups, parts},
         {tools, problem, problem.value_grad, problem.value_size, scratch, groups, parts}}};
  };

  if (parts == 1) {
    const int64_t members = problem.GroupsPerSet();
    return BalancedFor(problem.groups / members, cycles, 1, [&](int64_t begin, int64_t end) {
      Scratch scratch;
      Worker worker(tools, problem, scratch, block_rows);
      const auto sums = take_sums(scratch, 1);
      for (int64_t at = begin * members; at < end * members; ++at) {
        const int64_t group = problem.GroupOfSet(at / members, at % members);
        worker.Run(group, 0, 1, sums[0].Of(group, 0), sums[1].Of(group, 0));
        for (const KeySums& each : sums) each.Finish(group, {0, problem.keys});
      }
    });
  }

  Scratch shared;
  const auto sums = take_sums(shared, problem.groups);
  BalancedFor(problem.groups * parts, cycles, 1, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    Worker worker(tools, problem, scratch, block_rows);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t group = task / parts;
      const int64_t part = task % parts;
      worker.Run(group, part, parts, sums[0].Of(group, part), sums[1].Of(group, part));
    }
  });
  const int64_t floats =
      problem.groups * problem.keys * parts * (problem.key_size + problem.value_size);
  ParallelForOuter(problem.groups, problem.keys, floats / 4, [&](int64_t group, Range own) {
    for (const KeySums& each : sums) each.Finish(group, own);
  });
}

}  // namespace dnnl_ops::attention
