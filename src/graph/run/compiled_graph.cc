#include "base/error.h"
#include "graph/run/engine.h"

namespace dnnl_ops {

CompiledGraph::CompiledGraph(const Graph& graph, const CompileOptions& options)
    : engine_(std::make_shared<graph::Engine>(graph, graph::SourceBridge::Of(graph).interface,
                                              options)) {}

std::vector<NDArray> CompiledGraph::Run(const std::vector<NDArray>& inputs,
                                        RunReport* report) const {
  SeedSequence seeds(seed_.value_or(0));
  return engine_->Run(inputs, {}, {}, seed_ ? &seeds : nullptr, report);
}

std::vector<NDArray> CompiledGraph::RunInto(const std::vector<NDArray>& inputs,
                                            const std::vector<NDArray>& outputs) const {
  Require(outputs.size() == output_names().size(), "the graph has ", output_names().size(),
          " outputs, but got ", outputs.size(), " arrays for them");
  SeedSequence seeds(seed_.value_or(0));
  return engine_->Run(inputs, outputs, {}, seed_ ? &seeds : nullptr, nullptr);
}

std::vector<NDArray> CompiledGraph::RunNamed(const std::map<std::string, NDArray>& inputs,
                                             RunReport* report) const {
  const std::vector<InputInfo>& infos = this->inputs();
  std::vector<NDArray> ordered(infos.size());
  std::vector<std::string> overridden;
  for (const auto& [name, array] : inputs) {
    const size_t index = graph::IndexIn(infos, name);
    if (index == infos.size()) overridden.push_back(name);
    (index == infos.size() ? ordered.emplace_back() : ordered[index]) = array;
  }
  const CompiledGraph selected = overridden.empty() ? *this : Select(output_names(), overridden);
  for (const InputInfo& info : infos) {
    if (inputs.count(info.name) == 0)
      Fail("input '", info.name, "' is missing; the graph's inputs are ", graph::NamesIn(infos));
  }
  return selected.Run(ordered, report);
}

CompiledGraph CompiledGraph::Select(const std::vector<std::string>& outputs,
                                    const std::vector<std::string>& overridden) const {
  if (outputs == output_names() && overridden.empty()) return *this;
  CompiledGraph selected(engine_->Select(outputs, overridden));
  selected.seed_ = seed_;
  return selected;
}

CompiledGraph CompiledGraph::WithSeed(uint64_t seed) const {
  CompiledGraph seeded = *this;
  seeded.seed_ = seed;
  return seeded;
}

const std::vector<InputInfo>& CompiledGraph::inputs() const { return engine_->interface().inputs; }
const std::vector<InputInfo>& CompiledGraph::overridable_inputs() const {
  return engine_->interface().overridable;
}
const std::vector<OutputInfo>& CompiledGraph::outputs() const {
  return engine_->interface().outputs;
}
const std::vector<std::string>& CompiledGraph::output_names() const {
  return engine_->interface().output_names;
}
const ModelMetadata& CompiledGraph::metadata() const { return engine_->graph().metadata(); }

}  // namespace dnnl_ops
