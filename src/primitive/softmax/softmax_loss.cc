// SoftmaxOutput's gradient. One vector pass treats every class as a wrong one; then the labelled
// class of each row, and the ignored rows, are put right.
#include <algorithm>
#include <cmath>

#include "primitive/elements.h"
#include "primitive/elementwise/eltwise.h"
#include "primitive/softmax/softmax.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

template <typename T>
bool IsIgnored(T label, double ignore_label) {
  return std::trunc(label) == std::trunc(ignore_label);
}

template <typename T>
void HardLabelGradient(const AxisShape& shape, const SoftmaxLoss& loss, const T* y, const T* labels,
                       T* dx) {
  // Calls body(row, offset of its first element, offset of its labelled one or -1).
  const auto for_each_row = [&](const auto& body) {
    for (int64_t slice = 0, row = 0; slice < shape.outer; ++slice) {
      for (int64_t column = 0; column < shape.inner; ++column, ++row) {
        const int64_t start = slice * shape.axis * shape.inner + column;
        const double label = labels[row];
        const bool in_range = label > -1 && label < static_cast<double>(shape.axis);
        body(row, start, in_range ? start + static_cast<int64_t>(label) * shape.inner : -1);
      }
    }
  };
  // dx may be y, and with one class it may be the labels.
  Scratch scratch;
  T* labelled = scratch.Take<T>(shape.rows());
  labels = std::copy_backward(labels, labels + shape.rows(),
                              scratch.Take<T>(shape.rows()) + shape.rows());
  for_each_row([&](int64_t row, int64_t, int64_t at) { labelled[row] = at < 0 ? 0 : y[at]; });
  const double wrong_target = loss.smoothing / static_cast<double>(Max(shape.axis - 1, 1));
  RunScaledDifference(TypeFlagOf<T>(), y, nullptr, wrong_target, loss.scale, dx, shape.size());
  for_each_row([&](int64_t row, int64_t start, int64_t at) {
    if (loss.use_ignore && IsIgnored(labels[row], loss.ignore_label)) {
      for (int64_t i = 0; i < shape.axis; ++i) dx[start + i * shape.inner] = 0;
    } else if (at >= 0) {
      dx[at] = static_cast<T>((labelled[row] - (1 - loss.smoothing)) * loss.scale);
    }
  });
}

}  // namespace

void RunSoftmaxLossGradient(int dtype, const AxisShape& shape, const SoftmaxLoss& loss,
                            const void* y, const void* labels, void* dx) {
  if (shape.size() == 0) return;
  if (loss.soft_labels)
    return RunScaledDifference(dtype, y, labels, 0, loss.scale, dx, shape.size());
  WithFloatType(dtype, [&](auto type) {
    using T = decltype(type);
    HardLabelGradient(shape, loss, static_cast<const T*>(y), static_cast<const T*>(labels),
                      static_cast<T*>(dx));
  });
}

int64_t CountValidLabels(int dtype, const void* labels, int64_t count, double ignore_label) {
  int64_t valid = 0;
  WithFloatType(dtype, [&](auto type) {
    const auto* first = static_cast<const decltype(type)*>(labels);
    valid = std::count_if(first, first + count,
                          [&](auto label) { return !IsIgnored(label, ignore_label); });
  });
  return valid;
}

}  // namespace dnnl_ops
