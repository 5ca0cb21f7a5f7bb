// Sizes and attributes at which arithmetic overflows. UBSan sees more of this than other builds.
#include "stress/extremes.h"

#include "harness/suite.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

TEST(Extremes, AreComputedOrRefusedByEveryOperator) {
  const std::vector<std::string> ops = ListOperators();
  for (const int number : CaseNumbers(1000)) {
    Dice dice(CaseSeed(number));
    const Problem valid = ValidProblem(ops[number % ops.size()], 200, dice);
    for (int i = 0; i < 10; ++i)
      ASSERT_EQ(TryExtremes(valid, dice, SetCrashNote), "") << RerunCommand(number);
  }
  SetCrashNote("");
}

}  // namespace
}  // namespace dnnl_ops::test
