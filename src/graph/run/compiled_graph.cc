// Keeps a graph's plans, and lends each run an executor and an arena of its own.
#include <algorithm>
#include <cstring>
#include <list>

#include "base/error.h"
#include "graph/plan/planner.h"
#include "graph/run/executor.h"
#include "graph/run/run_memory.h"
#include "ndarray/array.h"
#include "operator/node.h"
#include "runtime/lock.h"
#include "runtime/scratch.h"
#include "runtime/thread_choice.h"

namespace dnnl_ops {
namespace graph {
namespace {

constexpr size_t kMostPlans = 16;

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

void CheckOutput(const std::string& name, const Place& planned, const NDArray& array,
                 const std::vector<NDArray>& others) {
  Require(array.shape() == planned.layout.shape() && array.dtype() == planned.dtype, "output '",
          name, "' is ", planned.layout.shape(), " ", TypeName(planned.dtype),
          ", but the array for it is ", array.shape(), " ", TypeName(array.dtype()));
  for (const NDArray& other : others) {
    Require(!detail::ShareElements(*detail::ArrayBridge::Find(array),
                                   *detail::ArrayBridge::Find(other)),
            "the array for output '", name, "' shares memory with an input or another output");
  }
}

// All that a plan depends on in one input.
class InputKey {
 public:
  InputKey(const NDArray& array, bool fixed) : shape_(array.shape()), dtype_(array.dtype()) {
    if (const Layout* layout = StridedLayoutOf(array)) layout_ = *layout;
    if (!fixed) return;
    content_.resize(shape_.Size() * TypeSize(dtype_));
    array.SyncCopyToCPU(content_.data(), shape_.Size());
  }

  bool Matches(const NDArray& array) const {
    const Layout* layout = StridedLayoutOf(array);
    if (array.dtype() != dtype_ || array.shape() != shape_ ||
        (layout != nullptr ? layout_ != *layout : layout_.has_value()))
      return false;
    if (content_.empty()) return true;
    Scratch scratch;
    void* content = scratch.TakeBytes(content_.size());
    array.SyncCopyToCPU(content, shape_.Size());
    return std::memcmp(content, content_.data(), content_.size()) == 0;
  }

 private:
  TShape shape_;
  int dtype_;
  std::optional<Layout> layout_;
  std::string content_;
};

// Lends out list nodes, so that neither taking nor returning one allocates.
class ExecutorPool {
 public:
  // Has one element, or none if all are out.
  std::list<Executor> Take() {
    std::list<Executor> loan;
    const std::lock_guard lock(LibraryMutex(LockName::kGraph));
    if (!idle_.empty()) loan.splice(loan.end(), idle_, idle_.begin());
    return loan;
  }
  void Return(std::list<Executor>& loan) {
    const std::lock_guard lock(LibraryMutex(LockName::kGraph));
    idle_.splice(idle_.begin(), loan);
  }

 private:
  std::list<Executor> idle_;
};

struct KeptPlan {
  std::vector<InputKey> keys;
  Plan plan;
  ExecutorPool executors;
};

}  // namespace

class Engine {
 public:
  Engine(Graph graph, CompileOptions options)
      : graph_(std::move(graph)), options_(std::move(options)) {
    CheckThreads(options_.threads);
  }

  const Graph& graph() const { return graph_; }

  std::vector<NDArray> Run(const std::vector<NDArray>& inputs, RunReport* report) {
    const ThreadsScope threads(options_.threads);
    return Execute(*PlanFor(inputs), inputs, {}, report);
  }

