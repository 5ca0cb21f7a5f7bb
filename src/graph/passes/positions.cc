#include "graph/passes/positions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/axes.h"
#include "dnnl_ops/ops/elementwise.h"
#include "dnnl_ops/ops/indexing.h"
#include "graph/passes/match.h"

namespace dnnl_ops::graph {
namespace {

// Within these, no position overflows int32, so the nodes' arithmetic is that of the line.
constexpr dim_t kMostPosition = 1 << 26;
constexpr int kMostTerms = 8;
constexpr int kMostNodes = 64;

// An attribute that may be computed. Empty unless it is.
SizeList ComputedIn(const Node& node, const std::string& key) {
  for (const ComputedAttribute& attribute : node.computed()) {
    if (attribute.key == key && !attribute.are_real) return attribute.numbers;
  }
  return {};
}

std::optional<AxisMap> ReshapeMap(const SizeList& from, const SizeList& to) {
  AxisMap map{std::vector<int>(to.size(), -1), SizeList(from.size(), 0)};
  int source = 0;
  const auto skip_ones = [&] {
    while (source < from.ndim() && from[source].Is(1)) ++source;
  };
  for (int axis = 0; axis < to.ndim(); ++axis) {
    if (to[axis].Is(1)) continue;
    skip_ones();
    if (source == from.ndim() || !Matches(from[source], to[axis])) return std::nullopt;
    map.sources[axis] = source++;
  }
  skip_ones();
  return source == from.ndim() ? std::optional(map) : std::nullopt;
}

std::optional<AxisMap> SliceMap(const Node& node) {
  const SizeList& from = node.inputs[0]->shape;
  const SizeList begin = ComputedIn(node, "begin");
  const SizeList step = ComputedIn(node, "step");
  if (begin.size() != from.size() || !Matches(step, SizeList(from.size(), 1))) return std::nullopt;
  AxisMap map{std::vector<int>(from.size()), {}};
  std::iota(map.sources.begin(), map.sources.end(), 0);
  const auto clamped = [](const dim_t* x) {
    return std::clamp<dim_t>(x[0] < 0 ? x[0] + x[1] : x[0], 0, x[1]);
  };
  for (size_t axis = 0; axis < from.size(); ++axis)
    map.firsts.push_back(Compute(clamped, {begin[axis], from[axis]}));
  return map;
}

// The value of a real attribute, computed or not, if it is a whole number.
std::optional<Size> PositionIn(const Node& node, const char* key, double example) {
  const auto is_key = [&](const ComputedAttribute& each) { return each.key == key; };
  if (std::none_of(node.computed().begin(), node.computed().end(), is_key)) {
    return std::abs(example) <= kMostPosition && example == std::trunc(example)
               ? std::optional<Size>(static_cast<dim_t>(example))
               : std::nullopt;
  }
  const SizeList computed = ComputedIn(node, key);
  return computed.empty() ? std::nullopt : std::optional(computed[0]);
}

std::optional<Line> LineOfRange(const Node& node) {
  const auto& param = ParamOf<RangeParam>(node.example_attrs());
  const std::optional<Size> start = param.stop ? PositionIn(node, "start", param.start) : Size();
  const std::optional<Size> step = PositionIn(node, "step", param.step);
  const std::optional<Size> repeat = PositionIn(node, "repeat", param.repeat);
  if (!start || !step || !repeat || !Matches(*step, 1) || !Matches(*repeat, 1)) return std::nullopt;
  return Line{{1}, *start};
}

// For positions that an exporter has already computed.
std::optional<Line> LineOfElements(Program& program, Value* value) {
  const TShape shape = value->shape.Example();
  Line line{std::vector<dim_t>(shape.ndim(), 0), 0};
  if (shape.Size() == 1) return Line{line.slopes, program.ElementsOf(value)[0]};
  const auto axis = std::find(shape.begin(), shape.end(), shape.Size());
  if (!value->is_constant || shape.Size() == 0 || axis == shape.end()) return std::nullopt;
  const std::vector<int64_t> numbers = program.IntegersOf(value);
  const auto is_gap = [](int64_t a, int64_t b) { return a == INT64_MAX || b != a + 1; };
  if (std::adjacent_find(numbers.begin(), numbers.end(), is_gap) != numbers.end())
    return std::nullopt;
  line.slopes[axis - shape.begin()] = 1;
  line.offset = numbers[0];
  return line;
}

class LineFinder {
 public:
  explicit LineFinder(Program& program) : program_(program) {}

  std::optional<Line> Find(Value* value, const SizeList& shape) {
    if ((value->dtype != kInt32 && value->dtype != kInt64) || ++nodes_ > kMostNodes)
      return std::nullopt;
    const std::optional<Line> line = Own(value);
    return line ? std::optional(BroadcastMap(value->shape, shape).Apply(*line)) : std::nullopt;
  }

