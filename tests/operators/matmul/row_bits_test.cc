// With constant weights, a row's result does not depend on how many rows come with it.
#include "harness/harness.h"
#include "operators/fusion_case.h"

namespace dnnl_ops::test {
namespace {

SUITE_ON_EACH_PATH(ConstantWeights);

TEST_P(ConstantWeights, GiveARowTheSameBitsAmongAnyNumberOfRows) {
  const std::string usual_tuning = GetTuning();
  for (const int number : CaseNumbers(30)) {
    SCOPED_TRACE(RerunCommand(number));
    const int dtype = kComputeTypes[number % kComputeTypes.size()];
    Random random(CaseSeed(number), dtype);
    SetTuning(usual_tuning);
    SetTuning(DrawTuning(random));
    const dim_t depth = random.Pick({random.Size(40), random.Size(300), random.Int(1000, 2500)});
    const dim_t columns = random.Pick({random.Size(6), random.Size(100), random.Size(200)});
    const dim_t rows = random.Int(25, 60);
    Attributes attributes = {{"num_hidden", Text(columns)}, {"with_sum", Flag(true)}};
    DrawActivation(random, &attributes);
    const NodeAttrs attrs = MakeAttrs("FusedFullyConnected", attributes);
    const auto normal = [&](const TShape& shape) { return ToArray(random.Normal(shape), dtype); };
    const NDArray x = normal({rows, depth}), sum = normal({rows, columns});
    const NDArray weight = normal({columns, depth}), bias = normal({columns});
    const auto run = [&](dim_t begin, dim_t end) {
      SetNumThreads(random.Pick({1, 2}));
      return ValuesOf(
          Invoke(attrs, {}, {x.Slice(begin, end), weight, bias, sum.Slice(begin, end)})[0]);
    };
    const Values all = run(0, rows);
    for (const dim_t count : {1, 2, 3, 4, 7, 17}) {
      const dim_t begin = random.Int(0, rows - count);
      const auto first = all.begin() + begin * columns;
      ASSERT_EQ(BitMismatch(run(begin, begin + count), Values(first, first + count * columns)), "")
          << count << " of " << rows << " rows, times " << weight.shape() << " in "
          << TypeName(dtype);
    }
  }
}

TEST_P(ConstantWeights, ThatFitSixteenBitsArePackedSoWithTheSameResults) {
  // Each fits neither type beside the others: too fine, too small, too large, or denormal.
  const std::pair<int, double> misfits[] = {{kBfloat16, 1 + 0x1p-23}, {kFloat16, 0x1p-25},
                                            {kFloat16, 65536},        {kFloat16, 0x3p-25},
                                            {kFloat16, 1 + 0x1p-11},  {kBfloat16, 0x1p-130}};
  for (const int number : CaseNumbers(12)) {
    SCOPED_TRACE(RerunCommand(number));
    const auto [dtype, misfit] = misfits[number % std::size(misfits)];
    Random random(CaseSeed(number));
    const dim_t depth = random.Int(40, 1500), rows = random.Pick({1, 2, 3, 5, 30});
    const dim_t columns = 65536 / depth + random.Int(1, 40);
    const dim_t feature = random.Int(0, depth - 1), column = random.Int(0, columns - 1);
    Tensor weight = RoundTo(dtype, random.Normal({columns, depth}, 0.01));
    Tensor x = random.Normal({rows, depth});
    for (dim_t row = 0; row < rows; ++row) x[row * depth + feature] = 0;
    const NodeAttrs attrs =
        MakeAttrs("FullyConnected", {{"num_hidden", Text(columns)}, {"no_bias", "True"}});
    const auto run = [&](bool narrows) {
      const NDArray packed = ToArray(weight);
      Invoke(attrs, {}, {NDArray(TShape{7, depth}), packed});
      Values y = ValuesOf(Invoke(attrs, {}, {ToArray(x), packed})[0]);
      EXPECT_EQ(testing::PrintToString(LastKernels()).find("gemm-narrow") != std::string::npos,
                narrows);
      return y;
    };
    const Values narrow = run(IsJitEnabled());
    weight[column * depth + feature] = misfit;
    EXPECT_EQ(BitMismatch(narrow, run(false)), "");
    x = Tensor(x.shape, 0.0);
    x[feature] = 1;
    EXPECT_EQ(run(false)[column], misfit);
  }
}

}  // namespace
}  // namespace dnnl_ops::test
