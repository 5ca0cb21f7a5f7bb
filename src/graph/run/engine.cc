#include "graph/run/engine.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ndarray/array.h"
#include "operator/node.h"
#include "runtime/thread_choice.h"

namespace dnnl_ops::graph {
namespace {

constexpr size_t kMostSelections = 64;

void CheckInput(const InputInfo& info, const NDArray& array) {
  Require(!array.is_none(), "input '", info.name, "' holds no array (is_none() is true)");
  Require(info.dtype == kUnknownType || info.dtype == array.dtype(), "input '", info.name,
          "' has type ", TypeName(array.dtype()), ", but must have type ",
          TypeName(info.dtype == kUnknownType ? kFloat32 : info.dtype));
  const auto allows = [](dim_t declared, dim_t size) { return declared == -1 || declared == size; };
  const TShape& shape = array.shape();
  Require(info.shape.ndim() < 0 ||
              std::equal(info.shape.begin(), info.shape.end(), shape.begin(), shape.end(), allows),
          "input '", info.name, "' has shape ", shape, ", but must have shape ", info.shape,
          ", where -1 is any size");
}

Interface Selected(const Interface& whole, const Engine::Names& outputs,
                   const Engine::Names& overridden) {
  Interface part{whole.inputs,
                 whole.input_values,
                 whole.overridable,
                 whole.overridable_values,
                 {},
                 outputs,
                 {}};
  for (const std::string& name : outputs) {
    const size_t index = IndexIn(whole.outputs, name);
    if (index == whole.outputs.size())
      Fail("the graph has no output '", name, "'; its outputs are ", NamesIn(whole.outputs));
    part.outputs.push_back(whole.outputs[index]);
    part.output_values.push_back(whole.output_values[index]);
  }
  for (const std::string& name : overridden) {
    const auto index = static_cast<ptrdiff_t>(IndexIn(part.overridable, name));
    if (part.overridable.begin() + index == part.overridable.end())
      Fail("the graph has no input '", name, "'; its inputs are ", NamesIn(whole.inputs));
    part.inputs.push_back(part.overridable[index]);
    part.input_values.push_back(part.overridable_values[index]);
    part.overridable.erase(part.overridable.begin() + index);
    part.overridable_values.erase(part.overridable_values.begin() + index);
  }
  return part;
}

}  // namespace

Engine::Engine(Graph graph, Interface interface, const CompileOptions& options)
    : graph_(std::move(graph)),
      interface_(std::move(interface)),
      stages_(SourceBridge::Of(graph_), interface_, options) {
  CheckThreads(options.threads);
}

std::vector<NDArray> Engine::Run(const std::vector<NDArray>& inputs,
                                 const std::vector<NDArray>& targets,
                                 const std::vector<CarriedCache>& caches, SeedSequence* seeds,
                                 RunReport* report) {
  const std::vector<InputInfo>& infos = interface_.inputs;
  Require(inputs.size() == infos.size(), "the graph takes ", infos.size(), " inputs, but got ",
          inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) CheckInput(infos[i], inputs[i]);
  const std::vector<WriteAccess> writes = OpenTargets(inputs, targets);
  const ThreadsScope threads(stages_.options().threads);
  std::list<Runner> runner = runners_.Take(&stages_, &interface_);
  std::vector<NDArray> results = runner.front().Run(inputs, targets, caches, seeds, report);
  runners_.Return(runner);
  return results;
}

std::shared_ptr<Engine> Engine::Select(const Names& outputs, const Names& overridden) {
  std::unique_lock lock(LibraryMutex(LockName::kGraph));
  for (auto kept = selections_.begin(); kept != selections_.end(); ++kept) {
    if (kept->engine->interface_.output_names != outputs || kept->overridden != overridden)
      continue;
    selections_.splice(selections_.begin(), selections_, kept);
    return kept->engine;
  }
  lock.unlock();
  auto engine = std::make_shared<Engine>(graph_, Selected(interface_, outputs, overridden),
                                         stages_.options());
  std::list<Selection> moving{{overridden, engine}};  // Freed after the lock is released.
  lock.lock();
  selections_.splice(selections_.begin(), moving);
  if (selections_.size() > kMostSelections)
    moving.splice(moving.end(), selections_, std::prev(selections_.end()));
  lock.unlock();
  return engine;
}

// Steps write into the targets' memory, so their layouts must stay and their versions rise.
std::vector<WriteAccess> Engine::OpenTargets(const std::vector<NDArray>& inputs,
                                             const std::vector<NDArray>& targets) const {
  std::vector<WriteAccess> writes;
  for (auto target = targets.begin(); target != targets.end(); ++target) {
    if (target->is_none()) continue;
    const auto shares = [&](const NDArray& other) {
      return !other.is_none() && detail::ShareElements(*detail::ArrayBridge::Find(*target),
                                                       *detail::ArrayBridge::Find(other));
    };
    Require(std::none_of(inputs.begin(), inputs.end(), shares) &&
                std::none_of(targets.begin(), target, shares),
            "the array for output '", interface_.output_names[target - targets.begin()],
            "' shares memory with an input or another output");
    if (StridedLayoutOf(*target) != nullptr) writes.push_back(target->Write());
  }
  return writes;
}

}  // namespace dnnl_ops::graph
