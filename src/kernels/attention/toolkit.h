// The kernels of one target, and the steps on blocks that both passes of attention take.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/attention/kernels.h"
#include "kernels/attention/lookahead.h"
#include "kernels/matmul/pack.h"
#include "kernels/matmul/panel.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::attention {

using brgemm::MatrixView;

inline MatrixView ViewOf(Buffer buffer) { return {buffer.data, buffer.stride, 1}; }

// Rows that are padded to whole vectors, and spread over the sets of the cache.
Buffer TakeBuffer(Scratch& scratch, int64_t rows, int64_t columns);
Buffer TakeZeros(Scratch& scratch, int64_t rows, int64_t columns);

// How a product goes through a block of keys or values: as its A, or in whole vectors as its B.
enum class Walk { kRows, kColumns, kVectors };
// The room for Toolkit::Stage, which has no data if the block is best read where it lies.
Buffer TakeStage(Scratch& scratch, const Operand& array, int64_t keys, int64_t size, Walk walk);

// It depends on no shape, so a cache of keys that grows with every call needs nothing new.
class Toolkit {
 public:
  // `pairs` needs brgemm::MultipliesPairs.
  Toolkit(Target target, bool pairs);

  const PanelKernels& panel() const { return panel_; }
  const DecodeKernels& decode() const { return decode_; }
  const FewGradientKernels& few_gradients() const { return few_gradients_; }
  const Tuning& tuning() const { return tuning_; }
  int64_t lanes() const { return lanes_; }
  // The queries in a panel: the usual width of a GEMM tile.
  int64_t panel_width() const { return panel_width_; }

  // c[rows x columns] = a[rows x depth] * b (+ c), on whole vectors of columns. Either stride of
  // `a` is 1.
  void Multiply(const MatrixView& a, Buffer b, Buffer c, int64_t rows, int64_t columns,
                int64_t depth, bool accumulate, Lookahead& ahead) const;
  // The same for some bfloat16 keys or values, which are read where they lie, and a `b` of pairs.
  // `size` and the stride of `array` are even.
  bool has_pairs() const {
    return !pairs_.empty() && std::all_of(pairs_.begin(), pairs_.end(),
                                          [](const auto& kernel) { return kernel.exists(); });
  }
  void MultiplyPairs(const Rows& array, Range keys, int64_t size, Buffer b, Buffer c,
                     int64_t columns, Lookahead& ahead) const;
  // `from` has `rows` by `columns`. The rows of `to` are padded with zeros.
  void Transpose(Buffer from, int64_t rows, int64_t columns, Buffer to) const;
  // Some keys or values as floats: where they lie if `room` has no data, and otherwise copied
  // there.
  MatrixView Stage(const Rows& array, Range keys, int64_t size, Buffer room) const;
  // DecodeKernels::score for any keys. `room` takes kStagedKeys of them.
  static constexpr int64_t kStagedKeys = 32;
  void ScoreFewRows(Buffer few, int64_t rows, const Rows& array, Range keys, int64_t size,
                    Buffer dots, Buffer room) const;

 private:
  void MultiplyWith(const std::vector<brgemm::PanelKernel>& kernels, const MatrixView& a, Buffer b,
                    Buffer c, int64_t rows, int64_t columns, int64_t depth, bool accumulate,
                    Lookahead& ahead) const;

  const Tuning& tuning_;
  const PanelKernels& panel_;
  const DecodeKernels& decode_;
  const FewGradientKernels& few_gradients_;
  const brgemm::PackKernels& pack_;
  int64_t lanes_;
  int64_t panel_width_;
  // By the number of vectors, less one.
  std::vector<brgemm::PanelKernel> row_major_;
  std::vector<brgemm::PanelKernel> column_major_;
  std::vector<brgemm::PanelKernel> pairs_;
};

// Panels side by side, each `depth` rows of a panel's width, for the rows of a block of queries.
class PanelStack {
 public:
  PanelStack(Scratch& scratch, const Toolkit& tools, int64_t rows, int64_t depth)
      : width_(tools.panel_width()),
        depth_(depth),
        data_(scratch.Take<float>(RoundUp(rows, width_) * depth + width_)) {}

  // `row` counts from the start of the block, and is the first of its panel.
  Buffer At(int64_t row) const { return {data_ + row * depth_, width_}; }

 private:
  int64_t width_;
  int64_t depth_;
  float* data_;
};

}  // namespace dnnl_ops::attention
