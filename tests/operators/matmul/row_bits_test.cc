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
    const dim_t columns = random.Pick({random.Size(6), random.Size(100), random.Size(100)});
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

}  // namespace
}  // namespace dnnl_ops::test
