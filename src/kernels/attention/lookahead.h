// The rows that attention will touch next, which its matrix products prefetch as they run.
#pragma once

#include "kernels/attention/problem.h"
#include "kernels/matmul/panel.h"

namespace dnnl_ops::attention {

class Lookahead {
 public:
  explicit Lookahead(const Problem& problem) : problem_(problem) {}

  // Starts again with what follows a block of `keys`, for `rows` that go on up to `end_key`.
  void Plan(int64_t group, Range rows, Range keys, int64_t end_key);

  // Some of a product's rows, and what PanelKernel::RunRows is to fetch during them.
  struct Turn {
    int64_t rows;
    const void* first = nullptr;
    int64_t floats = 0;
  };
  Turn TakeTurn(const brgemm::PanelKernel& kernel, int64_t rows_left, int64_t depth);

 private:
  // `count` runs of bytes, `stride` apart.
  struct Runs {
    const char* first;
    int64_t bytes;
    int64_t count;
    int64_t stride;
  };
  // One for each array but the masks and the log-sum-exp.
  static constexpr int kMostEntries = 8;

  void Add(const Operand& operand, int64_t group, Range rows, int64_t size);

  const Problem& problem_;
  Runs queue_[kMostEntries];
  int next_ = 0;
  int end_ = 0;
};

}  // namespace dnnl_ops::attention
