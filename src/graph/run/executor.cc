#include "graph/run/executor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "graph/run/run_memory.h"
#include "ndarray/array.h"
#include "operator/call.h"
#include "runtime/poison.h"

namespace dnnl_ops::graph {

using detail::ArrayBridge;

namespace {

// Under AddressSanitizer, a step may touch nothing in the arena but its own arrays.
void PoisonAllBut(const Step& step, const Plan& plan, const char* arena) {
  SetPoisoned(arena, plan.arena_bytes, true);
  const auto open = [&](const Place& place) {
    const PlanBuffer& buffer = plan.buffers[place.buffer];
    if (buffer.kind == PlanBuffer::Kind::kArena)
      SetPoisoned(arena + buffer.position + place.offset_bytes, place.span_bytes(), false);
  };
  std::for_each(step.inputs.begin(), step.inputs.end(), open);
  for (const std::optional<Place>& output : step.outputs) {
    if (output) open(*output);
  }
}

}  // namespace

Executor::Executor(const Plan& plan) : plan_(plan), arguments_(plan.steps.size()) {
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    Arguments& arguments = arguments_[index];
    arguments.inputs.resize(step.inputs.size());
    arguments.outputs.resize(step.outputs.size());
    for (size_t i = 0; i < step.inputs.size(); ++i) Bind(step.inputs[i], &arguments.inputs[i]);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      arguments.req.push_back(step.outputs[i] ? kWriteTo : kNullOp);
      if (step.outputs[i]) Bind(*step.outputs[i], &arguments.outputs[i]);
    }
  }
}

void Executor::Bind(const Place& place, NDArray* array) {
  const PlanBuffer& buffer = plan_.buffers[place.buffer];
  if (buffer.kind == PlanBuffer::Kind::kConstant) {
    *array = *buffer.constant;
  } else if (buffer.kind == PlanBuffer::Kind::kInput && place == plan_.inputs[buffer.position]) {
    lent_.push_back({array, &place});
  } else {
    static int64_t not_yet_known = 0;
    *array = NDArray::Wrap(&not_yet_known, place.layout, place.dtype);
    wrapped_.push_back({array, &place});
  }
}

std::vector<NDArray> Executor::Run(const std::vector<NDArray>& inputs, std::vector<NDArray> outputs,
                                   char* arena, RunReport* report) {
  outputs.resize(plan_.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_none())
      outputs[i] = NewResult(plan_.outputs[i].layout, plan_.outputs[i].dtype);
  }
  for (const auto& [array, place] : wrapped_) {
    const PlanBuffer& buffer = plan_.buffers[place->buffer];
    const std::vector<NDArray>& owners = buffer.kind == PlanBuffer::Kind::kInput ? inputs : outputs;
    char* const start = buffer.kind == PlanBuffer::Kind::kArena
                            ? arena + buffer.position
                            : ArrayBridge::Find(owners[buffer.position])->data();
    ArrayBridge::Find(*array)->storage().Repoint(start + place->offset_bytes);
  }
  for (const auto& [array, place] : lent_) *array = inputs[plan_.buffers[place->buffer].position];
  team_.Run([&] { RunSteps(arena, report); });
  for (const auto& [array, place] : lent_) *array = NDArray();
  return outputs;
}

void Executor::RunSteps(const char* arena, RunReport* report) {
  const auto run = [&](size_t index) {
    const NodeAttrs& attrs = plan_.steps[index].attrs;
    const Arguments& arguments = arguments_[index];
    if (kPoisons) PoisonAllBut(plan_.steps[index], plan_, arena);
    RunOperator(*attrs.op, attrs, plan_.context, arguments.inputs, arguments.req,
                arguments.outputs);
  };
  if (report == nullptr) {
    for (size_t index = 0; index < arguments_.size(); ++index) run(index);
    return;
  }
  *report = DescribePlan(plan_);
  const auto seconds = [start = std::chrono::steady_clock::now()] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  // Each step gets its time as it ends, which tells the command's pool whose regions it is running.
  for (size_t index = 0; index < arguments_.size(); ++index) {
    RunReport::Step& step = report->steps[index];
    step.start_seconds = seconds();
    run(index);
    step.seconds = seconds() - step.start_seconds;
    step.kernels = LastKernels();
  }
}

}  // namespace dnnl_ops::graph
