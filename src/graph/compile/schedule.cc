#include "graph/plan/schedule.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/axes.h"
#include "graph/program/appending.h"
#include "graph/program/views.h"

namespace dnnl_ops::graph {
namespace {

class Scheduler {
 public:
  explicit Scheduler(Schedule& schedule) : schedule_(schedule) {}

  int IndexOf(const Value* value) {
    const auto [entry, is_new] = arrays_.try_emplace(value, schedule_.arrays.size());
    if (!is_new) return entry->second;
    Schedule::Array array{ShapeOf(value),     value->dtype,      kNone, kNone, value->uses > 0,
                          value->is_modified, value->is_constant};
    if (value->is_constant && value->producer == nullptr) {
      array.constant = static_cast<int>(schedule_.constants.size());
      schedule_.constants.push_back({value->array, value->recipe, value->array->IsDefaultData()});
    }
    schedule_.arrays.push_back(array);
    schedule_.names.push_back(value->name);
    return entry->second;
  }

  void AddTask(const Node& node) {
    const NodeAttrs& attrs = node.example_attrs();
    Schedule::Task task{
        static_cast<int>(schedule_.operands.size()),
        static_cast<int>(node.inputs.size()),
        static_cast<int>(node.outputs.size()),
        0,
        schedule_.optimize && node.traits().view != nullptr ? ViewOf(node) : kNone,
        kNone,
        node.traits().reads_only_shapes ? LayoutRule::kStridedInputs : node.traits().layout(attrs),
        node.traits().is_backward,
        node.Is(Ops().concat),
        KeepsPlainOrder(node)};
    for (const Value* input : node.inputs) task.rank = std::max(task.rank, input->rank());
    const Signature signature = node.op()->signature(attrs);
    const auto add_operands = [&](const Values& values, const Ports& ports) {
      int port = 0;
      for (const Value* value : values) {
        const bool is_weight = ports.Role(port++) == PortRole::kWeight;
        schedule_.operands.push_back(
            {IndexOf(value), value->rank() == task.rank && !is_weight, false});
      }
    };
    add_operands(node.inputs, signature.inputs);
    add_operands(node.outputs, signature.outputs);
    for (const size_t input : OverwritableInputs(attrs)) {
      if (input < node.inputs.size())
        schedule_.operands[task.first_operand + input].is_overwritable = true;
    }
    NoteReader(node);
    if (schedule_.optimize) NoteExtensions(node);
    const auto follows_sizes = [&](const Value* input) {
      return schedule_.arrays[IndexOf(input)].follows_sizes;
    };
    const bool is_settled = schedule_.optimize &&
                            std::all_of(node.inputs.begin(), node.inputs.end(), follows_sizes) &&
                            !node.traits().draws_random_numbers(attrs, schedule_.context.is_train);
    for (const Value* output : node.outputs)
      schedule_.arrays[IndexOf(output)].follows_sizes = is_settled;
    if (!node.has_fixed_attributes()) {
      task.computed = static_cast<int>(schedule_.computed.size());
      schedule_.computed.push_back(node.computed());
    }
    schedule_.tasks.push_back(task);
    schedule_.attrs.push_back(attrs);
  }

 private:
  int ShapeOf(const Value* value) {
    std::string key;
    SizeTable::AppendKey(value->shape, &key);
    const auto [entry, is_new] = shapes_.try_emplace(key, schedule_.shapes.size());
    if (is_new) schedule_.shapes.push_back(value->shape);
    return entry->second;
  }

  int ViewOf(const Node& node) {
    std::string key = KeyOf(node.example_attrs(), node.computed());
    SizeTable::AppendKey(NumbersIn(node.computed()), &key);
    for (const Value* output : node.outputs) SizeTable::AppendKey(output->shape, &key);
    const auto [entry, is_new] = views_.try_emplace(key, schedule_.view_count);
    if (is_new) ++schedule_.view_count;
    return entry->second;
  }

  void NoteReader(const Node& node) {
    for (const Value* input : node.inputs) schedule_.arrays[IndexOf(input)].order = kNone;
    const std::optional<TShape> axes = schedule_.optimize ? PermutationOf(node) : std::nullopt;
    if (!axes || axes->ndim() == 0 || (*axes)[axes->ndim() - 1] != axes->ndim() - 1) return;
    schedule_.arrays[IndexOf(node.inputs[0])].order = static_cast<int>(schedule_.orders.size());
    schedule_.orders.push_back(*axes);
  }

  void NoteExtensions(const Node& node) {
    for (const Appending& appending : AppendingsOf(node.example_attrs())) {
      const Value* input = node.inputs[appending.input];
      const Value* output = node.outputs[appending.output];
      const int index = IndexOf(input);
      if (index >= schedule_.input_count || input->is_modified || output->uses == 0 ||
          (appending.overwrites ? input->uses > 1 : !node.has_fixed_attributes()) ||
          !extended_.insert(index).second)
        continue;
      schedule_.arrays[IndexOf(output)].extends = index;
      schedule_.extensions.push_back({index, IndexOf(output),
                                      CheckedAxis(appending.axis, output->shape.Example()),
                                      appending.overwrites});
    }
  }

  Schedule& schedule_;
  std::unordered_set<int> extended_;
  std::unordered_map<const Value*, int> arrays_;
  std::unordered_map<std::string, int> shapes_;
  std::unordered_map<std::string, int> views_;
};

}  // namespace

void FillSchedule(const Program& program, Schedule* schedule) {
  schedule->context = program.context();
  schedule->optimize = program.options().optimize;
  schedule->input_count = static_cast<int>(program.inputs().size());
  schedule->kept = program.kept();
  Scheduler scheduler(*schedule);
  for (const Value* input : program.inputs()) scheduler.IndexOf(input);
  for (const Node* node : program.nodes()) scheduler.AddTask(*node);
  for (const Value* output : program.outputs())
    schedule->outputs.push_back(scheduler.IndexOf(output));
  schedule->sizes.Finish();
}

}  // namespace dnnl_ops::graph
