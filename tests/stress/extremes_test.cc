// Sizes and attributes at which arithmetic overflows. UBSan sees more of this than other builds.
#include "stress/extremes.h"

#include "harness/suite.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

TEST(Extremes, SizesWhoseProductOverflowsAreRefusedEvenBesideAZero) {
  constexpr dim_t kHuge = dim_t{1} << 32;
  for (const TShape& shape :
       {TShape{kHuge, kHuge}, TShape{kHuge, 0, kHuge}, TShape{0, INT64_MAX}}) {
    EXPECT_ERROR(NDArray{shape}, "too large");
    EXPECT_ERROR(Layout::Strided(shape, TShape(shape.ndim(), 0)), "too large");
    std::vector<TShape> shapes = {shape};
    EXPECT_ERROR(InferShape(MakeAttrs("argmax"), &shapes), "argmax", "too large");
  }
  std::vector<TShape> column_and_row = {{kHuge, 1}, {1, kHuge}};
  EXPECT_ERROR(InferShape(MakeAttrs("dot"), &column_and_row), "dot", "too large");
  EXPECT_EQ(NDArray(TShape{0, kHuge}).shape().Size(), 0);
}

TEST(Extremes, AreComputedOrRefused) {
  const std::vector<std::string>& ops = OperatorsByIntricacy();
  for (const int number : CaseNumbers(1000)) {
    Dice dice(CaseSeed(number));
    const Problem valid = ValidProblem(ops[dice.Below(ops.size())], 200, dice);
    for (int i = 0; i < 30; ++i)
      ASSERT_EQ(TryExtremes(valid, dice, SetCrashNote), "") << RerunCommand(number);
  }
  SetCrashNote("");
}

}  // namespace
}  // namespace dnnl_ops::test
