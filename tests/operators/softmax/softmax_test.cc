// softmax, log_softmax, SoftmaxOutput and softmax_cross_entropy.
#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/softmax.h"
#include "harness/harness.h"
#include "harness/rows.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

struct Options {
  bool log = false;
  double temperature = 1;
  // For each row; empty means whole rows.
  Values lengths = {};

  dim_t Length(const Rows& rows, dim_t row) const {
    return lengths.empty() ? rows.length : static_cast<dim_t>(lengths[row]);
  }
};

Expected Softmax(const Tensor& x, const Rows& rows, const Options& options = {}) {
  Tensor y(x.shape, 0.0);
  for (dim_t row = 0; row < rows.count; ++row) {
    const dim_t length = options.Length(rows, row);
    double largest = -INFINITY;
    for (dim_t i = 0; i < length; ++i) largest = std::max(largest, x[rows.At(row, i)]);
    const auto exponent = [&](dim_t i) {
      return (x[rows.At(row, i)] - largest) / options.temperature;
    };
    double sum = 0;
    for (dim_t i = 0; i < length; ++i) sum += std::exp(exponent(i));
    for (dim_t i = 0; i < length; ++i) {
      y[rows.At(row, i)] = options.log ? exponent(i) - std::log(sum) : std::exp(exponent(i)) / sum;
    }
  }
  // A probability far below the average carries the rounding of its large exponent.
  return {y, rows.length, options.log ? 1 : 1.0 / static_cast<double>(rows.length)};
}

Expected SoftmaxGradient(const Tensor& dy, const Tensor& y, const Rows& rows,
                         const Options& options) {
  Tensor dx(y.shape, 0.0);
  double magnitude = 0;
  for (dim_t row = 0; row < rows.count; ++row) {
    const dim_t length = options.Length(rows, row);
    double sum = 0;
    for (dim_t i = 0; i < length; ++i) {
      sum += dy[rows.At(row, i)] * (options.log ? 1 : y[rows.At(row, i)]);
    }
    for (dim_t i = 0; i < length; ++i) {
      const dim_t at = rows.At(row, i);
      dx[at] = (options.log ? dy[at] - std::exp(y[at]) * sum : y[at] * (dy[at] - sum)) /
               options.temperature;
      magnitude =
          std::max(magnitude, options.log ? 1 + std::exp(y[at]) * std::sqrt(length) : y[at]);
    }
  }
  return {dx, rows.length, magnitude / options.temperature};
}

enum class Form { kPlain, kNonFinite, kEmpty, kLengths, kOtherType, kMaskedRows };

Case MakeCase(Random& random, Form form) {
  auto [shape, axis, spelling] = DrawRows(random);
  if (form == Form::kEmpty) shape[static_cast<int>(random.Int(0, shape.ndim() - 1))] = 0;
  const Rows rows(shape, axis);
  Options options = {form != Form::kLengths && form != Form::kMaskedRows && random.OneIn(2)};
  Attributes attributes;
  if (axis != shape.ndim() - 1 || random.OneIn(2)) attributes["axis"] = spelling;
  if (random.OneIn(3)) {
    options.temperature = random.Pick({0.7, 1.0, 3.0, 100.0});
    attributes["temperature"] = Text(options.temperature);
  }

  Tensor x = random.Normal(shape, random.Pick({1.0, 2.0}), random.Pick({0.0, 0.0, 200.0, -200.0}));
  if (form == Form::kNonFinite) random.Poison(&x);
  std::vector<dim_t> masked;
  for (dim_t row = 0; form == Form::kMaskedRows && row < rows.count; row += random.Int(1, 5)) {
    for (dim_t i = 0; i < rows.length; ++i) x[masked.emplace_back(rows.At(row, i))] = -INFINITY;
  }
  if (form == Form::kMaskedRows) {
    attributes["zero_masked_rows"] = "True";
    // NaN stays NaN, even beside nothing but -inf.
    if (random.OneIn(3)) {
      x[0] = NAN;
      masked.erase(masked.begin(), masked.begin() + rows.length);
    }
  }
  std::vector<Tensor> inputs = {x};
  if (form == Form::kLengths) {
    attributes["use_length"] = "True";
    TShape others;
    for (int i = 0; i < shape.ndim(); ++i) {
      if (i != axis) others.push_back(shape[i]);
    }
    Tensor& lengths = inputs.emplace_back(shape.ndim() == 1 ? TShape{1} : others, 0.0);
    lengths.dtype = random.Pick({kInt32, kInt64});
    for (double& length : lengths.values) length = static_cast<double>(random.Int(0, rows.length));
    options.lengths = lengths.values;
  }

  const std::string op = options.log ? "log_softmax" : "softmax";
  Call forward = {op,
                  attributes,
                  options.log ? Unary<DNNLLogSoftmaxForward> : Unary<DNNLSoftmaxForward>,
                  inputs,
                  {Softmax(x, rows, options)}};
  for (const dim_t at : masked) forward.outputs[0].tensor[at] = 0;
  if (form == Form::kNonFinite || form == Form::kMaskedRows) return {forward};
  Tensor dy = random.Normal(shape);
  Tensor y = forward.outputs[0].tensor;
  if (form == Form::kOtherType) {
    y.dtype = dy.dtype = forward.outputs[0].tensor.dtype =
        random.Pick({kFloat16, kFloat32, kFloat64});
    forward.attributes["dtype"] = TypeName(y.dtype);
    forward.outputs[0].computed_in = random.dtype();
    for (double& value : dy.values) value = RoundTo(y.dtype, value);
  }
  // The reference must start from the same numbers as the kernel, since exp magnifies a rounding.
  const int stored = form == Form::kOtherType ? y.dtype : random.dtype();
  for (double& value : y.values) value = RoundTo(stored, value);

  Call backward = {"_backward_" + op,
                   forward.attributes,
                   options.log ? DNNLLogSoftmaxBackward : DNNLSoftmaxBackward,
                   {dy, y},
                   {SoftmaxGradient(dy, y, rows, options)}};
  if (form == Form::kLengths || form == Form::kOtherType) {
    backward.inputs.insert(backward.inputs.begin() + 1, inputs.begin(), inputs.end());
  }
  if (form == Form::kLengths) {
    forward.function = nullptr;
    Tensor zeros = inputs[1];
    zeros.values.assign(zeros.size(), 0);
    backward.outputs.push_back(Exactly(zeros));
  }
  return {forward, backward, form != Form::kOtherType};
}