 private:
  std::optional<Line> Term(const std::optional<Line>& line, const Value* value) {
    const auto is_near = [](const Size& size) {
      return size <= kMostPosition && size >= -kMostPosition;
    };
    return line && ++terms_ <= kMostTerms && is_near(line->offset) &&
                   std::all_of(value->shape.begin(), value->shape.end(), is_near)
               ? line
               : std::nullopt;
  }

  // PyTorch's models add the length of their cache to a range as a scalar.
  std::optional<Line> Shifted(const Node& node) {
    const auto& param = ParamOf<BinaryParam>(node.example_attrs());
    const Value* value = node.outputs[0];
    const std::optional<Size> shift = PositionIn(node, "scalar", param.scalar);
    const std::optional<Size> alpha = PositionIn(node, "alpha", param.alpha);
    if (!shift || !alpha || !Matches(*alpha, 1)) return std::nullopt;
    const std::optional<Line> line = Find(node.inputs[0], value->shape);
    const std::optional<Line> term =
        line ? Term(Line{std::vector<dim_t>(value->rank(), 0), *shift}, value) : std::nullopt;
    return term ? std::optional(line->Plus(1, *term)) : std::nullopt;
  }

  std::optional<Line> Own(Value* value) {
    const Node* node = value->producer;
    if (value->elements || (value->is_constant && (node == nullptr || value->size().Is(1))))
      return Term(LineOfElements(program_, value), value);
    if (node == nullptr) return std::nullopt;
    if (node->op() == Ops().arange) return Term(LineOfRange(*node), value);
    if (node->Is(Ops().gen_index)) {
      Line line{std::vector<dim_t>(value->rank(), 0), 0};
      line.slopes[CheckedAxis(node->param<GenIndexParam>().axis, value->shape.Example())] = 1;
      return Term(line, value);
    }
    if (node->Is(Ops().cast)) return Find(node->inputs[0], value->shape);
    if (node->op() == Ops().plus_scalar) return Shifted(*node);
    const bool subtracts = node->Is(Ops().broadcast_sub) && node->param<BinaryParam>().alpha == 1;
    if (subtracts || IsAddition(*node)) {
      const std::optional<Line> a = Find(node->inputs[0], value->shape);
      const std::optional<Line> b = a ? Find(node->inputs[1], value->shape) : std::nullopt;
      return b ? std::optional(a->Plus(subtracts ? -1 : 1, *b)) : std::nullopt;
    }
    if (node->traits().view == nullptr) return std::nullopt;
    const std::optional<Line> line = Find(node->inputs[0], node->inputs[0]->shape);
    const std::optional<AxisMap> map = line ? AxisMapOf(*node) : std::nullopt;
    return map ? std::optional(map->Apply(*line)) : std::nullopt;
  }

  Program& program_;
  int nodes_ = 0;
  int terms_ = 0;
};

}  // namespace

Line Line::Plus(dim_t factor, const Line& other) const {
  Line sum{slopes, offset + factor * other.offset};
  for (size_t axis = 0; axis < slopes.size(); ++axis)
    sum.slopes[axis] += factor * other.slopes[axis];
  return sum;
}

Line AxisMap::Apply(const Line& line) const {
  Line result{{}, line.offset};
  for (const int source : sources) result.slopes.push_back(source >= 0 ? line.slopes[source] : 0);
  for (size_t axis = 0; axis < firsts.size(); ++axis) {
    if (line.slopes[axis] != 0) result.offset = result.offset + line.slopes[axis] * firsts[axis];
  }
  return result;
}

AxisMap BroadcastMap(const SizeList& from, const SizeList& to) {
  AxisMap map{std::vector<int>(to.size(), -1), SizeList(from.size(), 0)};
  const int lead = to.ndim() - from.ndim();
  for (int axis = 0; axis < from.ndim(); ++axis) {
    if (!from[axis].Is(1) && from[axis] == to[lead + axis]) map.sources[lead + axis] = axis;
  }
  return map;
}

std::optional<AxisMap> AxisMapOf(const Node& node) {
  if (node.traits().view == nullptr || node.outputs.size() != 1) return std::nullopt;
  const SizeList& from = node.inputs[0]->shape;
  if (node.op() == Ops().broadcast_to) return BroadcastMap(from, node.outputs[0]->shape);
  if (KeepsPlainOrder(node)) return ReshapeMap(from, node.outputs[0]->shape);
  if (node.op() == Ops().slice) return SliceMap(node);
  const std::optional<TShape> axes = PermutationOf(node);
  if (!axes) return std::nullopt;
  return AxisMap{{axes->begin(), axes->end()}, SizeList(from.size(), 0)};
}

std::optional<Line> LineOf(Program& program, Value* value, const SizeList& shape) {
  return LineFinder(program).Find(value, shape);
}

}  // namespace dnnl_ops::graph
