// Runs each row kernel on shapes that reach every traversal of kernels/rows and primitive/rows. The
// float64 path, which walks one element at a time, gives the expected values; the operator tests
// hold both paths to the definitions.
#include <cmath>
#include <functional>

#include "guarded.h"
#include "harness/suite.h"
#include "primitive/elementwise/eltwise.h"
#include "primitive/movement/sum.h"
#include "primitive/norm/layer_norm.h"
#include "primitive/softmax/softmax.h"

namespace dnnl_ops::test {
namespace {

SUITE_ON_EACH_ISA(RowKernels);

// Arrays of the full size, of a number per position on the axis, and of a number per row.
struct Arrays {
  int dtype;
  AxisShape shape;
  void *a, *b, *gamma, *beta, *mean, *std_dev;
};
using Kernel = std::function<void(const Arrays&)>;

// All arrays after the call, joined.
template <typename T>
std::vector<double> RunOn(const AxisShape& shape, const Kernel& kernel) {
  Random random(shape.size());
  const auto draw = [&](dim_t size, double least) {
    std::vector<T> values(size);
    for (T& value : values) value = static_cast<T>(least + random.Int(0, 4096) / 1024.0);
    return Guarded<T>(values);
  };
  const Guarded<T> arrays[] = {draw(shape.size(), -2), draw(shape.size(), -3),
                               draw(shape.axis, -2),   draw(shape.axis, -2),
                               draw(shape.rows(), -2), draw(shape.rows(), 1)};
  kernel({TypeFlagOf<T>(), shape, arrays[0].data(), arrays[1].data(), arrays[2].data(),
          arrays[3].data(), arrays[4].data(), arrays[5].data()});
  std::vector<double> all;
  for (const Guarded<T>& array : arrays) {
    for (const T value : array.values()) all.push_back(value);
  }
  return all;
}

void CheckOnEveryTraversal(const Kernel& kernel) {
  constexpr AxisShape kShapes[] = {{1, 1, 1},    {3, 7, 1},     {37, 2, 1},   {2100, 3, 1},
                                   {901, 10, 1}, {18, 23, 1},   {131, 67, 1}, {8, 128, 1},
                                   {70, 601, 1}, {1, 40003, 1}, {5, 3, 2},    {700, 5, 7},
                                   {3, 33, 3},   {2, 2500, 5},  {1, 40, 19},  {7, 40, 19},
                                   {2, 21, 64},  {3, 21, 1031}, {2, 300, 70}, {1, 1, 40003}};
  for (const AxisShape& shape : kShapes) {
    SCOPED_TRACE(testing::Message() << shape.outer << "x" << shape.axis << "x" << shape.inner);
    SetNumThreads(1);
    const std::vector<double> expected = RunOn<double>(shape, kernel);
    const std::vector<double> got = RunOn<float>(shape, kernel);
    // Rounding errors add up like a random walk over the longer kind of sum.
    const double tolerance = 2e-6 * std::sqrt(4 + std::max(shape.axis, shape.rows()));
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_NEAR(got[i], expected[i], tolerance * (1 + std::fabs(expected[i]))) << "at " << i;
    }
    SetNumThreads(3);
    EXPECT_TRUE(RunOn<float>(shape, kernel) == got);
  }
}

TEST_P(RowKernels, Softmax) {
  for (const bool log : {false, true}) {
    CheckOnEveryTraversal([log](const Arrays& x) {
      RunSoftmax(x.dtype, x.shape, {log, 0.7}, x.a, x.a);
    });
    CheckOnEveryTraversal([log](const Arrays& x) {
      RunSoftmax(x.dtype, x.shape, {log}, x.b, x.b);
      RunSoftmaxBackward(x.dtype, x.shape, {log, 0.7}, x.a, x.b, x.a);
    });
  }
}

TEST_P(RowKernels, LayerNorm) {
  CheckOnEveryTraversal([](const Arrays& x) {
    RunLayerNorm(x.dtype, x.shape, {true, false, 0.01, x.gamma, x.beta}, x.b, x.b, x.mean,
                 x.std_dev);
  });
  CheckOnEveryTraversal([](const Arrays& x) {
    RunLayerNormBackward(x.dtype, x.shape, {true, false, 0, x.gamma, nullptr}, x.a, x.b, x.mean,
                         x.std_dev, x.a, x.gamma, x.beta);
  });
}

TEST_P(RowKernels, Channelwise) {
  CheckOnEveryTraversal(
      [](const Arrays& x) { RunPreluBackward(x.dtype, x.shape, x.a, x.b, x.gamma, x.a, x.beta); });
  CheckOnEveryTraversal([](const Arrays& x) {
    RunChannelSum(x.dtype, x.a, x.shape.outer, x.shape.axis, x.shape.inner, x.beta);
  });
}

TEST_P(RowKernels, LayerNormOfAConstantRowIsBeta) {
  for (const float value : {0.0f, 1234.0f, 1234.567f, -3e-7f, 7.7e8f, 1e20f}) {
    for (const AxisShape shape : {AxisShape{5, 256, 1}, {1, 1001, 1}, {40, 7, 1}, {1, 77, 70}}) {
      const std::vector<float> x(shape.size(), value), gamma(shape.axis, 2), beta(shape.axis, 0.5f);
      std::vector<float> y(x.size());
      RunLayerNorm(kFloat32, shape, {true, false, 1e-5, gamma.data(), beta.data()}, x.data(),
                   y.data(), nullptr, nullptr);
      for (const float result : y) {
        ASSERT_NEAR(result, 0.5f, 1e-6) << value << " in rows of " << shape.axis;
      }
    }
  }
}

}  // namespace
}  // namespace dnnl_ops::test
