#include "graph/run/runner.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/run/run_memory.h"
#include "ndarray/array.h"

namespace dnnl_ops::graph {
namespace {

Facts FactsOf(const InputInfo& info) {
  Facts facts{Facts::Origin::kCaller};
  for (int axis = 0; axis < info.shape.ndim(); ++axis) {
    if (info.shape[axis] >= 0) facts.fixed_axes |= 1U << axis;
  }
  return facts;
}

void CheckTarget(const std::string& name, const TShape& shape, int dtype, const NDArray& target) {
  Require(target.shape() == shape && target.dtype() == dtype, "output '", name, "' is ", shape, " ",
          TypeName(dtype), ", but the array for it is ", target.shape(), " ",
          TypeName(target.dtype()));
}

NDArray LeadingPart(const NDArray& whole, int axis, const NDArray& count) {
  int64_t length = 0;
  count.SyncCopyToCPU(&length, 1);
  return length < whole.shape()[axis] ? whole.SliceAxis(axis, 0, length) : whole;
}

}  // namespace

Runner::Runner(Stages* stages, const Interface* interface)
    : stages_(*stages),
      source_(stages->script().source()),
      interface_(*interface),
      frame_(source_.value_ids.size()),
      is_listed_(frame_.size()),
      caches_(frame_.size()),
      output_caches_(interface->output_values.size()) {
  for (size_t i = 0; i < interface_.output_values.size(); ++i)
    output_of_.emplace(interface_.output_values[i], i);
}

std::vector<NDArray> Runner::Run(const std::vector<NDArray>& inputs,
                                 const std::vector<NDArray>& targets,
                                 const std::vector<CarriedCache>& caches, SeedSequence* seeds,
                                 RunReport* report) {
  targets_ = &targets;
  seeds_ = seeds;
  if (report != nullptr) reporter_.emplace(source_, report);
  for (size_t i = 0; i < inputs.size(); ++i)
    Set(interface_.input_values[i], {inputs[i], FactsOf(interface_.inputs[i])});
  for (const auto& [cache, input, output] : caches)
    caches_[interface_.input_values[input]] = output_caches_[output] = cache;
  RunBlock(0);

  std::vector<NDArray> results(interface_.output_values.size());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = frame_[interface_.output_values[i]].array;
  for (const size_t value : listed_) {
    frame_[value] = {};
    is_listed_[value] = false;
  }
  listed_.clear();
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Deliver(i, std::move(results[i]));
    if (reporter_) reporter_->AddOutput(interface_.output_values[i], results[i]);
  }
  for (const auto& [cache, input, output] : caches)
    caches_[interface_.input_values[input]] = output_caches_[output] = nullptr;
  reporter_.reset();
  return results;
}

// A result must share its memory with nothing: no input, constant or other result.
NDArray Runner::Deliver(size_t output, NDArray result) const {
  const std::string& name = interface_.output_names[output];
  Require(!result.is_none(), "output '", name,
          "' is a sequence or an empty optional, but only arrays can leave a graph");
  if (output_caches_[output] != nullptr && output_caches_[output]->IsLengthened(result))
    return result;
  NDArray target = targets_->empty() ? NDArray() : (*targets_)[output];
  if (detail::ArrayBridge::Find(target) == detail::ArrayBridge::Find(result)) return result;
  if (target.is_none()) {
    if (detail::ArrayBridge::IsSoleOwner(result)) return result;
    target = NewResult(Layout::Plain(result.shape()), result.dtype());
  }
  CheckTarget(name, result.shape(), result.dtype(), target);
  target.CopyFrom(*result.GetDNNLData());
  return target;
}

void Runner::Set(size_t value, Datum datum) {
  if (!is_listed_[value]) listed_.push_back(value);
  is_listed_[value] = true;
  frame_[value] = std::move(datum);
}

