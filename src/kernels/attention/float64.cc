// Attention in float64, one row of scores at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/attention/attention.h"
#include "kernels/attention/spelling.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::attention {
namespace {

constexpr double kHidden = -HUGE_VAL;

// Null stays null.
double* RowOf(const Rows& rows, int64_t row) {
  return rows.data != nullptr ? static_cast<double*>(rows.data) + rows.Offset(row) : nullptr;
}

double Dot(const double* a, const double* b, int64_t size) {
  return std::inner_product(a, a + size, b, 0.0);
}

// These two do nothing to a null `sums`.
void Clear(double* sums, int64_t size) {
  if (sums != nullptr) std::fill_n(sums, size, 0.0);
}
void AddScaled(double factor, const double* row, int64_t size, double* sums) {
  for (int64_t i = 0; i < size && sums != nullptr; ++i) sums[i] += factor * row[i];
}

class Group {
 public:
  Group(const Problem& problem, int64_t index)
      : problem_(problem),
        index_(index),
        band_(problem.BandOf(index)),
        query_(Of(problem.query)),
        key_(Of(problem.key)),
        value_(Of(problem.value)),
        mask_(Of(problem.mask)) {}

  void Forward(int64_t row, double* scores) const {
    const Range seen = band_.KeysSeenBy(row);
    const int64_t keys = seen.size();
    const Spelling* spelling = problem_.spelling;
    for (int64_t key = 0; key < keys; ++key) scores[key] = CappedScore(row, seen.begin + key);
    if (spelling != nullptr) DropUnkeptProducts(problem_, Of(spelling->keep), row, seen, scores, 1);
    const int64_t masked =
        spelling != nullptr
            ? Min(keys, row / problem_.sharing + spelling->diagonal + 1 - seen.begin)
            : keys;
    for (int64_t key = 0; key < masked; ++key) scores[key] += Mask(row, seen.begin + key);
    if (spelling != nullptr) FillLaterKeys(problem_, row, seen, scores, scores, 1);
    double largest = -__DBL_MAX__;
    for (int64_t key = 0; key < keys; ++key) largest = std::max(largest, scores[key]);
    double sum = 0;
    for (int64_t key = 0; key < keys; ++key) sum += scores[key] = std::exp(scores[key] - largest);
    if (problem_.log_sum_exp) *RowOf(Of(problem_.log_sum_exp), row) = largest + std::log(sum);
    double* output = RowOf(Of(problem_.output), row);
    Clear(output, problem_.value_size);
    for (int64_t key = 0; key < keys && sum != 0; ++key) {
      AddScaled(scores[key] / sum, RowOf(value_, seen.begin + key), problem_.value_size, output);
    }
  }

  void Backward() const {
    const Rows key_grad = Of(problem_.key_grad);
    const Rows value_grad = Of(problem_.value_grad);
    for (int64_t key = 0; key < problem_.keys; ++key) {
      Clear(RowOf(key_grad, key), problem_.key_size);
      Clear(RowOf(value_grad, key), problem_.value_size);
    }
    for (int64_t row = 0; row < problem_.rows(); ++row) BackwardRow(row, key_grad, value_grad);
  }

 private:
  Rows Of(const Operand& operand) const { return problem_.RowsOf(operand, index_); }

  double CappedScore(int64_t row, int64_t key) const {
    const double score =
        problem_.scale * Dot(RowOf(query_, row), RowOf(key_, key), problem_.key_size);
    return problem_.softcap == 0 ? score : problem_.softcap * std::tanh(score / problem_.softcap);
  }

  double Mask(int64_t row, int64_t key) const {
    if (!problem_.mask) return 0;
    const int64_t at = mask_.Offset(row) + key * problem_.mask.column_stride;
    if (mask_.dtype != kBool) return static_cast<const double*>(mask_.data)[at];
    return static_cast<const uint8_t*>(mask_.data)[at] != 0 ? 0 : kHidden;
  }

  void BackwardRow(int64_t row, const Rows& key_grad, const Rows& value_grad) const {
    double* query_grad = RowOf(Of(problem_.query_grad), row);
    Clear(query_grad, problem_.key_size);
    const double log_sum = *RowOf(Of(problem_.log_sum_exp), row);
    if (log_sum == kHidden) return;
    double* mask_grad = RowOf(Of(problem_.mask_grad), row);
    const double* out_grad = RowOf(Of(problem_.out_grad), row);
    const double mean = Dot(out_grad, RowOf(Of(problem_.output), row), problem_.value_size);
    const Range seen = band_.KeysSeenBy(row);
    for (int64_t key = seen.begin; key < seen.end; ++key) {
      const double score = CappedScore(row, key);
      const double probability = std::exp(score + Mask(row, key) - log_sum);
      double gradient =
          probability * (Dot(out_grad, RowOf(value_, key), problem_.value_size) - mean);
      if (mask_grad != nullptr) mask_grad[key * problem_.mask_grad.column_stride] += gradient;
      const double tanh = problem_.softcap == 0 ? 0 : score / problem_.softcap;
      gradient *= problem_.scale * (1 - tanh * tanh);
      AddScaled(gradient, RowOf(key_, key), problem_.key_size, query_grad);
      AddScaled(gradient, RowOf(query_, row), problem_.key_size, RowOf(key_grad, key));
      AddScaled(probability, out_grad, problem_.value_size, RowOf(value_grad, key));
    }
  }

  const Problem& problem_;
  int64_t index_;
  Band band_;
  Rows query_, key_, value_, mask_;
};

}  // namespace

void ForwardFloat64(const Problem& problem) {
  ParallelFor(problem.groups * problem.rows(), problem.Cycles(), [&](int64_t begin, int64_t end) {
    Scratch scratch;
    auto* scores = scratch.Take<double>(problem.keys);
    ForEachOuter(begin, end, problem.rows(), [&](int64_t index, Range rows) {
      if (!problem.Takes(index)) return;
      const Group group(problem, index);
      for (int64_t row = rows.begin; row < rows.end; ++row) group.Forward(row, scores);
    });
  });
}

void BackwardFloat64(const Problem& problem) {
  if (problem.groups == 0) return;
  const int64_t members = problem.GroupsPerSet();
  ParallelFor(problem.groups / members, problem.Cycles(), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * members; at < end * members; ++at) {
      Group(problem, problem.GroupOfSet(at / members, at % members)).Backward();
    }
  });
}

}  // namespace dnnl_ops::attention
