// Convolution and Deconvolution. Each test draws geometries of one kind and runs them as both
// operators, so that every kernel is met in all three directions, with and without a bias.
#include "harness/harness.h"
#include "operators/conv/convolution_geometry.h"
#include "operators/fusion_case.h"

namespace dnnl_ops::test {
namespace {

Coverage Check(int count, Geometry (*draw)(Random&),
               ConvolutionData data = ConvolutionData::kFinite) {
  return CheckCases(count, [&](Random& random) {
    const Geometry geometry = draw(random);
    return ConvolutionCase(random, geometry, random.OneIn(2), data);
  });
}

const std::vector<std::string> kWinograd = {"winograd:", "winograd-weights"};

// For cases too few to leave the math mode to chance.
void CheckInFastMode(int count, Geometry (*draw)(Random&)) {
  const auto generate = [&](Random& random) {
    const Geometry geometry = draw(random);
    Case made = ConvolutionCase(random, geometry, random.OneIn(2), ConvolutionData::kFinite);
    made.forward.math = made.backward->math = MathMode::kFast;
    return made;
  };
  ExpectReached(CheckCases(count, generate, {kFloat32}), {"winograd:"});
}

Coverage CheckFused(int count, Geometry (*draw)(Random&),
                    ConvolutionData data = ConvolutionData::kFinite) {
  return CheckCases(count, [&](Random& random) {
    const Geometry geometry = draw(random);
    const Case plain = ConvolutionCase(random, geometry, random.OneIn(2), data);
    return FusedCase(random, plain.forward, data == ConvolutionData::kNonFinite);
  });
}

// Only fast math in float32 sums has tiles to leave out, so neither is left to chance.
void CheckFusedUnevenTiles(ConvolutionData data) {
  const auto generate = [&](Random& random) {
    const Geometry geometry = AnyWinograd(random);
    Case plain = ConvolutionCase(random, geometry, random.OneIn(2), data);
    plain.forward.math = MathMode::kFast;
    return FusedCase(random, plain.forward, data == ConvolutionData::kNonFinite);
  };
  ExpectReached(CheckCases(24, generate, {kFloat32, kFloat32, kFloat16}), {"uneven"});
}

SUITE_ON_EACH_PATH(Convolution);

TEST_P(Convolution, Tiny) { Check(100, Tiny); }
TEST_P(Convolution, General) { ExpectReached(Check(40, General), {"direct", "patches-weights"}); }
TEST_P(Convolution, OneTap) { ExpectReached(Check(25, OneTap), {"gemm"}); }
TEST_P(Convolution, LongReduction) { Check(10, LongReduction); }
TEST_P(Convolution, ManyPixels) { Check(10, ManyPixels); }
TEST_P(Convolution, StrideBeyondKernel) { Check(15, SparseWindows); }
TEST_P(Convolution, WidePadding) { Check(15, WidePadding); }
TEST_P(Convolution, Winograd3x3) { ExpectReached(Check(20, Winograd3x3), kWinograd); }
TEST_P(Convolution, WinogradManyTiles) { CheckInFastMode(3, WinogradManyTiles); }
TEST_P(Convolution, WinogradManyChannels) { CheckInFastMode(3, WinogradManyChannels); }
TEST_P(Convolution, WinogradOtherKernels) {
  ExpectReached(Check(35, WinogradOtherKernels), kWinograd);
}
TEST_P(Convolution, WinogradAt2048Channels) { CheckInFastMode(2, With2048Channels); }
TEST_P(Convolution, Depthwise) {
  ExpectReached(Check(50, Depthwise), {"depthwise:", "depthwise-weights"});
}
TEST_P(Convolution, DepthwiseManyChannels) { Check(12, DepthwiseManyChannels); }
TEST_P(Convolution, DepthwiseLongFilter) { Check(10, DepthwiseLongFilter); }
TEST_P(Convolution, WinogradNarrowGroups) { CheckInFastMode(10, WinogradNarrowGroups); }
TEST_P(Convolution, PastTheCaches) { Check(5, PastTheCaches); }
TEST_P(Convolution, DepthwiseMultiplier) {
  ExpectReached(Check(20, DepthwiseMultiplier), {"multiplied:", "multiplied-weights"});
}
TEST_P(Convolution, FusedDepthwiseMultiplier) {
  ExpectReached(CheckFused(15, DepthwiseMultiplier), {"multiplied:"});
}
TEST_P(Convolution, NarrowGroups) { ExpectReached(Check(30, NarrowGroups)); }
TEST_P(Convolution, StridedGroups) { ExpectReached(Check(12, StridedGroups), {"gather-weights"}); }
TEST_P(Convolution, DeepToNarrow) { Check(12, DeepToNarrow); }
TEST_P(Convolution, FewSourceChannels) {
  ExpectReached(Check(30, FewSourceChannels), {"gather:", "gather-weights", "scatter"});
}
TEST_P(Convolution, FewDestinationChannels) {
  ExpectReached(Check(30, FewDestinationChannels), {"mirrored-gather-weights"});
}
TEST_P(Convolution, LongRowOfFewChannels) {
  const auto draw = [](Random& random) {
    const dim_t taps = random.Int(2, 9);
    const Axis axis{random.Int(300, 900), taps, random.Pick({1, 1, 2, 4}), 1, random.Int(0, taps)};
    return Geometry{random.Int(1, 2), 1, random.Int(1, 3), random.Int(6, 12), {axis}};
  };
  ExpectReached(Check(8, draw), {"scatter"});
}
TEST_P(Convolution, NonFiniteDataWithFewDestinationChannels) {
  Check(20, FewDestinationChannels, ConvolutionData::kNonFinite);
}
TEST_P(Convolution, NonFiniteData) { Check(50, AnyKind, ConvolutionData::kNonFinite); }
TEST_P(Convolution, NonFiniteDataInWinograd) {
  ExpectReached(Check(15, AnyWinograd, ConvolutionData::kNonFinite), kWinograd);
}
TEST_P(Convolution, ZeroRegionsInWinograd) {
  ExpectReached(Check(15, AnyWinograd, ConvolutionData::kZeroRegions),
                {"uneven", "winograd-weights"});
}
TEST_P(Convolution, ZeroRegionsInNarrowGroups) {
  Check(6, WinogradNarrowGroups, ConvolutionData::kZeroRegions);
}
TEST_P(Convolution, EmptyBatch) { Check(10, EmptyBatch); }

TEST_P(Convolution, PointwiseInHalfTypes) {
  const auto generate = [](Random& random) {
    Geometry geometry = OneTap(random);
    geometry.groups = 1;
    for (Axis& axis : geometry.axes) axis = {axis.dst};
    return ConvolutionCase(random, geometry, false, ConvolutionData::kFinite);
  };
  ExpectReached(CheckCases(16, generate, {kBfloat16, kFloat16}), {"gemm"});
}

TEST_P(Convolution, DepthwiseInHalfTypes) {
  const auto generate = [](Random& random) {
    const Geometry geometry = random.Pick({Depthwise, Depthwise, DepthwiseManyChannels})(random);
    const bool finite = !random.OneIn(4);
    const Case made =
        ConvolutionCase(random, geometry, random.OneIn(4),
                        finite ? ConvolutionData::kFinite : ConvolutionData::kNonFinite);
    return random.OneIn(3) ? FusedCase(random, made.forward, !finite) : made;
  };
  ExpectReached(CheckCases(30, generate, {kBfloat16, kFloat16}), {"depthwise:"});
}

TEST_P(Convolution, Bfloat16InPairs) {
  if (!MultipliesPairs()) GTEST_SKIP();
  const auto generate = [](Random& random) {
    Geometry geometry = random.Pick({General, General, WidePadding, LongReduction, OneTap})(random);
    geometry.src_channels += geometry.src_channels % 2;
    geometry.dst_channels += geometry.dst_channels % 2;
    Case made = ConvolutionCase(random, geometry, random.OneIn(2), ConvolutionData::kFinite);
    made.forward.math = made.backward->math = MathMode::kFast;
    return random.OneIn(3) ? FusedCase(random, made.forward, false) : made;
  };
  ExpectReached(CheckCases(50, generate, {kBfloat16}),
                {HasAmx() ? "windows-amx" : "direct-pairs", HasAmx() ? "gemm-amx" : "gemm-pairs"});
}

TEST_P(Convolution, Bfloat16WeightGradientsInPairs) {
  if (!MultipliesPairs() || HasAmx()) GTEST_SKIP();
  const auto generate = [](Random& random) {
    Geometry geometry = random.Pick({General, WidePadding})(random);
    geometry.src_channels = 2 * random.Int(4, 12);
    geometry.dst_channels = random.Int(8, 24);
    Case made = ConvolutionCase(random, geometry, false, ConvolutionData::kFinite);
    made.forward.math = made.backward->math = MathMode::kFast;
    return made;
  };
  ExpectReached(CheckCases(20, generate, {kBfloat16}), {"patches-weights-pairs"});
}

// The taps of such layers are read from a padded copy of the input's lines.
TEST_P(Convolution, Bfloat16InWholeRegisters) {
  if (!HasAmx()) GTEST_SKIP();
  const auto generate = [](Random& random) {
    const auto axis = [&](dim_t dst) {
      const dim_t taps = random.Pick({1, 2, 3, 3, 5});
      return Axis{dst,
                  taps,
                  random.Pick({1, 1, 2}),
                  random.Pick({1, 1, 2}),
                  random.Int(0, taps / 2),
                  0,
                  random.Int(0, 1)};
    };
    Geometry geometry{random.Int(1, 2),
                      random.Pick({1, 1, 2}),
                      random.Pick({32, 64}),
                      random.Pick<dim_t>({32, 8 + random.Size(50)}),
                      {axis(random.Int(3, 14)), axis(random.Int(4, 35))}};
    Case made = ConvolutionCase(random, geometry, random.OneIn(2), ConvolutionData::kFinite);
    made.forward.math = made.backward->math = MathMode::kFast;
    return random.OneIn(3) ? FusedCase(random, made.forward, false) : made;
  };
  ExpectReached(CheckCases(16, generate, {kBfloat16}), {"windows-amx"});
}

TEST_P(Convolution, FusedAnyKind) {
  ExpectReached(CheckFused(80, AnyKind), {"gemm", "direct", "depthwise", "gather"});
}
TEST_P(Convolution, FusedLongReduction) { CheckFused(8, LongReduction); }
TEST_P(Convolution, FusedFewChannels) {
  ExpectReached(CheckFused(25, FewSourceChannels), {"gather", "scatter"});
}
TEST_P(Convolution, FusedDepthwiseManyChannels) { CheckFused(5, DepthwiseManyChannels); }
TEST_P(Convolution, FusedWinograd) { ExpectReached(CheckFused(16, AnyWinograd), {"winograd"}); }
TEST_P(Convolution, FusedWinogradNarrowGroups) { CheckFused(4, WinogradNarrowGroups); }
TEST_P(Convolution, FusedNonFiniteData) { CheckFused(30, AnyKind, ConvolutionData::kNonFinite); }
TEST_P(Convolution, FusedNonFiniteDataInWinograd) {
  CheckFusedUnevenTiles(ConvolutionData::kNonFinite);
}
TEST_P(Convolution, FusedZeroRegionsInWinograd) {
  CheckFusedUnevenTiles(ConvolutionData::kZeroRegions);
}
TEST_P(Convolution, FusedEmptyBatch) { CheckFused(4, EmptyBatch); }

}  // namespace
}  // namespace dnnl_ops::test
