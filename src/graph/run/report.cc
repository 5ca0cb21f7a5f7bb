#include "graph/run/report.h"

#include <algorithm>

namespace dnnl_ops::graph {
namespace {

struct Write {
  size_t step;
  int place;
};

// `writes` are those to the place's buffer so far. The latest that covers it hides the others.
RunReport::Operand Describe(const Plan& plan, int index, const std::vector<Write>& writes,
                            const RunReport& report) {
  const Place& place = plan.places[index];
  const PlanBuffer& buffer = plan.buffers[place.buffer];
  RunReport::Operand operand{plan.LayoutOf(index),
                             place.dtype,
                             plan.schedule.names[buffer.array],
                             buffer.kind == PlanBuffer::Kind::kConstant,
                             {}};
  const int64_t end = place.offset_bytes + plan.SpanBytes(index);
  for (auto write = writes.rbegin(); write != writes.rend(); ++write) {
    const int64_t written = plan.places[write->place].offset_bytes;
    const int64_t written_end = written + plan.SpanBytes(write->place);
    if (written >= end || written_end <= place.offset_bytes) continue;
    if (operand.writers.empty()) operand.name = report.steps[write->step].name;
    operand.writers.insert(operand.writers.begin(), write->step);
    if (plan.LayoutOf(write->place).IsDense() && written <= place.offset_bytes &&
        written_end >= end)
      break;
  }
  return operand;
}

}  // namespace

Reporter::Reporter(const Source& source, RunReport* report) : source_(source), report_(*report) {
  report_ = {};
}

RunReport::Step* Reporter::AddStage(const CompiledStage& stage, const Executor& executor) {
  const Plan& plan = executor.plan();
  const size_t first = report_.steps.size();
  report_.arena_bytes = std::max(report_.arena_bytes, static_cast<size_t>(plan.arena_bytes));
  std::vector<std::vector<Write>> writes(plan.buffers.size());
  const auto describe = [&](int place) {
    const size_t buffer = plan.places[place].buffer;
    RunReport::Operand operand = Describe(plan, place, writes[buffer], report_);
    const auto earlier =
        buffer < stage.inputs.size() ? written_.find(stage.inputs[buffer]) : written_.end();
    if (earlier != written_.end()) operand.writers = earlier->second.writers;
    return operand;
  };
  for (const Step& step : plan.steps) {
    if (!executor.Needs(step)) continue;
    RunReport::Step described;
    described.name = step.attrs->name;
    if (step.task == kNone) {
      const int target = plan.places[plan.operands[step.first_output()]].buffer;
      described.name = plan.schedule.names[plan.buffers[target].array];
    }
    described.op = step.attrs->op->name;
    const AttributeTexts texts = TextsOf(*step.attrs);
    described.attributes.insert(texts.begin(), texts.end());
    described.is_reorder = step.is_reorder;
    for (int operand = step.first_operand; operand < step.end(); ++operand) {
      const int place = plan.operands[operand];
      if (operand < step.first_output()) {
        described.inputs.push_back(describe(place));
      } else if (place != kNone) {
        described.outputs.push_back(
            {plan.LayoutOf(place), plan.places[place].dtype, described.name, false, {}});
        writes[plan.places[place].buffer].push_back({report_.steps.size(), place});
      }
    }
    report_.steps.push_back(std::move(described));
  }
  for (const CompiledStage::Export& entry : stage.exports) {
    if (entry.output) written_[entry.value] = describe(plan.outputs[*entry.output]);
  }
  if (first == 0) start_ = Seconds();
  return report_.steps.data() + first;
}

void Reporter::NoteActor(const Definition& node) {
  for (size_t i = 0; i < node.count; ++i) written_.erase(node.first + i);
}

void Reporter::AddOutput(size_t value, const NDArray& array) {
  RunReport::Operand& output = report_.outputs.emplace_back();
  output.name = source_.definitions[source_.definition_of[value]].name;
  if (const auto earlier = written_.find(value); earlier != written_.end())
    output = earlier->second;
  const Layout* layout = StridedLayoutOf(array);
  output.layout = layout != nullptr ? *layout : Layout::Plain(array.shape());
  output.dtype = array.dtype();
}

}  // namespace dnnl_ops::graph
