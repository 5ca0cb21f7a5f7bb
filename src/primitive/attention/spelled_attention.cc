// The kernels hide a key by adding a very low number to its score, and skip it if they can. A graph
// may replace the score instead, and it multiplies every value by its weight, even by 0. The two
// agree on ordinary numbers. So each group's arrays are checked first, and only a group with huge
// or non-finite ones takes the kernels' slower way, which follows the graph step by step.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "base/element_type.h"
#include "kernels/attention/kernels.h"
#include "kernels/dispatch.h"
#include "primitive/attention/attention.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

using attention::Operand;
using attention::Problem;
using attention::Rows;

// In float32, such a score vanishes when -1e30 is added to it.
constexpr double kLargestOrdinaryScore = 1e22;
// With so few rows, reading the keys and values is most of the work, and a check would double it.
constexpr int64_t kMostUncheckedRows = 4;

bool IsCausal(const Problem& problem) { return problem.diagonal < problem.keys - 1; }

// A mask of padding often hides nothing. Only one that all rows share is cheap enough to look at.
bool MayHideKeys(const Problem& problem) {
  const Rows& rows = problem.mask.rows;
  if (!problem.mask) return false;
  if (rows.position_stride != 0 || (problem.sharing > 1 && rows.head_stride != 0) ||
      problem.mask.column_stride != 1 || rows.dtype == kBool || rows.dtype == kFloat64)
    return true;
  const auto largest = KernelsFor<attention::PanelKernels>(GetIsa()).largest_magnitude;
  for (int64_t group = 0; group < problem.groups; ++group) {
    if (!(largest(problem.RowsOf(problem.mask, group), 1, problem.keys) <= kLargestOrdinaryScore))
      return true;
  }
  return false;
}

// With a keep, the slower way is slow even where it keeps all.
bool GainsFromCheck(const Problem& problem, const attention::Spelling& spelling) {
  return problem.rows() > kMostUncheckedRows && problem.queries > 1 &&
         problem.query.rows.dtype != kFloat64 &&
         (IsCausal(problem) || spelling.keep || MayHideKeys(problem));
}

void FindOrdinaryGroups(const Problem& problem, bool* is_ordinary) {
  const auto& kernels = KernelsFor<attention::PanelKernels>(GetIsa());
  const Operand* const arrays[] = {&problem.query, &problem.key, &problem.value};
  const int64_t rows[] = {problem.rows(), problem.keys, problem.keys};
  const int64_t sizes[] = {problem.key_size, problem.key_size, problem.value_size};
  const int64_t elements = problem.groups * std::inner_product(rows, rows + 3, sizes, int64_t{0});
  Scratch scratch;
  auto* largest = scratch.Take<double>(3 * problem.groups);
  ParallelForEach(3 * problem.groups, elements / 2, [&](int64_t i) {
    largest[i] =
        kernels.largest_magnitude(problem.RowsOf(*arrays[i % 3], i / 3), rows[i % 3], sizes[i % 3]);
  });
  for (int64_t group = 0; group < problem.groups; ++group, largest += 3) {
    const double score =
        std::abs(problem.scale) * static_cast<double>(problem.key_size) * largest[0] * largest[1];
    is_ordinary[group] = score <= kLargestOrdinaryScore && largest[2] <= FLT_MAX;
  }
}

// Keys with a finite fill share the weight of a row that sees no other, as a row of padding does.
// This tells from the results of the fast way whether it was right to skip them.
bool FillsHaveNoWeight(const Problem& problem, int64_t group) {
  const float* log_sums = static_cast<float*>(problem.RowsOf(problem.log_sum_exp, group).data);
  const auto is_above_fills = [](float log_sum) { return log_sum >= -kLargestOrdinaryScore; };
  return std::all_of(log_sums, log_sums + problem.rows(), is_above_fills);
}

