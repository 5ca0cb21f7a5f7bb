#include "harness/emulator.h"
#include "harness/suite.h"
#include "harness/tensor.h"
#include "runtime/scratch.h"

namespace dnnl_ops::test {
namespace {

struct Peaks {
  size_t forward;
  size_t backward;
};

// One head, as views of a fused (length, query key or value, heads, size) array.
Peaks PeaksAt(dim_t length) {
  const NDArray fused = NDArray(TShape{length, 3, 1, 64}, kBfloat16).Transpose({1, 2, 0, 3});
  const std::unordered_map<std::string, std::string> causal = {{"causal", "top_left"}};
  Scratch::TakePeakBytes();
  const std::vector<NDArray> outputs =
      Invoke(MakeAttrs("Attention", causal), {}, {fused.At(0), fused.At(1), fused.At(2)});
  const size_t forward = Scratch::TakePeakBytes();
  Invoke(MakeAttrs("_backward_Attention", causal), {},
         {outputs[0], fused.At(0), fused.At(1), fused.At(2), outputs[0], outputs[1]});
  const size_t backward = Scratch::TakePeakBytes();
  testing::Test::RecordProperty(Text("bytes_at_", length),
                                Text(forward, " forward, ", backward, " backward"));
  return {forward, backward};
}

TEST(ScratchMemory, OfAttentionIsConstantForwardAndLinearBackward) {
  if (UnderEmulator()) GTEST_SKIP() << "it takes many minutes under an emulator";
  const SettingsGuard guard;
  SetNumThreads(1);
  Peaks shorter = PeaksAt(2048);
  for (const dim_t length : {4096, 8192}) {
    const Peaks longer = PeaksAt(length);
    EXPECT_EQ(longer.forward, shorter.forward) << length;
    EXPECT_LE(longer.backward, 2 * shorter.backward) << length;
    shorter = longer;
  }
  // The scores would take 256 MiB, and a float32 copy of the keys 2 MiB.
  EXPECT_LT(shorter.forward, size_t{1} << 20);
  EXPECT_LT(shorter.backward, size_t{40} << 20);
}

}  // namespace
}  // namespace dnnl_ops::test
