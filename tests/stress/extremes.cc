#include "stress/extremes.h"

#include <algorithm>

#include "stress/trial.h"

namespace dnnl_ops::test {
namespace {

constexpr size_t kMostElementsToRun = 20'000;

bool Alike(const std::vector<ArraySpec>& a, const std::vector<ArraySpec>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const ArraySpec& x, const ArraySpec& y) {
                      return x.shape == y.shape && x.dtype == y.dtype;
                    });
}

}  // namespace

const std::vector<std::string>& OperatorsByIntricacy() {
  static const std::vector<std::string> ops = [] {
    std::vector<std::string> all;
    for (const std::string& op : ListOperators())
      all.insert(all.end(), 1 + DescribeOperator(op).attributes.size(), op);
    return all;
  }();
  return ops;
}

std::string TryExtremes(Problem problem, Dice& dice, void (*announce)(const std::string&)) {
  for (int64_t count = dice.Below(5); count > 0; --count) Spoil(problem, dice);
  announce(Describe(problem));
  if (!Infer(problem)) return "";
  Problem again = problem;
  if (!Infer(again) || !Alike(again.inputs, problem.inputs) ||
      !Alike(again.outputs, problem.outputs))
    return "inference disagrees with what it inferred, in " + Describe(problem);
  if (FitsIn(problem, kMostElementsToRun))
    Trial(problem, Trial::Way::kIntoOutputs, dice.Below(256)).Outcome();
  return "";
}

}  // namespace dnnl_ops::test