Operand TakeLogSums(const Problem& problem, Scratch& scratch) {
  const int dtype = ComputeType(problem.query.rows.dtype);
  Operand log_sums{};
  log_sums.rows = {scratch.TakeBytes(problem.groups * problem.rows() * TypeSize(dtype)), dtype, 1,
                   0, 1};
  int64_t stride = problem.rows();
  for (int axis = problem.group_shape.ndim() - 1; axis >= 0; --axis) {
    log_sums.group_strides[axis] = stride;
    stride *= problem.group_shape[axis];
  }
  return log_sums;
}

// What weights of 0 make of the values: zeros, but NaN in a column that is not all finite.
template <typename T, typename Real>
void WeighByZeros(const Problem& problem, int64_t group, Real* sums) {
  const Rows value = problem.RowsOf(problem.value, group);
  for (int64_t key = 0; key < problem.keys; ++key) {
    const T* row = static_cast<const T*>(value.data) + value.Offset(key);
    for (int64_t i = 0; i < problem.value_size; ++i) sums[i] += 0 * static_cast<Real>(row[i]);
  }
}

// The kernels give zeros for a row whose scores are all -inf, and NaN for one with NaN or +inf.
template <typename T, typename Real>
void RewriteUndefinedRows(const Problem& problem, ZeroRows zero_rows, const bool* is_ordinary) {
  Scratch scratch;
  Real* results = scratch.Take<Real>(problem.value_size);
  const auto* log_sum = static_cast<const Real*>(problem.log_sum_exp.rows.data);
  for (int64_t group = 0; group < problem.groups; ++group) {
    bool has_results = false;
    for (int64_t row = 0; row < problem.rows(); ++row, ++log_sum) {
      if (std::isfinite(*log_sum) || (*log_sum != -INFINITY && zero_rows != kZeroNanRows)) continue;
      if (!has_results) {
        std::fill_n(results, problem.value_size, zero_rows == kNoZeroRows ? NAN : 0);
        if (!is_ordinary[group]) WeighByZeros<T>(problem, group, results);
        has_results = true;
      }
      const Rows output = problem.RowsOf(problem.output, group);
      const auto write = [&](auto type) {
        using Stored = decltype(type);
        std::transform(results, results + problem.value_size,
                       static_cast<Stored*>(output.data) + output.Offset(row),
                       [](Real result) { return static_cast<Stored>(result); });
      };
      output.dtype == TypeFlagOf<T>() ? write(T{}) : write(Real{});
    }
  }
}

}  // namespace

void RunSpelledAttention(Problem problem, const attention::Spelling& spelling, ZeroRows zero_rows) {
  if (problem.keys == 0) return RunAttention(problem);
  const int dtype = problem.query.rows.dtype;
  Scratch scratch;
  problem.log_sum_exp = TakeLogSums(problem, scratch);
  bool* is_ordinary = scratch.Take<bool>(problem.groups);
  bool* is_spelled = scratch.Take<bool>(problem.groups);
  std::fill_n(is_ordinary, problem.groups, false);
  if (GainsFromCheck(problem, spelling)) FindOrdinaryGroups(problem, is_ordinary);

  const auto run = [&](const bool* chosen) {
    problem.chosen_groups = chosen;
    if (std::count(chosen, chosen + problem.groups, true) > 0) RunAttention(problem);
  };
  run(is_ordinary);
  const bool skipped_finite_fills = IsCausal(problem) && std::isfinite(spelling.fill);
  for (int64_t group = 0; group < problem.groups; ++group) {
    is_spelled[group] =
        !is_ordinary[group] || (skipped_finite_fills && !FillsHaveNoWeight(problem, group));
  }
  problem.spelling = &spelling;
  problem.diagonal = attention::Band::kUnbounded;
  run(is_spelled);

  const auto rewrite = dtype == kFloat64    ? RewriteUndefinedRows<double, double>
                       : dtype == kFloat16  ? RewriteUndefinedRows<Float16, float>
                       : dtype == kBfloat16 ? RewriteUndefinedRows<Bfloat16, float>
                                            : RewriteUndefinedRows<float, float>;
  rewrite(problem, zero_rows, is_ordinary);
}

}  // namespace dnnl_ops