void Runner::RunBlock(size_t block) {
  for (Stage* stage = &stages_.FirstOf(block); stage != nullptr;) {
    const std::shared_ptr<const Variants> variants = stage->variants();
    const auto fitting = std::find_if(variants->begin(), variants->end(),
                                      [&](const auto& variant) { return TryVariant(*variant); });
    std::shared_ptr<Variant> variant = fitting != variants->end() ? *fitting : nullptr;
    if (!variant) {
      const double start = Seconds();
      variant = stages_.Compile(*stage, frame_);
      if (reporter_) reporter_->report().compile_seconds += Seconds() - start;
      Require(TryVariant(*variant), "the elements of an input changed while the graph read them");
    }
    stage->NoteUse(*variant);
    for (const size_t actor : variant->compiled.actors) Act(source_.definitions[actor]);
    for (const size_t value : variant->compiled.released) frame_[value] = {};
    stage = variant->next;
  }
}

bool Runner::TryVariant(Variant& variant) {
  const CompiledStage& stage = variant.compiled;
  const double start = reporter_ ? Seconds() : 0;
  std::list<Executor> loan = variant.executors.Take(stage.schedule);
  Executor& executor = loan.front();
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    executor.inputs[i] = frame_[stage.inputs[i]].array;
    executor.caches[i] = caches_[stage.inputs[i]];
  }
  const bool fits = executor.Size();
  if (reporter_) reporter_->report().sizing_seconds += Seconds() - start;
  if (fits) {
    if (!targets_->empty()) WriteIntoTargets(stage, executor);
    RunReport::Step* steps = reporter_ ? reporter_->AddStage(stage, executor) : nullptr;
    executor.Run(seeds_, steps, reporter_ ? reporter_->start() : 0);
    Export(stage, executor);
  }
  std::fill(executor.inputs.begin(), executor.inputs.end(), NDArray());
  std::fill(executor.outputs.begin(), executor.outputs.end(), NDArray());
  variant.executors.Return(loan);
  return fits;
}

// Those of another layout get a copy at the end.
void Runner::WriteIntoTargets(const CompiledStage& stage, Executor& executor) {
  for (const CompiledStage::Export& entry : stage.exports) {
    const auto output = output_of_.find(entry.value);
    if (output == output_of_.end() || !entry.output || entry.count) continue;
    const NDArray& target = (*targets_)[output->second];
    if (target.is_none()) continue;
    const int place = executor.plan().outputs[*entry.output];
    const Layout& planned = executor.plan().LayoutOf(place);
    CheckTarget(interface_.output_names[output->second], planned.shape(),
                executor.plan().places[place].dtype, target);
    const Layout* own = StridedLayoutOf(target);
    if (own != nullptr && *own == planned) executor.outputs[*entry.output] = target;
  }
}

void Runner::Export(const CompiledStage& stage, const Executor& executor) {
  for (const CompiledStage::Export& entry : stage.exports) {
    NDArray array = entry.output  ? executor.outputs[*entry.output]
                    : entry.input ? executor.inputs[*entry.input]
                                  : *entry.constant;
    if (entry.count) array = LeadingPart(array, entry.axis, executor.outputs[*entry.count]);
    Set(entry.value, {std::move(array), entry.facts});
  }
}

void Runner::Act(const Definition& node) {
  const auto run = [&](size_t which, const Data& parameters) {
    const std::function<bool()>& should_stop = stages_.options().should_stop;
    const size_t block = node.blocks[which];
    Require(!node.forwards.empty() || !should_stop || !should_stop(), "the run was interrupted");
    for (size_t i = 0; i < parameters.size(); ++i)
      Set(source_.blocks[block].parameters[i], parameters[i]);
    RunBlock(block);
    Data results;
    for (const size_t value : source_.blocks[block].results) results.push_back(frame_[value]);
    return results;
  };
  Data inputs;
  for (const size_t input : node.inputs)
    inputs.push_back(input == kAbsent ? Datum() : frame_[input]);
  Data results = node.act(std::move(inputs), run);
  for (size_t i = 0; i < node.count; ++i) Set(node.first + i, std::move(results[i]));
  if (reporter_) reporter_->NoteActor(node);
}

}  // namespace dnnl_ops::graph