Case SoftmaxOutputCase(Random& random) {
  const int rank = static_cast<int>(random.Int(2, 4));
  const TShape shape = random.Shape(rank, random.Pick({100, 1000, 20'000}));
  const bool multi_output = random.OneIn(3);
  const bool preserve_shape = random.OneIn(2);
  const Rows rows =
      multi_output ? Rows(shape, 1) : Rows(shape, preserve_shape ? rank - 1 : 1, rank);
  // A hard label has a class for each vector along the last axis, so flattened rows take soft ones.
  const bool soft = random.OneIn(4) || (!multi_output && !preserve_shape && rank > 2);
  const bool use_ignore = random.OneIn(2);
  const double ignored = random.Pick({-1, 0, 1});
  const double grad_scale = random.Pick({1.0, 0.5, 3.0});
  const double alpha = rows.length > 1 && random.OneIn(3) ? 0.125 : 0;
  const std::string normalization = random.Pick({"null", "batch", "valid"});
  const Attributes attributes = {
      {"multi_output", Flag(multi_output)}, {"preserve_shape", Flag(preserve_shape)},
      {"use_ignore", Flag(use_ignore)},     {"ignore_label", Text(ignored)},
      {"grad_scale", Text(grad_scale)},     {"smooth_alpha", Text(alpha)},
      {"normalization", normalization}};

  const Tensor x = random.Normal(shape);
  const Expected y = Softmax(x, rows);
  Tensor label = random.Normal(shape, 0.1, 0.5);
  Tensor dx = y.tensor;
  if (soft) {
    for (dim_t i = 0; i < dx.size(); ++i) dx[i] = (dx[i] - label[i]) * grad_scale;
  } else {
    TShape label_shape(shape.begin(), shape.end() - 1);
    if (multi_output) {
      label_shape = shape;
      label_shape[1] = 1;
      // With one class, that shape would be x's own and mean soft labels.
      if (rows.length == 1 || random.OneIn(2)) {
        label_shape = TShape(shape.begin() + 1, shape.end());
        label_shape[0] = shape[0];
      } else if (random.OneIn(2)) {
        label_shape = {shape[0], rows.inner};
      }
    }
    label = Tensor(label_shape, 0.0);
    double valid = 0;
    for (double& value : label.values) {
      value = use_ignore && random.OneIn(4) ? ignored
                                            : static_cast<double>(random.Int(0, rows.length - 1));
      value = RoundTo(random.dtype(), value);  // A 16-bit type cannot name every class.
      valid += value != ignored;
    }
    double divisor = static_cast<double>(normalization == "batch" ? rows.count : rows.inner);
    if (normalization == "valid") divisor = std::max(valid, 1.0);
    const double smoothing = multi_output ? 0 : alpha;
    for (dim_t row = 0; row < rows.count; ++row) {
      for (dim_t i = 0; i < rows.length; ++i) {
        const double target = label[row] == static_cast<double>(i)
                                  ? 1 - smoothing
                                  : smoothing / std::max<double>(rows.length - 1, 1);
        double& value = dx[rows.At(row, i)];
        value = use_ignore && label[row] == ignored ? 0 : (value - target) * grad_scale / divisor;
      }
    }
  }

  double magnitude = 0;
  for (const double value : dx.values) magnitude = std::max(magnitude, std::abs(value));
  Expected dlabel = Exactly({label.shape, 0.0});
  return {{"SoftmaxOutput", attributes, DNNLSoftmaxOutputForward, {x, label}, {y}},
          Call{"_backward_SoftmaxOutput",
               attributes,
               nullptr,
               {y.tensor, label},
               {{dx, 1, magnitude}, dlabel}},
          false};
}

Case CrossEntropyCase(Random& random) {
  TShape shape = random.Shape(2, random.Pick({100, 1000, 60'000}));
  if (random.OneIn(20)) shape[0] = 0;
  const Rows rows(shape, 1);
  const Tensor x = random.Normal(shape), dy = random.Normal({1});
  const Tensor logs = Softmax(x, rows, {true}).tensor;
  Tensor label({shape[0]}, 0.0);
  label.dtype = random.Pick<int>({kCaseType, kFloat32, kInt32, kInt64});
  Tensor loss({1}, 0.0), dx = logs;
  for (double& value : dx.values) value = std::exp(value) * dy[0];
  for (dim_t row = 0; row < shape[0]; ++row) {
    // A 16-bit type cannot name every class.
    const dim_t right = random.Int(0, std::min<dim_t>(shape[1] - 1, label.dtype < 0 ? 255 : 1e6));
    label[row] = static_cast<double>(right);
    loss[0] -= logs[rows.At(row, right)];
    dx[rows.At(row, right)] -= dy[0];
  }
  Tensor dlabel = label;
  dlabel.values.assign(label.size(), 0);
  return {{"softmax_cross_entropy", {}, nullptr, {x, label}, {{loss, shape[1], 1}}},
          Call{"_backward_softmax_cross_entropy",
               {},
               nullptr,
               {dy, x, label},
               {{dx, shape[1], std::abs(dy[0]) / static_cast<double>(shape[1])}, Exactly(dlabel)}},
          false};
}

Coverage Check(int count, Form form) {
  return CheckCases(count, [&](Random& random) { return MakeCase(random, form); });
}

SUITE_ON_EACH_ISA(Softmaxes);

TEST_P(Softmaxes, AnyAxisAndTemperature) { ExpectReached(Check(150, Form::kPlain)); }
TEST_P(Softmaxes, NonFiniteData) { Check(60, Form::kNonFinite); }
TEST_P(Softmaxes, Empty) { Check(10, Form::kEmpty); }
TEST_P(Softmaxes, ZeroMaskedRows) { Check(21, Form::kMaskedRows); }
TEST_P(Softmaxes, UseLength) { Check(40, Form::kLengths); }
TEST_P(Softmaxes, OutputOfAnotherType) { Check(25, Form::kOtherType); }
TEST_P(Softmaxes, SoftmaxOutput) { CheckCases(80, SoftmaxOutputCase); }
TEST_P(Softmaxes, CrossEntropy) { ExpectReached(CheckCases(60, CrossEntropyCase), {"softmax"}); }

TEST(CrossEntropy, AtItsEdges) {
  const auto loss = [](const Values& scores, double label) {
    const Arrays inputs = {ToArray({{1, 2}, scores}), ToArray({{1}, label})};
    return ValuesOf(Invoke(MakeAttrs("softmax_cross_entropy"), {}, inputs)[0])[0];
  };
  EXPECT_NEAR(loss({0, 100}, 0), -std::log(1e-8), 1e-5);
  EXPECT_NEAR(loss({0, 20}, 1), std::exp(-20), 1e-14);
  EXPECT_EQ(loss({0, -INFINITY}, 0), 0);
  EXPECT_TRUE(std::isnan(loss({0, NAN}, 0)));
  EXPECT_ERROR(loss({0, 0}, 2), "softmax_cross_entropy", "index 2 is out of range");
  EXPECT_ERROR(loss({0, 0}, -1), "index -1");
}

}  // namespace
}  // namespace dnnl_ops::test
