#include "graph/passes/masks.h"

#include <algorithm>
#include <typeinfo>

#include "dnnl_ops/ops/elementwise.h"
#include "graph/passes/match.h"

namespace dnnl_ops::graph {
namespace {

constexpr int kMostDepth = 48;
// A constant that has yet to be computed is read only up to this size.
constexpr dim_t kMostComputed = dim_t{1} << 22;

bool IsAlive(const Value* value) { return value->producer == nullptr || !value->producer->is_dead; }
bool IsSingle(const Value* value) { return value->size().Is(1); }
bool IsSelection(const Node& node) { return node.Is(Ops().numpy_where); }

// Traits cannot tell, since softmax and the norms have those of an elementwise operator.
bool IsElementwise(const Node& node) {
  if (!node.has_fixed_attributes()) return false;
  const std::type_info& param = node.attrs().parsed.type();
  if (node.inputs.size() == 1 && (param == typeid(UnaryParam) || param == typeid(BinaryParam)))
    return node.traits().overwrites == Overwrites::kAnyInput && node.outputs.size() == 1;
  return IsSelection(node) || IsAddition(node) ||
         node.IsAny({Ops().cast, Ops().broadcast_mul, Ops().broadcast_sub, Ops().broadcast_maximum,
                     Ops().broadcast_minimum, Ops().equal, Ops().logical_and, Ops().logical_or});
}

}  // namespace

MaskForm MaskReader::Read(Value* mask, const SizeList& shape, int depth) {
  auto known = forms_.find(mask);
  if (known == forms_.end() || !IsAlive(known->second.inside) || !IsAlive(known->second.outside))
    known = forms_.insert_or_assign(mask, OwnForm(mask, depth)).first;
  MaskForm form = known->second;
  if (!form.edge) return form;
  return Normalized(BroadcastMap(mask->shape, shape).Apply(*form.edge), shape, form.inside,
                    form.outside);
}

MaskForm MaskReader::OwnForm(Value* value, int depth) {
  const Node* node = value->producer;
  std::optional<MaskForm> form;
  const auto is_state = [](const Value* input) { return input->is_modified; };
  if (node != nullptr && depth < kMostDepth && !IsSingle(value) &&
      std::none_of(node->inputs.begin(), node->inputs.end(), is_state)) {
    form = OfComparison(*node);
    if (!form)
      form = IsElementwise(*node) ? OfElementwise(*node, depth + 1) : OfView(*node, depth + 1);
  }
  if (form && (form->edge || form->inside != value)) return *form;
  const bool is_read = value->is_constant && (node == nullptr || value->size() <= kMostComputed);
  return is_read ? OfConstant(value) : MaskForm{std::nullopt, value, value};
}

MaskForm MaskReader::Normalized(Line edge, const SizeList& shape, Value* inside, Value* outside) {
  if (AreSame(inside, outside)) return {std::nullopt, inside, inside};
  const auto is_slope = [](dim_t slope) { return slope != 0; };
  const auto last = std::find_if(edge.slopes.rbegin(), edge.slopes.rend(), is_slope);
  if (last == edge.slopes.rend()) {
    Value* side = edge.offset >= 0 ? inside : outside;
    return {std::nullopt, side, side};
  }
  if (*last > 0) {
    edge = Line{std::vector<dim_t>(edge.slopes.size(), 0), -1}.Plus(-1, edge);
    std::swap(inside, outside);
  }
  // An edge across one axis may lie beyond its end, as when all positions are at least 0.
  if (std::count_if(edge.slopes.begin(), edge.slopes.end(), is_slope) == 1) {
    const auto axis =
        std::find_if(edge.slopes.begin(), edge.slopes.end(), is_slope) - edge.slopes.begin();
    const Size least = edge.offset + edge.slopes[axis] * (shape[axis] - 1);
    if (edge.offset.example() < 0 && edge.offset < 0) return {std::nullopt, outside, outside};
    if (least.example() >= 0 && least >= 0) return {std::nullopt, inside, inside};
  }
  return {edge, inside, outside};
}

std::optional<MaskForm> MaskReader::OfComparison(const Node& node) {
  const bool is_less = node.IsAny({Ops().less, Ops().less_equal});
  if (!is_less && !node.IsAny({Ops().greater, Ops().greater_equal})) return std::nullopt;
  const Value* result = node.outputs[0];
  const std::optional<Line> high = LineOf(program_, node.inputs[is_less ? 1 : 0], result->shape);
  const std::optional<Line> low =
      high ? LineOf(program_, node.inputs[is_less ? 0 : 1], result->shape) : std::nullopt;
  if (!low) return std::nullopt;
  Line edge = high->Plus(-1, *low);
  if (node.IsAny({Ops().less, Ops().greater})) edge.offset = edge.offset - 1;
  return Normalized(edge, result->shape, program_.Numbers({}, {1}, result->dtype),
                    program_.Numbers({}, {0}, result->dtype));
}

std::optional<MaskForm> MaskReader::OfElementwise(const Node& node, int depth) {
  const SizeList& shape = node.outputs[0]->shape;
  std::vector<MaskForm> forms;
  // Parallel edges part the array in three: inside both, between them, and outside both.
  std::optional<Line> narrow;
  std::optional<Line> wide;
  for (Value* input : node.inputs) {
    const std::optional<Line>& edge = forms.emplace_back(Read(input, shape, depth)).edge;
    if (!edge) continue;
    if (!narrow) narrow = wide = edge;
    if (edge->slopes != narrow->slopes) return std::nullopt;
    if (edge->offset < narrow->offset) narrow = edge;
    if (wide->offset < edge->offset) wide = edge;
  }
  Values inner;
  Values between;
  Values outer;
  for (const MaskForm& form : forms) {
    const bool reaches = !form.edge || !(form.edge->offset < wide->offset);
    if (!reaches && narrow->offset < form.edge->offset) return std::nullopt;
    inner.push_back(form.inside);
    between.push_back(reaches ? form.inside : form.outside);
    outer.push_back(form.outside);
  }
  Value* inside = Side(node, inner);
  if (!narrow) return MaskForm{std::nullopt, inside, inside};
  Value* middle = Side(node, between);
  Value* outside = Side(node, outer);
  if (AreSame(middle, inside)) return Normalized(*wide, shape, inside, outside);
  if (AreSame(middle, outside)) return Normalized(*narrow, shape, inside, outside);
  return std::nullopt;
}

std::optional<MaskForm> MaskReader::OfView(const Node& node, int depth) {
  if (node.traits().view == nullptr) return std::nullopt;
  Value* input = node.inputs[0];
  const SizeList& shape = node.outputs[0]->shape;
  if (node.op() == Ops().broadcast_to) return Read(input, shape, depth);
  MaskForm form = Read(input, input->shape, depth);
  if (!form.edge && form.inside == input && !IsSingle(input)) return std::nullopt;
  const std::optional<AxisMap> map = AxisMapOf(node);
  if (!map) return std::nullopt;
  const bool is_whole = node.op() == Ops().slice && Matches(input->shape, shape);
  for (Value** side : {&form.inside, &form.outside}) {
    if (IsSingle(*side)) {
      *side = program_.Reshape(*side, {});
    } else if (KeepsPlainOrder(node)) {
      const int lead = input->rank() - (*side)->rank();
      SizeList sizes;
      for (const int source : map->sources)
        sizes.push_back(source >= lead ? (*side)->shape[source - lead] : Size(1));
      *side = program_.Reshape(*side, sizes);
    } else if (!is_whole) {
      return std::nullopt;
    }
  }
  return form.edge ? Normalized(map->Apply(*form.edge), shape, form.inside, form.outside) : form;
}

// For a constant that is one number, or two on the sides of a diagonal.
MaskForm MaskReader::OfConstant(Value* value) {
  MaskForm itself{std::nullopt, value, value};
  // A double does not hold every int64.
  if (value->shape.HasZero() || IsSingle(value) || value->dtype == kInt64) return itself;
  const std::vector<double> numbers = program_.NumbersOf(value);
  const auto scalar = [&](double number) { return program_.Numbers({}, {number}, value->dtype); };
  const auto size = static_cast<dim_t>(numbers.size());
  if (std::count(numbers.begin(), numbers.end(), numbers[0]) == size) {
    Value* only = scalar(numbers[0]);
    return {std::nullopt, only, only};
  }
  const int rank = value->rank();
  if (rank < 2) return itself;
  const dim_t rows = value->shape[rank - 2].example();
  const dim_t columns = value->shape[rank - 1].example();
  const double inside = numbers[0];
  const double outside = numbers[columns - 1];
  const dim_t lead = std::count(numbers.begin(), numbers.begin() + columns, inside) - 1;
  for (dim_t at = 0; at < size; ++at) {
    if (numbers[at] != (at % columns <= at / columns % rows + lead ? inside : outside))
      return itself;
  }
  Line edge{std::vector<dim_t>(rank, 0), lead};
  edge.slopes[rank - 2] = 1;
  edge.slopes[rank - 1] = -1;
  return {edge, scalar(inside), scalar(outside)};
}

bool MaskReader::AreSame(Value* a, Value* b) {
  const std::optional<double> number = a->dtype != kInt64 ? ScalarOf(program_, a) : std::nullopt;
  return a == b || (number && number == ScalarOf(program_, b));
}

Value* MaskReader::Side(const Node& node, const Values& inputs) {
  if (inputs == node.inputs) return node.outputs[0];
  const int dtype = node.outputs[0]->dtype;
  if (IsSelection(node) && inputs[1]->dtype == dtype && inputs[2]->dtype == dtype) {
    if (const auto condition = ScalarOf(program_, inputs[0]))
      return inputs[*condition != 0 ? 1 : 2];
    if (AreSame(inputs[1], inputs[2])) return inputs[1];
  }
  for (size_t i = 0; i < 2 && node.IsAny({Ops().logical_and, Ops().logical_or}); ++i) {
    const std::optional<double> flag = ScalarOf(program_, inputs[i]);
    if (!flag) continue;
    if ((*flag != 0) == node.Is(Ops().logical_or))
      return program_.Numbers({}, {*flag != 0 ? 1.0 : 0.0}, dtype);
    if (inputs[1 - i]->dtype == kBool && dtype == kBool) return inputs[1 - i];
  }
  // Each layer of a network may make the same side anew.
  std::string key = KeyOf(node.attrs(), {});
  for (Value* input : inputs) {
    const std::optional<double> number =
        input->dtype != kInt64 ? ScalarOf(program_, input) : std::nullopt;
    AppendBytes(number ? input->dtype : -1, &key);
    number ? AppendBytes(*number, &key) : AppendBytes(input, &key);
  }
  Value*& side = sides_[key];
  if (side != nullptr && IsAlive(side)) return side;
  // The sides may differ in shape, which not every addition allows.
  side =
      IsAddition(node) ? program_.Add(Ops().broadcast_add, inputs) : program_.AddLike(node, inputs);
  return side = program_.Cast(side, dtype);
}

}  // namespace dnnl_ops::graph
