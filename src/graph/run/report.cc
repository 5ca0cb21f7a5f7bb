// A plan in the terms of the public RunReport.
#include "graph/run/executor.h"

namespace dnnl_ops::graph {
namespace {

struct Write {
  size_t step;
  const Place* place;
};

// `writes` are those to the place's buffer so far. The latest that covers it hides the others.
RunReport::Operand Describe(const Plan& plan, const Place& place,
                            const std::vector<Write>& writes) {
  const PlanBuffer& buffer = plan.buffers[place.buffer];
  RunReport::Operand operand{
      place.layout, place.dtype, buffer.name, buffer.kind == PlanBuffer::Kind::kConstant, {}};
  const int64_t end = place.offset_bytes + place.span_bytes();
  for (auto write = writes.rbegin(); write != writes.rend(); ++write) {
    const Place& written = *write->place;
    const int64_t written_end = written.offset_bytes + written.span_bytes();
    if (written.offset_bytes >= end || written_end <= place.offset_bytes) continue;
    if (operand.writers.empty()) operand.name = plan.steps[write->step].attrs.name;
    operand.writers.insert(operand.writers.begin(), write->step);
    if (written.layout.IsDense() && written.offset_bytes <= place.offset_bytes &&
        written_end >= end)
      break;
  }
  return operand;
}

}  // namespace

RunReport DescribePlan(const Plan& plan) {
  RunReport report;
  report.arena_bytes = plan.arena_bytes;
  std::vector<std::vector<Write>> writes(plan.buffers.size());
  for (const Step& step : plan.steps) {
    RunReport::Step& described = report.steps.emplace_back();
    described.name = step.attrs.name;
    described.op = step.attrs.op->name;
    described.attributes.insert(step.attrs.dict.begin(), step.attrs.dict.end());
    described.is_reorder = step.is_reorder;
    for (const Place& input : step.inputs)
      described.inputs.push_back(Describe(plan, input, writes[input.buffer]));
    for (const std::optional<Place>& output : step.outputs) {
      if (!output) continue;
      described.outputs.push_back({output->layout, output->dtype, step.attrs.name, false, {}});
      writes[output->buffer].push_back({report.steps.size() - 1, &*output});
    }
  }
  for (const Place& output : plan.outputs)
    report.outputs.push_back(Describe(plan, output, writes[output.buffer]));
  return report;
}

}  // namespace dnnl_ops::graph
