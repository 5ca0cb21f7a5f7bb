// With r = 1 / sqrt(sum(x * x) + eps) over a row, y = r * x and dx = r * dy - r^3 * sum(x * dy) *
// x. The sums are float64, so that no square of a float32 overflows.
#include "dnnl_ops/ops/l2_normalization.h"

#include <algorithm>
#include <cmath>

#include "operator/indexing/arrays.h"
#include "operator/prelude.h"
#include "primitive/elements.h"

namespace dnnl_ops {
namespace {

// How many neighbouring rows are summed side by side.
constexpr int64_t kStrip = 64;

std::any Parse(Fields& fields) {
  L2NormalizationParam param;
  fields.Optional("eps", param.eps, "Added to the sum of squares.");
  fields.Optional("mode", param.mode,
                  "The sum is over all axes but the first (instance), over axis 1 (channel), or "
                  "over all but the first two (spatial).",
                  {{"instance", l2_normalization::kInstance},
                   {"channel", l2_normalization::kChannel},
                   {"spatial", l2_normalization::kSpatial}});
  fields.Fill(param);
  return param;
}

Signature BackwardSignature(const NodeAttrs& /*attrs*/) {
  return {{"out_grad data", 2}, {"data_grad", 1}};
}

void Shapes(Node& node) {
  SameShapes(node);
  const int mode = node.param<L2NormalizationParam>().mode;
  Require(mode >= l2_normalization::kInstance && mode <= l2_normalization::kSpatial, "mode ", mode,
          " is unknown");
  const int least_rank = mode == l2_normalization::kInstance ? 1 : 2;
  Require(node.Shape(0).ndim() >= least_rank, "data has shape ", node.Shape(0),
          ", but this mode needs at least ", least_rank, " axes");
}

// The sums of a * b along `width` neighbouring rows.
template <typename T>
void SumProducts(const AxisShape& rows, int64_t width, const T* a, const T* b, double* sums) {
  std::fill_n(sums, width, 0);
  if (rows.inner == 1) {
    double sum = 0;
    for (int64_t j = 0; j < rows.axis; ++j) sum += double{a[j]} * b[j];
    sums[0] = sum;
    return;
  }
  for (int64_t j = 0; j < rows.axis * rows.inner; j += rows.inner) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) sums[i] += double{a[j + i]} * b[j + i];
  }
}

// The forward pass if dy is null.
template <typename T>
void NormalizeStrip(const AxisShape& rows, int64_t width, double eps, const T* x, const T* dy,
                    T* result) {
  double scales[kStrip];
  double slopes[kStrip];
  SumProducts(rows, width, x, x, scales);
  for (int64_t i = 0; i < width; ++i) scales[i] = 1 / std::sqrt(scales[i] + eps);
  if (dy != nullptr) {
    SumProducts(rows, width, x, dy, slopes);
    for (int64_t i = 0; i < width; ++i) slopes[i] *= scales[i] * scales[i];
  }
  for (int64_t j = 0; j < rows.axis * rows.inner; j += rows.inner) {
    for (int64_t i = 0; i < width; ++i) {
      const double value = dy != nullptr ? dy[j + i] - slopes[i] * x[j + i] : x[j + i];
      result[j + i] = static_cast<T>(scales[i] * value);
    }
  }
}

void Run(Call& call) {
  const auto& param = call.param<L2NormalizationParam>();
  const TShape& shape = call.Shape(0);
  const Form form = shape.ndim() > 2 ? PlainOrChannelsLast(call) : Form::Plain();
  const int64_t sample = call.Size(0) / shape[0];
  AxisShape rows = {shape[0], sample, 1};
  if (param.mode == l2_normalization::kChannel) rows = form.RowsAlong(shape, 1);
  if (param.mode == l2_normalization::kSpatial) {
    rows = form.is_plain() ? AxisShape{shape[0] * shape[1], sample / shape[1], 1}
                           : AxisShape{shape[0], sample / shape[1], shape[1]};
  }
  WithFloatType(call.dtype(), [&](auto type) {
    using T = decltype(type);
    const auto* x = static_cast<const T*>(call.Read(call.input_count() - 1, form));
    const auto* dy = call.input_count() > 1 ? static_cast<const T*>(call.Read(0, form)) : nullptr;
    auto* result = static_cast<T*>(call.Write(0, form));
    ParallelFor(rows.rows(), 4 * rows.size(), [&](int64_t begin, int64_t end) {
      ForEachOuter(begin, end, rows.inner, [&](int64_t outer, Range part) {
        for (int64_t column = part.begin; column < part.end; column += kStrip) {
          const int64_t first = outer * rows.axis * rows.inner + column;
          NormalizeStrip(rows, Min(kStrip, part.end - column), param.eps, x + first,
                         dy != nullptr ? dy + first : nullptr, result + first);
        }
      });
    });
  });
}

}  // namespace

constexpr Op kL2NormalizationOp = {"L2Normalization",
                                   "",
                                   "data / sqrt(sum(data^2) + eps).",
                                   traits::kInherit,
                                   Parse,
                                   UnarySignature,
                                   Shapes,
                                   SameFloatTypes,
                                   Widened<Run>};

constexpr Op kL2NormalizationBackwardOp = {"_backward_L2Normalization",
                                           "",
                                           "The gradient of L2Normalization.",
                                           traits::kInherit.Backward(),
                                           Parse,
                                           BackwardSignature,
                                           Shapes,
                                           SameFloatTypes,
                                           Widened<Run>};

OpList L2NormalizationOperators() { return {&kL2NormalizationOp, &kL2NormalizationBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLL2NormalizationForward, kL2NormalizationOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLL2NormalizationBackward, kL2NormalizationBackwardOp)

}  // namespace dnnl_ops
