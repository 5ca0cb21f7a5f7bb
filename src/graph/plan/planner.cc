#include "graph/plan/planner.h"

#include "base/error.h"
#include "graph/passes/passes.h"
#include "ndarray/array.h"

namespace dnnl_ops::graph {
namespace {

// Every run compares the values of such an input, and each new content costs a plan.
constexpr size_t kMostFixedElements = 1024;

void Fix(const NeedsInputs& needs, const Source& source, const std::vector<NDArray>& inputs,
         std::vector<bool>* fixed) {
  Require(!needs.inputs.empty(), "a shape or attribute of node '", needs.node,
          "' depends on random numbers");
  for (const int input : needs.inputs) {
    Require(inputs[input].shape().Size() <= kMostFixedElements, "a shape or attribute of node '",
            needs.node, "' depends on the values of input '", source.inputs[input].name, "' ",
            inputs[input].shape(), ", and such an input may have at most ", kMostFixedElements,
            " elements");
    (*fixed)[input] = true;
  }
}

Plan PlanProgram(Program& program, const std::vector<NDArray>& inputs) {
  const bool optimize = program.options().optimize;
  if (optimize) Optimize(program);
  std::vector<std::optional<Layout>> layouts;
  for (const NDArray& input : inputs) {
    const Layout* layout = StridedLayoutOf(input);
    layouts.push_back(layout != nullptr ? std::optional(*layout) : std::nullopt);
  }
  Plan plan = AssignLayouts(program, layouts);
  plan.kept = program.kept();
  if (optimize) {
    WriteConcatsInPlace(plan);
    OverwriteDyingInputs(plan);
  }
  GiveOutputsTheirOwnMemory(plan);
  PlanArena(plan, optimize);
  // For reports.
  for (Step& step : plan.steps) step.attrs.dict = TextsOf(step.attrs);
  return plan;
}

}  // namespace

const Layout* StridedLayoutOf(const NDArray& array) {
  const Layout* layout = detail::ArrayBridge::Find(array)->layout();
  return layout != nullptr && layout->block() == 1 ? layout : nullptr;
}

Plan MakePlan(const Source& source, const CompileOptions& options,
              const std::vector<NDArray>& inputs, std::vector<bool>* fixed) {
  fixed->assign(inputs.size(), false);
  for (;;) {
    Program program(options);
    try {
      Specialize(source, inputs, *fixed, program);
      return PlanProgram(program, inputs);
    } catch (const NeedsInputs& needs) {
      Fix(needs, source, inputs, fixed);
    }
  }
}

}  // namespace dnnl_ops::graph
