// Softmax along the rows of dense floating arrays. Outputs are overwritten, and an output may be
// exactly one of the inputs of its size.
#pragma once

#include <cstdint>

#include "kernels/axis_shape.h"

namespace dnnl_ops {

struct SoftmaxOptions {
  bool log = false;
  // The exponent is (x - row maximum) / temperature. A negative one needs float32 or float64.
  double temperature = 1;
  // Null, or an (outer, inner) array of row lengths, which are clamped to [0, axis]. Positions at
  // or past a row's length take no part, and are 0 in y and dx.
  // The arrays are then float32 or float64.
  const int64_t* lengths = nullptr;
  // Without `log`: a row of -inf gives zeros instead of NaN.
  bool zero_masked_rows = false;
};

void RunSoftmax(int dtype, const AxisShape& shape, const SoftmaxOptions& options, const void* x,
                void* y);

void RunSoftmaxBackward(int dtype, const AxisShape& shape, const SoftmaxOptions& options,
                        const void* dy, const void* y, void* dx);

// SoftmaxOutput's gradient is dx = (y - target) * scale.
struct SoftmaxLoss {
  // grad_scale over the normalisation, which is the caller's to work out.
  double scale = 1;
  // Soft labels have y's shape and are the target; the fields below then play no part. Hard labels
  // are an (outer, inner) array of classes, with any fraction dropped. The target is 1 - smoothing
  // for a row's class, if it has such a class, and smoothing / (axis - 1) for the others.
  bool soft_labels = false;
  double smoothing = 0;
  // Rows labelled `ignore_label` get a zero gradient.
  bool use_ignore = false;
  double ignore_label = -1;
};

// Labels have y's type, which is float32 or float64.
void RunSoftmaxLossGradient(int dtype, const AxisShape& shape, const SoftmaxLoss& loss,
                            const void* y, const void* labels, void* dx);

// The sum over the rows of -log_softmax(x)[label], each at most `most_per_row`. x is float32 or
// float64, and the labels are in range.
double RunCrossEntropy(int dtype, int64_t rows, int64_t classes, const void* x,
                       const int64_t* labels, double most_per_row);
// dx = (softmax(x) - one_hot(labels)) * scale.
void RunCrossEntropyBackward(int dtype, int64_t rows, int64_t classes, const void* x,
                             const int64_t* labels, double scale, void* dx);

// How many hard labels are not `ignore_label`, for the normalisation "valid".
int64_t CountValidLabels(int dtype, const void* labels, int64_t count, double ignore_label);

}  // namespace dnnl_ops
