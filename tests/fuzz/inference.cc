// A libFuzzer target for shape and type inference. The bytes steer the choice of an operator, its
// attributes and its arrays. Small problems that pass are run too. A clear error is a pass.
#include <cstdio>
#include <cstdlib>

#include "stress/extremes.h"

namespace dnnl_ops::test {
namespace {

void Announce(const std::string& problem) {
  static const bool wanted = std::getenv("DNNL_OPS_FUZZ_SHOW") != nullptr;
  if (wanted) std::fprintf(stderr, "%s\n", problem.c_str());
}

void Fuzz(std::string_view bytes) {
  const std::vector<std::string>& ops = OperatorsByIntricacy();
  Dice dice(0, bytes);
  const size_t index = dice.Below(256) * 256;
  Problem problem;
  TryProblem(ops[(index + dice.Below(256)) % ops.size()], 200, dice, &problem);
  const std::string fault = TryExtremes(problem, dice, Announce);
  if (fault.empty()) return;
  std::fprintf(stderr, "%s\n", fault.c_str());
  std::abort();
}

}  // namespace
}  // namespace dnnl_ops::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dnnl_ops::test::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
