#include "runtime/scratch.h"

#include <cstdint>

#include "harness/emulator.h"
#include "harness/layers.h"
#include "harness/suite.h"

namespace dnnl_ops::test {
namespace {

struct Peaks {
  size_t forward;
  size_t backward;
};

Peaks PeaksOf(const Layer& layer) {
  const Arrays backward_inputs = layer.BackwardInputs();
  Scratch::TakePeakBytes();
  Invoke(layer.attrs, {true, true}, layer.inputs);
  const size_t forward = Scratch::TakePeakBytes();
  Invoke(layer.BackwardAttrs(), {true, true}, backward_inputs);
  return {forward, Scratch::TakePeakBytes()};
}

TEST(ScratchMemory, OfAConvolutionDoesNotGrowWithTheBatch) {
  if (UnderEmulator()) GTEST_SKIP() << "it takes many minutes under an emulator";
  const SettingsGuard guard;
  SetNumThreads(1);
  // Weight gradients keep a bounded number of partial sums. These images are small: 64 of them have
  // the pixels of five of 56x56, by when that bound is reached.
  const std::vector<Layer> few = WeightedLayers(64);
  const std::vector<Layer> many = WeightedLayers(256);
  for (const MathMode mode : {MathMode::kFast, MathMode::kStrict}) {
    SetMathMode(mode);
    for (size_t i = 0; i < few.size(); ++i) {
      if (few[i].op == "FullyConnected") continue;
      const Peaks small = PeaksOf(few[i]);
      const Peaks large = PeaksOf(many[i]);
      // Blocks are evened out over the work, so their size wanders a little.
      EXPECT_LE(large.forward, small.forward * 5 / 4) << few[i].name;
      EXPECT_LE(large.backward, small.backward * 5 / 4) << few[i].name;
    }
  }
}

TEST(ScratchMemory, IsAlignedAndKeepsItsPlaceWhileTheArenaGrows) {
  Scratch::TakePeakBytes();
  Scratch outer;
  int* kept = outer.Take<int>(1);
  *kept = 7;
  constexpr size_t kLarge = Scratch::kRetainedBytes + 1;
  {
    Scratch inner;
    auto* large = inner.Take<char>(kLarge);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(large) % 64, 0u);
    large[0] = large[kLarge - 1] = 1;
  }
  EXPECT_EQ(*kept, 7);
  EXPECT_GT(Scratch::TakePeakBytes(), kLarge);
}

}  // namespace
}  // namespace dnnl_ops::test
