// Chooses the nodes that our graph layer runs, and groups them.
#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include "operator.h"
#include "registration.h"

namespace dnnl_ops::plugin {
namespace {

// The words or numbers in a list such as "a,b", "('a', 'b')" or "[1,-1]".
template <typename Item>
std::vector<Item> ItemsOf(std::string list) {
  const std::string punctuation = "()[]{},'\"";
  std::replace_if(
      list.begin(), list.end(), [&](char c) { return punctuation.find(c) != std::string::npos; },
      ' ');
  std::istringstream stream(list);
  return {std::istream_iterator<Item>(stream), std::istream_iterator<Item>()};
}

// These two give what MXNet has inferred for an output, if it was given the arrays.
int HostTypeOf(const ext::Node& node, size_t output) {
  const auto types = ItemsOf<int>(AttributeOf(node.attrs, MX_STR_DTYPE));
  return output < types.size() ? types[output] : -1;
}

TShape HostShapeOf(const ext::Node& node, size_t output) {
  const std::string text = AttributeOf(node.attrs, MX_STR_SHAPE);
  if (text.empty() || text.find_first_of("N-") != std::string::npos) return TShape::Unknown();
  const auto sizes = ItemsOf<dim_t>(ext::getShapeAt(text, output));
  return TShape(sizes.begin(), sizes.end());
}

// Integer and quantized arithmetic stays with MXNet, whose rounding differs.
bool HasOurTypes(const ext::Node& node, const Operator& op) {
  std::vector<int> types;
  for (const ext::NodeEntry& input : node.inputs) {
    const int dtype = HostTypeOf(*input.node, input.entry);
    if (dtype > kInt64) return false;
    // MXNet carries a gradient through a cast from integers, and we would give zeros.
    if (op.name() == "Cast" && dtype >= 0 && !IsFloating(dtype)) return false;
    types.push_back(dtype < 0 ? kFloat32 : dtype);
  }
  const int ours = InferType(op.attrs(), &types)[0];
  const int theirs = HostTypeOf(node, 0);
  return IsFloating(ours) && (theirs < 0 || theirs == ours);
}

bool HasOurShape(const ext::Node& node, const Operator& op) {
  std::vector<TShape> shapes;
  for (const ext::NodeEntry& input : node.inputs) {
    shapes.push_back(HostShapeOf(*input.node, input.entry));
    if (shapes.back().ndim() < 0) return true;
  }
  const TShape theirs = HostShapeOf(node, 0);
  return theirs.ndim() < 0 || theirs == InferShape(op.attrs(), &shapes)[0];
}

bool ReadsOrGivesSparse(const ext::Node& node, const Operator& op) {
  const auto is_sparse = [](const ext::NodeEntry& input) {
    const std::string storage = AttributeOf(input.node->attrs, "__storage_type__");
    return storage == "1" || storage == "2";
  };
  return op.Has("sparse_grad") || std::any_of(node.inputs.begin(), node.inputs.end(), is_sparse);
}

bool MustStayOutside(const ext::Node& node, const Operator& op) {
  // MXNet fills in the zeros in the shape of such a node from its readers.
  return node.inputs.empty() ||
         // A subgraph's backward pass would ask for the gradient that these do without.
         op.name() == "SoftmaxOutput" || op.name() == "BlockGrad" ||
         // MXNet's oneDNN path scales otherwise than its portable one, which is ours.
         op.name() == "_contrib_dequantize" ||
         // A backward pass may have to repeat the inference.
         op.AlwaysDrawsRandomNumbers() ||
         // An optimizer changes its states in inference too, which a subgraph must not.
         op.traits().modifies_in_inference ||
         // A subgraph must be able to train.
         op.LacksHostsGradient();
}

bool CanRun(const ext::Node& node, const std::set<std::string>& excluded) {
  if (node.op == "null" || excluded.count(node.op) > 0) return false;
  try {
    const Operator op(node.op, node.attrs);
    return excluded.count(op.name()) == 0 && node.inputs.size() == op.inputs().size() &&
           !MustStayOutside(node, op) && !ReadsOrGivesSparse(node, op) && HasOurTypes(node, op) &&
           HasOurShape(node, op);
  } catch (const std::runtime_error&) {
    return false;
  }
}

// A node's stage counts how often a path to it leaves our nodes. Joining only nodes of one stage
// leaves no cycle between subgraphs. A list of supported nodes would be matched by their names,
// which repeat where a Gluon block is used twice.
class StageSelector : public ext::CustomOpSelector {
 public:
  StageSelector(const ext::Graph& graph, const std::set<std::string>& excluded) {
    std::map<const ext::Node*, Place> places;
    for (size_t index = 0; index < graph.size(); ++index) {
      const ext::Node& node = *graph.getNode(index);
      Place place{CanRun(node, excluded), 0};
      for (const ext::NodeEntry& input : node.inputs) {
        const Place& before = places.at(input.node);
        place.stage = std::max(place.stage, before.stage + (place.is_ours && !before.is_ours));
      }
      places_.push_back(places[&node] = place);
    }
  }

  bool Select(int node) override { return places_[node].is_ours; }
  bool SelectInput(int node, int input) override { return Joins(node, input); }
  bool SelectOutput(int node, int output) override { return Joins(node, output); }

 private:
  struct Place {
    bool is_ours;
    int stage;
  };

  bool Joins(int node, int other) const {
    return places_[other].is_ours && places_[other].stage == places_[node].stage;
  }

  std::vector<Place> places_;
};

ext::MXReturnValue MakeSelector(const ext::Graph* graph, ext::CustomOpSelector** selector,
                                const Attributes& options) {
  // That includes MXNet's dedup_subgraph, under which it miswires an extension's outputs.
  for (const auto& option : options)
    Require(option.first == "exclude", "the backend dnnl_ops has no option '", option.first,
            "', only 'exclude'");
  const auto names = ItemsOf<std::string>(AttributeOf(options, "exclude"));
  *selector = new StageSelector(*graph, {names.begin(), names.end()});
  return ext::MX_SUCCESS;
}

// Where MXNet has inferred nothing, it notes a subgraph's outputs as "[,,]", and throws when it
// reads that for the next subgraph.
ext::MXReturnValue Accept(const ext::Graph* subgraph, int /*id*/, bool* accept,
                          const Attributes& /*options*/, Attributes* attributes) {
  *accept = true;
  if (HostShapeOf(*subgraph->outputs[0].node, 0).ndim() >= 0) return ext::MX_SUCCESS;
  std::string shapes;
  std::string types;
  for (const ext::NodeEntry& output : subgraph->outputs) {
    const char* separator = shapes.empty() ? "[" : ",";
    shapes.append(separator).append("[None]");
    types.append(separator).append(std::to_string(HostTypeOf(*output.node, output.entry)));
  }
  *attributes = {{MX_STR_SHAPE, shapes + "]"}, {MX_STR_DTYPE, types + "]"}};
  return ext::MX_SUCCESS;
}

}  // namespace

void RegisterPartitioner() {
  ext::Registry<ext::CustomPartitioner>::get()
      ->add("dnnl_ops")
      .addStrategy("stages", kHostSubgraph)
      .setCreateSelector("stages", MakeSelector)
      .setReviewSubgraph("stages", Accept);
}

}  // namespace dnnl_ops::plugin
