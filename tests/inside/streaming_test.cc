// Arrays that outgrow the caches are written with streaming stores, which need aligned addresses.
// The harness's cases are too small to reach them.
#include <algorithm>
#include <cmath>

#include "harness/operand.h"
#include "harness/suite.h"
#include "primitive/elements.h"

namespace dnnl_ops::test {
namespace {

SUITE_ON_EACH_ISA(LargeStreams);

TEST_P(LargeStreams, WriteEveryElementOfAMisalignedArray) {
  dim_t count = 1021;
  while (!CurrentTuning().OutgrowsCaches(2 * count * dim_t{sizeof(float)})) count += count / 32 * 2;
  const NDArray x = WrapGuarded(Layout::Plain({count}), kFloat32, true);
  const NDArray padded = WrapGuarded(Layout::Plain({count + 2}), kFloat32, false);
  const NDArray y = padded.Slice(1, count + 1);
  float* in = x.Write().data<float>();
  float* out = y.Write().data<float>();
  for (dim_t i = 0; i < count; ++i) in[i] = static_cast<float>(i % 9973 - 5000);

  const auto check = [&](const char* op, const NodeAttrs& attrs, const std::vector<NDArray>& inputs,
                         float (*formula)(float)) {
    for (const int threads : {1, 3}) {
      SetNumThreads(threads);
      std::fill_n(out, count, NAN);
      Invoke(attrs, {}, inputs, {kWriteTo}, {y});
      dim_t right = 0;
      while (right < count && out[right] == formula(in[right])) ++right;
      EXPECT_EQ(right, count) << op << " on " << threads << " threads";
      EXPECT_TRUE(out[-1] == 0 && out[count] == 0) << op << " on " << threads << " threads";
    }
  };
  const auto relu = [](float value) { return std::max(value, 0.0f); };
  check("copy", MakeAttrs("_copy"), {x}, [](float value) { return value; });
  check("sum", MakeAttrs("elemwise_add"), {x, x}, [](float value) { return 2 * value; });
  check("relu", MakeAttrs("Activation", {{"act_type", "relu"}}), {x}, relu);
  check("its gradient", MakeAttrs("_backward_Activation", {{"act_type", "relu"}}), {x, x}, relu);
}

}  // namespace
}  // namespace dnnl_ops::test
