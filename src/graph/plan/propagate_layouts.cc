// Gives each value a layout by its producer's rule, and adds a reorder where a reader's rule
// disagrees. Readers that want the same layout share one reorder, and a constant is reordered here.
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/axes.h"
#include "graph/plan/plan.h"
#include "graph/program/views.h"

namespace dnnl_ops::graph {
namespace {

enum class Order { kPlain, kChannelsLast };

Layout LayoutIn(Order order, const TShape& shape) {
  return order == Order::kPlain ? Layout::Plain(shape) : Layout::ChannelsLast(shape);
}

// Whether the axes lie in this order, whatever gaps and repetition there are.
bool Follows(const Layout& layout, Order order) {
  const int rank = layout.shape().ndim();
  const bool moved = order == Order::kChannelsLast && rank > 2;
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

std::vector<Place> ViewsAt(const Node& node, const Place& input) {
  std::vector<Place> places;
  for (const StridedView& view : ViewsOf(node, {0, input.layout.shape(), input.layout.strides()})) {
    const int64_t offset = view.offset * static_cast<int64_t>(TypeSize(input.dtype));
    places.push_back({input.buffer, input.offset_bytes + offset,
                      Layout::Strided(view.shape, view.strides), input.dtype});
  }
  return places;
}

class Propagation {
 public:
  Propagation(Program& program, const std::vector<std::optional<Layout>>& input_layouts)
      : program_(program) {
    plan_.context = program.context();
    for (const Value* input : program.inputs()) {
      const std::optional<Layout>& layout = input_layouts[input->index];
      plan_.buffers.push_back({PlanBuffer::Kind::kInput, input->name, 0, input->index});
      plan_.inputs.push_back({plan_.buffers.size() - 1, 0,
                              layout.value_or(Layout::Plain(input->shape)), input->dtype});
      places_.emplace(input, plan_.inputs.back());
      if (!layout) opaque_.insert(input);
    }
    for (const Node* node : program.nodes()) {
      for (const Value* input : node->inputs) last_reader_[input] = node;
    }
  }

  Plan Run() && {
    for (const Node* node : program_.nodes()) {
      if (!program_.options().optimize || !AddViews(*node)) AddStep(*node);
    }
    for (Value* output : program_.outputs()) plan_.outputs.push_back(PlaceOf(output));
    return std::move(plan_);
  }

 private:
  Place ConstantPlace(Value* value, const Layout& layout) {
    plan_.buffers.push_back(
        {PlanBuffer::Kind::kConstant, value->name, 0, 0, program_.EvaluateIn(value, layout)});
    return {plan_.buffers.size() - 1, 0, layout, value->dtype};
  }

  static bool IsArray(const Value* value) {
    return value->is_constant && value->producer == nullptr;
  }

  const Place& PlaceOf(Value* value) {
    if (IsArray(value) && places_.count(value) == 0)
      places_.emplace(value, ConstantPlace(value, value->array->layout()));
    return places_.at(value);
  }

  Place PlaceIn(Value* value, Order order) {
    const Layout layout = LayoutIn(order, value->shape);
    const Place& own = PlaceOf(value);
    // A copy of a state would miss its changes.
    if ((own.layout == layout && opaque_.count(value) == 0) || value->is_modified) return own;
    const auto [copy, is_new] = reordered_.try_emplace({value, order}, own);
    if (is_new && IsArray(value)) {
      copy->second = ConstantPlace(value, layout);
    } else if (is_new) {
      copy->second = plan_.NewPlace(layout, value->dtype, value->name);
      plan_.steps.emplace_back(plan_.CopyStep(own, copy->second)).is_reorder = true;
    }
    return copy->second;
  }

  bool AddViews(const Node& node) {
    if (node.traits().view == nullptr) return false;
    Value* input = node.inputs[0];
    if (IsArray(input) || input->is_modified || opaque_.count(input) > 0) return false;
    std::vector<Place> views = ViewsAt(node, PlaceOf(input));
    if (views.empty() && KeepsPlainOrder(node) && input->size() > 0)
      views = ViewsAt(node, PlaceIn(input, Order::kPlain));
    for (size_t i = 0; i < views.size(); ++i) places_.emplace(node.outputs[i], views[i]);
    return !views.empty();
  }

  // The order that leaves the fewest elements to reorder. Images prefer channels-last.
  Order InheritedOrder(const Node& node, int rank) {
    int64_t lead = 0;
    bool any = false;
    for (Value* input : node.inputs) {
      if (input->rank() != rank || IsArray(input)) continue;
      const bool plain = Follows(PlaceOf(input).layout, Order::kPlain);
      if (plain == Follows(PlaceOf(input).layout, Order::kChannelsLast)) continue;
      lead += static_cast<int64_t>(input->size()) * (plain ? -1 : 1);
      any = true;
    }
    return lead > 0 || (any && lead == 0 && rank > 3) ? Order::kChannelsLast : Order::kPlain;
  }

  Place InputPlace(Value* input, LayoutRule rule, Order order, bool is_image) {
    const Layout& own = PlaceOf(input).layout;
    switch (rule) {
      case LayoutRule::kChannelsLast:
        // A first layer reads an image as it comes.
        if (is_image && own.IsPlain() && input->shape[1] <= 4) return PlaceOf(input);
        return PlaceIn(input, order);
      case LayoutRule::kInherit:

        return Follows(own, order) ? PlaceOf(input) : PlaceIn(input, order);
      case LayoutRule::kPlain:
        return PlaceIn(input, Order::kPlain);
      default:
        return PlaceOf(input);
    }
  }

  // The layout in which the transposition that follows, if any, gives a plain array.
  Layout LayoutForReader(const Value* value) {
    const auto reader = last_reader_.find(value);
    const auto axes = reader != last_reader_.end() && program_.options().optimize
                          ? PermutationOf(*reader->second)
                          : std::nullopt;
    const int last = value->rank() - 1;
    return axes && (*axes)[last] == last ? Layout::Permuted(value->shape, *axes)
                                         : Layout::Plain(value->shape);
  }

  void AddStep(const Node& node) {
    const LayoutRule rule = node.traits().layout(node.attrs);
    const Signature ports = node.attrs.op->signature(node.attrs);
    int rank = 0;
    for (const Value* input : node.inputs) rank = std::max(rank, input->rank());
    const Order order = rule == LayoutRule::kInherit        ? InheritedOrder(node, rank)
                        : rule == LayoutRule::kChannelsLast ? Order::kChannelsLast
                                                            : Order::kPlain;
    const auto order_of = [&](const Value* value, PortRole role) {
      return value->rank() == rank && role != PortRole::kWeight ? order : Order::kPlain;
    };

    Step step{node.attrs, {}, {}};
    // A backward operator takes the output's gradient first, and then the data.
    const int image = node.traits().is_backward ? 1 : 0;
    for (Value* input : node.inputs) {
      const auto port = static_cast<int>(step.inputs.size());
      step.inputs.push_back(
          InputPlace(input, rule, order_of(input, ports.inputs.Role(port)), port == image));
    }
    for (const Value* output : node.outputs) {
      step.outputs.emplace_back();
      if (output->uses == 0 || IsArray(output)) continue;
      const Layout layout =
          rule == LayoutRule::kStrided && output->index == 0
              ? LayoutForReader(output)
              : LayoutIn(order_of(output, ports.outputs.Role(output->index)), output->shape);
      step.outputs.back() = plan_.NewPlace(layout, output->dtype, output->name);
      places_.emplace(output, *step.outputs.back());
    }
    plan_.steps.push_back(std::move(step));
  }

  Program& program_;
  Plan plan_;
  std::unordered_map<const Value*, Place> places_;
  std::map<std::pair<const Value*, Order>, Place> reordered_;
  std::unordered_map<const Value*, const Node*> last_reader_;
  // Inputs whose memory only operators can read.
  std::unordered_set<const Value*> opaque_;
};

}  // namespace

Plan AssignLayouts(Program& program, const std::vector<std::optional<Layout>>& input_layouts) {
  return Propagation(program, input_layouts).Run();
}

}  // namespace dnnl_ops::graph