  std::vector<NDArray> RunInto(const std::vector<NDArray>& inputs,
                               const std::vector<NDArray>& outputs) {
    const std::vector<std::string>& names = graph_.output_names();
    Require(outputs.size() == names.size(), "the graph has ", names.size(), " outputs, but got ",
            outputs.size(), " arrays for them");
    const ThreadsScope threads(options_.threads);
    const std::shared_ptr<KeptPlan> kept = PlanFor(inputs);
    std::vector<NDArray> in_use = inputs;
    std::vector<NDArray> direct(outputs.size());
    std::vector<WriteAccess> writes;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].is_none()) continue;
      CheckOutput(names[i], kept->plan.outputs[i], outputs[i], in_use);
      in_use.push_back(outputs[i]);
      const Layout* layout = StridedLayoutOf(outputs[i]);
      if (layout == nullptr || *layout != kept->plan.outputs[i].layout) continue;
      writes.push_back(outputs[i].Write());
      direct[i] = outputs[i];
    }
    std::vector<NDArray> results = Execute(*kept, inputs, direct, nullptr);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].is_none() || !direct[i].is_none()) continue;
      outputs[i].CopyFrom(*results[i].GetDNNLData());
      results[i] = outputs[i];
    }
    return results;
  }

 private:
  std::shared_ptr<KeptPlan> PlanFor(const std::vector<NDArray>& inputs) {
    const std::vector<InputInfo>& infos = graph_.inputs();
    Require(inputs.size() == infos.size(), "the graph takes ", infos.size(), " inputs, but got ",
            inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) CheckInput(infos[i], inputs[i]);
    const std::shared_ptr<KeptPlan> kept = FindPlan(inputs);
    return kept ? kept : AddPlan(inputs);
  }

  static std::vector<NDArray> Execute(KeptPlan& kept, const std::vector<NDArray>& inputs,
                                      std::vector<NDArray> outputs, RunReport* report) {
    // A run that throws drops the executor, and with it the caller's arrays.
    std::list<Executor> executor = kept.executors.Take();
    if (executor.empty()) executor.emplace_back(kept.plan);
    const ArenaLoan arena(static_cast<size_t>(kept.plan.arena_bytes));
    outputs = executor.front().Run(inputs, std::move(outputs), arena.data(), report);
    kept.executors.Return(executor);
    return outputs;
  }

  // Compares outside the lock, since reading an input's content may run a kernel.
  std::shared_ptr<KeptPlan> FindPlan(const std::vector<NDArray>& inputs) {
    const auto matches = [](const InputKey& key, const NDArray& array) {
      return key.Matches(array);
    };
    std::shared_ptr<KeptPlan> candidates[kMostPlans];
    std::unique_lock lock(LibraryMutex(LockName::kGraph));
    std::copy(plans_.begin(), plans_.end(), candidates);
    lock.unlock();
    for (const std::shared_ptr<KeptPlan>& kept : candidates) {
      if (!kept || !std::equal(kept->keys.begin(), kept->keys.end(), inputs.begin(), matches))
        continue;
      lock.lock();
      const auto position = std::find(plans_.begin(), plans_.end(), kept);
      if (position != plans_.end()) plans_.splice(plans_.begin(), plans_, position);
      lock.unlock();
      return kept;
    }
    return nullptr;
  }

  std::shared_ptr<KeptPlan> AddPlan(const std::vector<NDArray>& inputs) {
    auto kept = std::make_shared<KeptPlan>();
    std::vector<bool> fixed;
    kept->plan = MakePlan(SourceBridge::Of(graph_), options_, inputs, &fixed);
    for (size_t i = 0; i < inputs.size(); ++i) kept->keys.emplace_back(inputs[i], fixed[i]);
    ForgetUnusedConstants();
    std::list<std::shared_ptr<KeptPlan>> evicted;  // Freed after the lock is released.
    const std::lock_guard lock(LibraryMutex(LockName::kGraph));
    plans_.push_front(kept);
    if (plans_.size() > kMostPlans) evicted.splice(evicted.end(), plans_, std::prev(plans_.end()));
    return kept;
  }

  const Graph graph_;
  const CompileOptions options_;
  // The most recently used first. Guarded by LockName::kGraph.
  std::list<std::shared_ptr<KeptPlan>> plans_;
  RunMemoryUser memory_user_;
};

}  // namespace graph

CompiledGraph::CompiledGraph(const Graph& graph, const CompileOptions& options)
    : engine_(std::make_shared<graph::Engine>(graph, options)) {}

std::vector<NDArray> CompiledGraph::Run(const std::vector<NDArray>& inputs,
                                        RunReport* report) const {
  return engine_->Run(inputs, report);
}

std::vector<NDArray> CompiledGraph::RunInto(const std::vector<NDArray>& inputs,
                                            const std::vector<NDArray>& outputs) const {
  return engine_->RunInto(inputs, outputs);
}

std::vector<NDArray> CompiledGraph::RunNamed(const std::map<std::string, NDArray>& inputs,
                                             RunReport* report) const {
  const auto list_names = [&] {
    std::string names;
    for (const InputInfo& info : this->inputs())
      names += StrCat(names.empty() ? "'" : ", '", info.name, "'");
    return names;
  };
  for (const auto& given : inputs) {
    const auto same_name = [&](const InputInfo& info) { return info.name == given.first; };
    if (std::none_of(this->inputs().begin(), this->inputs().end(), same_name))
      Fail("the graph has no input '", given.first, "'; its inputs are ", list_names());
  }
  std::vector<NDArray> ordered;
  ordered.reserve(inputs.size());
  for (const InputInfo& info : this->inputs()) {
    const auto found = inputs.find(info.name);
    if (found == inputs.end())
      Fail("input '", info.name, "' is missing; the graph's inputs are ", list_names());
    ordered.push_back(found->second);
  }
  return Run(ordered, report);
}

const std::vector<InputInfo>& CompiledGraph::inputs() const { return engine_->graph().inputs(); }
const std::vector<std::string>& CompiledGraph::output_names() const {
  return engine_->graph().output_names();
}

}  // namespace dnnl_ops
