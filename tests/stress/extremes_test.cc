// Sizes and attributes at which arithmetic overflows. UBSan sees more of this than other builds.
#include "stress/extremes.h"

#include "harness/suite.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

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
