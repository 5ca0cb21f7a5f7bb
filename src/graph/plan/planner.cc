// Gives each array a layout by its producer's rule, and adds a reorder where a reader's rule
// disagrees. Readers that want the same layout share one reorder, and a constant is reordered here.
// The choices are made anew for each size, since axes of size 1 change which layouts agree.
#include "graph/plan/planner.h"

#include "base/axes.h"
#include "dnnl_ops/ops/movement.h"
#include "ndarray/array.h"

namespace dnnl_ops::graph {
namespace {

// Whether the axes lie in this order, whatever gaps and repetition there are.
bool Follows(const Layout& layout, bool channels_last) {
  const int rank = layout.shape().ndim();
  const bool moved = channels_last && rank > 2;
  dim_t outer = INT64_MAX;
  for (int position = 0; position < rank; ++position) {
    const int axis = !moved || position == 0 ? position : position + 1 < rank ? position + 1 : 1;
    const dim_t stride = layout.strides()[axis];
    if (layout.shape()[axis] <= 1 || stride == 0) continue;
    if (stride > outer) return false;
    outer = stride;
  }
  return true;
}

bool RepeatsOneElement(const Layout& layout) {
  for (int axis = 0; axis < layout.shape().ndim(); ++axis) {
    if (layout.shape()[axis] > 1 && layout.strides()[axis] != 0) return false;
  }
  return layout.Size() > 1;
}

}  // namespace

const Layout* StridedLayoutOf(const NDArray& array) {
  const Layout* layout = detail::ArrayBridge::Find(array)->layout();
  return layout != nullptr && layout->block() == 1 ? layout : nullptr;
}

Planner::Planner(const Schedule& schedule)
    : schedule_(schedule),
      plan_(schedule),
      shapes_(schedule.shapes.size()),
      computed_attrs_(schedule.computed.size()) {}

void Planner::MakePlan(const std::vector<NDArray>& inputs,
                       const std::vector<const NDArray*>& lengthened, const dim_t* sizes) {
  sizes_ = sizes;
  for (size_t index = 0; index < shapes_.size(); ++index) {
    shapes_[index] = {{}, {kNone, kNone}, kNone};
    for (const Size& size : schedule_.shapes[index]) shapes_[index].shape.push_back(size.In(sizes));
  }
  arrays_.assign(schedule_.arrays.size(), {kNone, {kNone, kNone}, false});
  views_.assign(schedule_.view_count, {kNone, kNone});
  view_results_.clear();
  plan_.layouts.clear();
  plan_.places.clear();
  plan_.buffers.clear();
  plan_.operands.clear();
  plan_.steps.clear();
  plan_.outputs.clear();
  plan_.kept_bytes = 0;

  for (int input = 0; input < schedule_.input_count; ++input) {
    const Layout* own = StridedLayoutOf(inputs[input]);
    plan_.buffers.push_back({PlanBuffer::Kind::kInput, input, 0, input});
    arrays_[input].is_opaque = own == nullptr;
    arrays_[input].place =
        plan_.AddPlace({input, own != nullptr ? Intern(*own, input) : LayoutIn(kPlain, input), 0,
                        inputs[input].dtype(), true});
  }
  plan_.caches.assign(schedule_.input_count, kNone);
  for (const auto& [input, array, axis, overwrites] : schedule_.extensions) {
    if (lengthened[input] == nullptr) continue;
    plan_.buffers.push_back({PlanBuffer::Kind::kCache, array, 0, input});
    plan_.caches[input] = plan_.AddPlace({static_cast<int>(plan_.buffers.size()) - 1,
                                          Intern(*StridedLayoutOf(*lengthened[input]), array), 0,
                                          inputs[input].dtype()});
  }
  for (int task = 0; task < static_cast<int>(schedule_.tasks.size()); ++task) {
    if (!AddViews(task) && !AddAppends(task)) AddStep(task);
  }
  for (const int output : schedule_.outputs)
    plan_.KeepIfItFollowsSizes(plan_.outputs.emplace_back(PlaceOf(output)));
  if (schedule_.optimize) {
    WriteConcatsInPlace(plan_, spare_steps_);
    OverwriteDyingInputs(plan_);
  }
  GiveOutputsTheirOwnMemory(plan_);
  PlanArena(plan_);
}

int Planner::LayoutIn(Order order, int array) {
  ShapeState& state = shapes_[schedule_.arrays[array].shape];
  if (state.dense[order] == kNone) {
    state.dense[order] = plan_.AddLayout(order == kPlain ? Layout::Plain(state.shape)
                                                         : Layout::ChannelsLast(state.shape));
  }
  return state.dense[order];
}

// Each layer of a network then meets the layouts of the one before, and its views are at hand.
int Planner::Intern(const Layout& layout, int array) {
  ShapeState& state = shapes_[schedule_.arrays[array].shape];
  if (layout.IsPlain()) return LayoutIn(kPlain, array);
  if (layout.IsChannelsLast()) return LayoutIn(kChannelsLast, array);
  if (state.other == kNone || plan_.layouts[state.other] != layout)
    state.other = plan_.AddLayout(layout);
  return state.other;
}

const NodeAttrs& Planner::AttrsOf(int task) {
  const int index = schedule_.tasks[task].computed;
  if (index == kNone) return schedule_.attrs[task];
  std::optional<ChangingAttrs>& attrs = computed_attrs_[index];
  if (!attrs) attrs.emplace(schedule_.attrs[task], schedule_.computed[index]);
  numbers_.clear();
  for (const ComputedAttribute& attribute : schedule_.computed[index]) {
    for (const Size& number : attribute.numbers) numbers_.push_back(number.In(sizes_));
  }
  attrs->Set(numbers_.data());
  return attrs->get();
}

int Planner::ConstantPlace(int array, const NDArray& constant, int layout) {
  plan_.buffers.push_back({PlanBuffer::Kind::kConstant, array, 0, 0, &constant});
  return plan_.AddPlace(
      {static_cast<int>(plan_.buffers.size()) - 1, layout, 0, schedule_.arrays[array].dtype, true});
}

int Planner::PlaceOf(int array) {
  if (arrays_[array].place == kNone) {
    const Schedule::Constant& constant = schedule_.constants[schedule_.arrays[array].constant];
    arrays_[array].place =
        ConstantPlace(array, *constant.array,
                      constant.is_plain ? LayoutIn(kPlain, array)
                                        : Intern(*StridedLayoutOf(*constant.array), array));
  }
  return arrays_[array].place;
}

int Planner::PlaceIn(int array, Order order) {
  const int own = PlaceOf(array);
  const Layout& layout = plan_.LayoutOf(own);
  const bool suits = order == kPlain ? layout.IsPlain() : layout.IsChannelsLast();
  // A copy of a state would miss its changes.
  if ((suits && !arrays_[array].is_opaque) || schedule_.arrays[array].is_modified) return own;
  int& copy = arrays_[array].reordered[order];
  if (copy != kNone) return copy;
  const int wanted = LayoutIn(order, array);
  if (const int index = schedule_.arrays[array].constant; index != kNone) {
    const Schedule::Constant& constant = schedule_.constants[index];
    ConstantArray& reordered = reordered_constants_[{array, order}];
    if (!reordered)
      reordered = ReorderConstant(constant.recipe, *constant.array, plan_.layouts[wanted]);
    return copy = ConstantPlace(array, *reordered, wanted);
  }
  copy = plan_.AddBuffer(wanted, array);
  plan_.steps.emplace_back(plan_.CopyStep(own, copy)).is_reorder = true;
  return copy;
}

bool Planner::AddViews(int task, int input_place) {
  const Schedule::Task& entry = schedule_.tasks[task];
  const Schedule::Operand* outputs = &schedule_.operands[entry.first_operand + entry.input_count];
  const Place input = plan_.places[input_place];
  ViewState& state = views_[entry.view];
  if (state.input_layout != input.layout) {
    new_views_.clear();
    for (int i = 0; i < entry.output_count; ++i)
      new_views_.push_back({0, shapes_[schedule_.arrays[outputs[i].array].shape].shape, {}});
    const NodeAttrs& attrs = AttrsOf(task);
    const Layout& layout = plan_.layouts[input.layout];
    const bool exist =
        attrs.op->traits.view(attrs, {0, layout.shape(), layout.strides()}, new_views_);
    state = {input.layout, exist ? static_cast<int>(view_results_.size()) : kNone};
    for (int i = 0; exist && i < entry.output_count; ++i) {
      const StridedView& view = new_views_[i];
      view_results_.push_back(
          {Intern(Layout::Strided(view.shape, view.strides), outputs[i].array), view.offset});
    }
  }
  if (state.first_result == kNone) return false;
  for (int i = 0; i < entry.output_count; ++i) {
    const ViewResult& view = view_results_[state.first_result + i];
    const int64_t offset = view.offset * static_cast<int64_t>(TypeSize(input.dtype));
    arrays_[outputs[i].array].place =
        plan_.AddPlace({input.buffer, view.layout, input.offset_bytes + offset, input.dtype});
  }
  return true;
}

bool Planner::AddViews(int task) {
  const Schedule::Task& entry = schedule_.tasks[task];
  if (entry.view == kNone) return false;
  const Schedule::Operand* operands = &schedule_.operands[entry.first_operand];
  const int input = operands[0].array;
  if (schedule_.arrays[input].is_modified || arrays_[input].is_opaque) return false;
  for (int i = 0; i < entry.output_count; ++i) {
    const TShape& shape =
        shapes_[schedule_.arrays[operands[entry.input_count + i].array].shape].shape;
    if (std::count(shape.begin(), shape.end(), 0) > 0) return false;
  }
  return AddViews(task, PlaceOf(input)) ||
         (entry.keeps_plain_order && AddViews(task, PlaceIn(input, kPlain)));
}

// The order that leaves the fewest elements to reorder. Images prefer channels-last.
Planner::Order Planner::InheritedOrder(const Schedule::Task& task) {
  int64_t lead = 0;
  bool any = false;
  for (int i = 0; i < task.input_count && task.rank > 2; ++i) {
    const int array = schedule_.operands[task.first_operand + i].array;
    if (schedule_.arrays[array].constant != kNone) continue;
    const Layout& layout = plan_.LayoutOf(PlaceOf(array));
    const bool plain = Follows(layout, false);
    if (layout.shape().ndim() != task.rank || plain == Follows(layout, true)) continue;
    lead += static_cast<int64_t>(layout.Size()) * (plain ? -1 : 1);
    any = true;
  }
  return lead > 0 || (any && lead == 0 && task.rank > 3) ? kChannelsLast : kPlain;
}

int Planner::InputPlace(int array, LayoutRule rule, Order order, bool is_image) {
  const int own = PlaceOf(array);
  const Layout& layout = plan_.LayoutOf(own);
  switch (rule) {
    case LayoutRule::kChannelsLast:
      // A first layer reads an image as it comes.
      return is_image && layout.IsPlain() && layout.shape()[1] <= 4 ? own : PlaceIn(array, order);
    case LayoutRule::kInherit:
      return Follows(layout, order == kChannelsLast) ? own : PlaceIn(array, order);
    case LayoutRule::kPlain:
      return PlaceIn(array, kPlain);
    default:
      return own;
  }
}

// The array's place if it is made in a cache, and otherwise kNone.
int Planner::CacheOf(int array) const {
  const int input = schedule_.arrays[array].extends;
  return input != kNone ? plan_.caches[input] : kNone;
}

// A Concat whose first part is a cache copies only the others.
bool Planner::AddAppends(int task) {
  const Schedule::Task& entry = schedule_.tasks[task];
  const Schedule::Operand* operands = &schedule_.operands[entry.first_operand];
  const int whole = entry.is_concat ? CacheOf(operands[entry.input_count].array) : kNone;
  if (whole == kNone) return false;
  arrays_[operands[entry.input_count].array].place = whole;
  const Place cache = plan_.places[whole];
  const TShape strides = plan_.LayoutOf(whole).strides();
  const int axis = CheckedAxis(ParamOf<ConcatParam>(schedule_.attrs[task]).dim, strides);
  const auto step_bytes = strides[axis] * static_cast<int64_t>(TypeSize(cache.dtype));
  dim_t position = 0;
  for (int i = 0; i < entry.input_count; ++i) {
    const int part = PlaceOf(operands[i].array);
    const TShape shape = plan_.LayoutOf(part).shape();
    if (i > 0 && shape[axis] > 0) {
      plan_.KeepIfItFollowsSizes(part);
      const int share = Intern(Layout::Strided(shape, strides), operands[i].array);
      plan_.steps.push_back(plan_.CopyStep(
          part, plan_.AddPlace({cache.buffer, share, position * step_bytes, cache.dtype})));
    }
    position += shape[axis];
  }
  return true;
}

void Planner::AddStep(int task) {
  const Schedule::Task& entry = schedule_.tasks[task];
  const Schedule::Operand* operands = &schedule_.operands[entry.first_operand];
  const Order order = entry.rule == LayoutRule::kInherit        ? InheritedOrder(entry)
                      : entry.rule == LayoutRule::kChannelsLast ? kChannelsLast
                                                                : kPlain;
  const Step step{task,
                  &AttrsOf(task),
                  static_cast<int>(plan_.operands.size()),
                  entry.input_count,
                  entry.output_count,
                  false,
                  schedule_.arrays[operands[entry.input_count].array].follows_sizes};
  // The reorders of its inputs add their operands after these.
  plan_.operands.resize(step.end(), kNone);
  // A backward operator takes the output's gradient first, and then the data.
  const int image = entry.is_backward ? 1 : 0;
  for (int i = 0; i < entry.input_count; ++i) {
    const int array = operands[i].array;
    // What a backward operator takes only for its shape is a placeholder, not worth a reorder.
    const int place =
        entry.is_backward && i > 0 && RepeatsOneElement(plan_.LayoutOf(PlaceOf(array)))
            ? PlaceOf(array)
            : InputPlace(array, entry.rule, operands[i].follows_order ? order : kPlain, i == image);
    plan_.operands[step.first_operand + i] = place;
    if (!step.follows_sizes) plan_.KeepIfItFollowsSizes(place);
  }
  for (int i = entry.input_count; i < entry.input_count + entry.output_count; ++i) {
    const int index = operands[i].array;
    const Schedule::Array& array = schedule_.arrays[index];
    if (!array.is_used || array.constant != kNone) continue;
    if (const int cache = CacheOf(index); cache != kNone) {
      // The operator reads the cache at its new length, and writes over it.
      const auto inputs = plan_.operands.begin() + step.first_operand;
      std::replace(inputs, inputs + entry.input_count, array.extends, cache);
      plan_.operands[step.first_operand + i] = arrays_[index].place = cache;
      continue;
    }
    // An operator that writes any strides lets the transposition after it give a plain array.
    const bool is_permuted =
        entry.rule == LayoutRule::kStrided && i == entry.input_count && array.order != kNone;
    const int layout =
        is_permuted
            ? Intern(Layout::Permuted(shapes_[array.shape].shape, schedule_.orders[array.order]),
                     index)
            : LayoutIn(operands[i].follows_order ? order : kPlain, index);
    plan_.operands[step.first_operand + i] = arrays_[index].place = plan_.AddBuffer(layout, index);
  }
  plan_.steps.push_back(step);
}

}  // namespace dnnl_ops::graph
